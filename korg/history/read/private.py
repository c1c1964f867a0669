"""Finds the copies of private files and the calls that name one, which must not be shared."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import filter as matching
from functools import cache, cached_property
from pathlib import PurePosixPath

from korg.history.events import AgentToolCall, AnyEvent, StepStarted, body_of
from korg.history.project import Project
from korg.history.read.entries import Entry
from korg.history.read.states import snapshot_of
from korg.ledger.events import Event
from korg.ledger.secret_files import FileKind, kind_of
from korg.ledger.texts import opened
from korg.patterns import PATCHED, PATH_ARGUMENT
from korg.workspace.objects import EMPTY_TREE, BadObject, Tree
from korg.workspace.paths import parents
from korg.workspace.scan import is_ignored, list_files
from korg.workspace.trees import changes, private_files

_WORD = re.compile(r""""([^"\n]*)"|'([^'\n]*)'|([^\s"'<>|;&()=]+)""")
_PLAIN_WORD = re.compile(r"[\w./*-]+")
_HERE_DOCUMENT = re.compile(r"^.*<<-? ?['\"]?\w.*", re.MULTILINE)
_WRITTEN_TO = re.compile(r"""(?:>|\btee(?: -a)? ) *(?:"([^"]+)"|'([^']+)'|([^\s<>|;&]+))""")
# Shorter files are alike by chance.
_SHORTEST_COPY = 8


class PrivateFiles:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._is_named = cache(self._means_private_data)

    @cached_property
    def paths(self) -> frozenset[str]:
        """Each path that any snapshot held as a private file, or that is ignored now."""
        project, store = self._project, self._project.store
        bodies = (AnyEvent.of(event, None) for event in project.ledger.find() if event.has_snapshot)
        snapshots = filter(None, (body.after or body.before for body in bodies))
        paths, before, tracked = set[str](), EMPTY_TREE, EMPTY_TREE
        seen: set[str] = set()
        for snapshot in snapshots:
            tracked = snapshot.tree
            if snapshot.private in seen:
                continue
            seen.add(snapshot.private)
            # gc may have dropped it.
            with suppress(BadObject):
                tree = private_files(store, snapshot)
                paths.update(change.path for change in changes(store, before, tree))
                before = tree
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
        return next((p for p in paths if PurePosixPath(p).name in self._names), None)

    @cached_property
    def _names(self) -> set[str]:
        return {path.rpartition("/")[2] for path in self.paths}

    def fields_in(self, event: Event) -> tuple[str, ...]:
        """The fields that may quote a private file. Those of `.env` and its like are redacted."""
        if not isinstance(
            call := body_of(event, self._project.ledger), AgentToolCall | StepStarted
        ):
            return ()
        if any(map(self._is_named, _paths_in(call.args))):
            return "args", "input", "result"
        args = call.tool_args
        command = str(args.command or args.cmd or "")
        words = {*map("".join, _WORD.findall(command)), *_PLAIN_WORD.findall(command)}
        return ("result",) if any(map(self._is_named, filter(None, words))) else ()

    def public_texts(self, event: Event) -> dict[str, bytes]:
        """The event's texts by their hashes, less those that may quote a private file."""
        texts = self._project.ledger.texts.of(event.envelope)
        if not (fields := self.fields_in(event)):
            return texts
        # A long value lies in a blob, which a text under `payload_refs` names.
        labels = [f'"label":"{field}'.encode() for field in fields]
        return {
            name: texts[name]
            for name, field in opened(event.envelope, {}).absent.items()
            if name in texts
            and field not in fields
            and not (field == "payload_refs" and any(map(texts[name].__contains__, labels)))
        }

    @cached_property
    def _endings(self) -> set[str]:
        """How a command may spell the files of data, from any folder that it runs in."""
        data = [path for path in self.paths if kind_of(path) < FileKind.CREDENTIALS]
        above = {folder for path in data for folder in parents(path)}
        folders = [each for each in above if is_ignored(self._project.root, f"{each}/_")]
        return {
            path.split("/", start)[-1]
            for path in (*data, *folders)
            for start in range(path.count("/") + 1)
        }

    def _means_private_data(self, word: str) -> bool:
        root = self._project.root
        path = re.sub(r"^(?:\.\./)+", "", os.path.normpath(word).removeprefix(f"{root}/"))
        if "*" in path:
            # A bare `*` is more often a query's or a product's.
            return bool(path.strip("*/.") and matching(self._endings, path))
        if path not in self._endings:
            return False
        # `README.md` means the project's own, though a folder of data has one too.
        return (
            path in self.paths or not os.path.exists(root / path) or is_ignored(root, f"{path}/_")
        )


def _paths_in(value: object, name: str = "") -> Iterator[str]:
    """The files whose text a call may hold: its paths, and those of a patch or here-document."""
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
        if name in ("command", "commands", "cmd") and "<<" in value:
            for line in _HERE_DOCUMENT.findall(value):
                yield from map("".join, _WRITTEN_TO.findall(line))
