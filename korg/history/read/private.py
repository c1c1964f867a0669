"""Finds what must not be shared: copies of private files, calls that name one, and quotes."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import filter as matching
from functools import cache, cached_property
from itertools import chain
from pathlib import PurePosixPath

from korg.history.events import AgentToolCall, AnyEvent, StepStarted, body_of
from korg.history.project import Project
from korg.history.read.entries import Entry
from korg.history.read.quotes import Quotes, telling_parts
from korg.history.read.states import snapshot_of
from korg.ledger.blobs import MissingBlob
from korg.ledger.events import Event
from korg.ledger.secret_files import FileKind, kind_of
from korg.ledger.texts import opened, text_in
from korg.patterns import PATCHED, PATH_ARGUMENT
from korg.workspace.objects import EMPTY_TREE, FOLDER, BadObject, Tree
from korg.workspace.paths import parents
from korg.workspace.rebuildable import is_web_file, output_folder
from korg.workspace.scan import is_ignored, list_files
from korg.workspace.trees import Change, changes, private_files

_WORD = re.compile(r""""([^"\n]*)"|'([^'\n]*)'|([^\s"'<>|;&()=]+)""")
_PLAIN_WORD = re.compile(r"[\w./*-]+")
# Where a command spells out what it writes: a line with a here-document, or an `echo`.
_SPELLED_OUT = re.compile(
    r"""^.*<<[-<]? ?['"]?\w.*|\b(?:echo|printf) (?:'[^']*+'|"[^"]*+"|[^;&\n])*+""", re.MULTILINE
)
_WRITTEN_TO = re.compile(r"""(?:>|\btee(?: -a)? ) *(?:"([^"]+)"|'([^']+)'|([^\s<>|;&'")]+))""")
_SEARCH = re.compile(r"grep|\brg\b|search", re.IGNORECASE)
# A search puts a file's path before each line that it found there.
_FOUND_IN = re.compile(r"(?:^|\\n|['\"])([\w./-]{1,300}):")
_HASH = re.compile(rb"[0-9a-f]{64}")
# So much of a file, and of all files, is looked for in what others say.
_MOST_OF_ONE, _MOST_OF_ALL = 256 << 10, 4 << 20
# Shorter files are alike by chance.
_SHORTEST_COPY = 8


class PrivateFiles:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._is_named = cache(self._means_private_data)

    @cached_property
    def _held(self) -> tuple[list[Change], str]:
        """Each change of a private file that a snapshot shows, and the latest public tree."""
        project, store = self._project, self._project.store
        bodies = (AnyEvent.of(event, None) for event in project.ledger.find() if event.has_snapshot)
        snapshots = filter(None, (body.after or body.before for body in bodies))
        found, before, tracked = list[Change](), EMPTY_TREE, EMPTY_TREE
        seen: set[str] = set()
        for snapshot in snapshots:
            tracked = snapshot.tree
            if snapshot.private in seen:
                continue
            seen.add(snapshot.private)
            # gc may have dropped it.
            with suppress(BadObject):
                tree = private_files(store, snapshot)
                found += changes(store, before, tree)
                before = tree
        return found, tracked

    @cached_property
    def paths(self) -> frozenset[str]:
        """Each path that any snapshot held as a private file, or that is ignored now."""
        project, store = self._project, self._project.store
        held, tracked = self._held
        paths = {change.path for change in held}
        # An import takes no snapshot, and none holds a file that is too large.
        present = () if project.pulled else list_files(project.root, project.home)
        ignored = {path for path, rule in present if rule} - paths
        with suppress(BadObject):
            public = Tree(store, tracked)
            ignored = {path for path in ignored if not public.file(path)}
        paths |= ignored
        return frozenset(paths)

    @cached_property
    def copies(self) -> frozenset[str]:
        """The ids of public files whose bytes were first seen in a private file of another name."""
        ledger, store = self._project.ledger, self._project.store
        origins: dict[str | None, set[str]] = {}
        public, copies = set[str | None](), set[str]()
        tree = private = EMPTY_TREE
        for snapshot in (snapshot_of(event) for event in ledger.find() if event.has_snapshot):
            # gc may have dropped it.
            with suppress(BadObject):
                for change in changes(store, tree, snapshot.tree):
                    # A file that git came to track under its own name was published on purpose.
                    if change.after and change.path not in origins.get(change.after, [change.path]):
                        copies.add(change.after)
                    else:
                        public.add(change.after)
                tree, files = snapshot.tree, private_files(store, snapshot)
                for change in changes(store, private, files):
                    origins.setdefault(change.after, set()).add(change.path)
                private = files
        return frozenset(filter(self._is_telling, copies - public))

    def _is_telling(self, oid: str) -> bool:
        with suppress(BadObject):
            return self._project.store.content(oid).size >= _SHORTEST_COPY
        return False

    def named_by(self, entry: Entry) -> str | None:
        """The private file that a call names. Agents spell a path in many ways, so a name does."""
        paths = _paths_in(entry.call.args) if entry.call else ()
        return next(filter(self._may_be_private, paths), None)

    def _may_be_private(self, path: str) -> bool:
        if PurePosixPath(path).name in self._names:
            return True
        # The project may have had another path, or be reached through a link.
        return is_web_file(path) and (
            self._is_named(path) or not self.paths.isdisjoint(_endings_of(path))
        )

    @cached_property
    def _names(self) -> set[str]:
        # What a build writes is named after its sources, which are public.
        own = (path for path in self.paths if not (is_web_file(path) and output_folder(path)))
        return {path.rpartition("/")[2] for path in own}

    def fields_in(self, event: Event) -> tuple[str, ...]:
        """The fields that may quote a private file. Those of `.env` and its like are redacted."""
        if not (call := self._call_in(event)):
            return ()
        if any(map(self._is_named, _paths_in(call.args))):
            return "args", "input", "result"
        return ("result",) if any(map(self._is_named, _words_in(call))) else ()

    def _call_in(self, event: Event) -> AgentToolCall | StepStarted | None:
        call = body_of(event, self._project.ledger) if self._endings else None
        return call if isinstance(call, AgentToolCall | StepStarted) else None

    @cached_property
    def quotes(self) -> Quotes:
        """Finds the text of the files of data that calls named, and what commands wrote to one."""
        named, written = set[str](), set[str]()
        for call in filter(None, map(self._call_in, self._project.ledger.find())):
            named.update(filter(self._is_named, (*_paths_in(call.args), *_words_in(call))))
            for text in _SPELLED_OUT.findall(_command_of(call)):
                if "<<" not in text and any(map(self._is_named, _targets_in(text))):
                    written.add(text[: text.rfind(">")].partition(" ")[2].strip("> '\""))
        texts = chain(written, self._versions_of(set(map(self._spelled, named))))
        parts = (part for text in texts for part in telling_parts(text))
        return Quotes(parts, self._public_files())

    def _versions_of(self, named: set[str]) -> Iterator[str]:
        """The texts of the private files that are `named`, and then of those in such a folder."""
        globs, room = [each for each in named if "*" in each], _MOST_OF_ALL

        def is_meant(path: str) -> bool:
            endings = _endings_of(path)
            return not named.isdisjoint(endings) or any(matching(endings, g) for g in globs)

        held = [c for c in reversed(self._held[0]) if kind_of(c.path) < FileKind.CREDENTIALS]
        meant = chain(
            (c.after for c in held if is_meant(c.path)),
            (c.after for c in held if any(map(is_meant, parents(c.path)))),
        )
        for oid in dict.fromkeys(filter(None, meant if named else ())):
            yield (text := self._start_of(oid))
            # A binary file takes its share too, so that only so many are read.
            if (room := room - (len(text) or _MOST_OF_ONE // 64)) < 0:
                return

    def _public_files(self) -> Iterator[str]:
        yield str(self._project.root)
        with suppress(BadObject):
            for path, entry in self._project.store.walk(self._held[1]):
                yield path
                if entry.mode != FOLDER and entry.oid not in self.copies:
                    yield self._start_of(entry.oid)

    def _start_of(self, oid: str) -> str:
        """The first part of a file, or nothing if it is binary or was dropped."""
        with suppress(BadObject):
            data = self._project.store.head(oid, _MOST_OF_ONE)
            return "" if b"\0" in data else data.decode(errors="replace")
        return ""

    def public_texts(self, event: Event) -> dict[str, bytes]:
        """The event's texts by their hashes, less those that may quote a private file."""
        texts = self._project.ledger.texts.of(event.envelope)
        if not self._endings:
            return texts
        fields = self.fields_in(event)
        # A long value lies in a blob, which a text under `payload_refs` names.
        labels = [f'"label":"{field}'.encode() for field in fields]
        return {
            name: texts[name]
            for name, field in opened(event.envelope, {}).absent.items()
            if name in texts
            and field not in fields
            and not (field == "payload_refs" and any(map(texts[name].__contains__, labels)))
            and not self._is_quote(text_in(texts[name]), names_a_blob=field == "payload_refs")
        }

    def _is_quote(self, text: bytes, *, names_a_blob: bool) -> bool:
        if names_a_blob and (found := _HASH.search(text)):
            with suppress(MissingBlob):
                text = self._project.ledger.blobs.get(found[0].decode())
        return bool(self.quotes.spans(text.decode(errors="replace")))

    @cached_property
    def _endings(self) -> set[str]:
        """How a command may spell the files of data, from any folder that it runs in."""
        data = [path for path in self.paths if kind_of(path) < FileKind.CREDENTIALS]
        above = {folder for path in data for folder in parents(path)}
        folders = [each for each in above if is_ignored(self._project.root, f"{each}/_")]
        return {ending for path in (*data, *folders) for ending in _endings_of(path)}

    def _spelled(self, word: str) -> str:
        path = os.path.normpath(word).removeprefix(f"{self._project.root}/")
        return re.sub(r"^(?:\.\./)+", "", path)

    def _means_private_data(self, word: str) -> bool:
        root, path = self._project.root, self._spelled(word)
        if "*" in path:
            # A bare `*` is more often a query's or a product's.
            return bool(path.strip("*/.") and matching(self._endings, path))
        if path not in self._endings:
            return False
        # `README.md` means the project's own, though a folder of data has one too.
        return (
            path in self.paths or not os.path.exists(root / path) or is_ignored(root, f"{path}/_")
        )


def _endings_of(path: str) -> list[str]:
    return [path.split("/", start)[-1] for start in range(path.count("/") + 1)]


def _command_of(call: AgentToolCall | StepStarted) -> str:
    command = call.tool_args.command or call.tool_args.cmd or ""
    return " ".join(map(str, command)) if isinstance(command, list) else str(command)


def _words_in(call: AgentToolCall | StepStarted) -> set[str]:
    """The words of a call that may be files which it printed."""
    command = str(call.tool_args.command or call.tool_args.cmd or "")
    words = {*map("".join, _WORD.findall(command)), *_PLAIN_WORD.findall(command)}
    if isinstance(call, AgentToolCall) and _SEARCH.search(f"{call.tool} {command}"):
        words.update(word for word in _FOUND_IN.findall(str(call.result)) if "." in word)
    return words - {""}


def _targets_in(statement: str) -> Iterator[str]:
    return map("".join, _WRITTEN_TO.findall(statement))


def _paths_in(value: object, name: str = "") -> Iterator[str]:
    """The files whose text a call may hold: its paths, and those that it spells out."""
    if isinstance(value, dict):
        # Codex's transcripts list a patch's changes by path.
        yield from value if name == "changes" else ()
        for key, member in value.items():
            yield from _paths_in(member, key)
    elif isinstance(value, list):
        for member in value:
            yield from _paths_in(member, name)
    elif isinstance(value, str) and value:
        if PATH_ARGUMENT.fullmatch(name.removesuffix("s")) and "\n" not in value:
            yield value
        if "*** Begin Patch" in value:
            yield from map(str.strip, PATCHED.findall(value))
        if name in ("command", "commands", "cmd"):
            for statement in _SPELLED_OUT.findall(value):
                yield from _targets_in(statement)
