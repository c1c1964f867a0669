"""Keeps track of the secret values in a project's files, so that the ledger can redact them.

The values are held in memory only. The cache names the files and their versions, and an earlier
version is read from the snapshot store, so forgetting it there forgets its values too.
"""

import hashlib
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct, field

from korg.errors import KorgError
from korg.ledger.events import TOOL_CALL, Draft
from korg.ledger.secret_files import FileKind, Rank, is_template, kind_of, values_in
from korg.ledger.secret_values import NO_VALUES, SecretValues, looks_random
from korg.patterns import lazy_regex
from korg.workspace.disk import Stamp, read_optional, stamp_at
from korg.workspace.objects import EMPTY_TREE, LINK, object_id
from korg.workspace.trees import Snapshot, changes, private_files

if TYPE_CHECKING:
    from korg.history.project.projects import Project

# Anything larger, and any more files, are data.
_LARGEST = {FileKind.SETTINGS: 16 << 10, FileKind.CREDENTIALS: 128 << 10, FileKind.ENV: 1 << 20}
_MOST_FILES, _MOST_IN_FOLDER = 100, 40
_MOST_VERSIONS = 200
# How far to look back for earlier versions, when there is no cache.
_MOST_EVENTS = 5000
# How much of the project to search for a value that may be public.
_PUBLIC_FILES, _PUBLIC_FILE_BYTES = 500, 64 << 10
# A process that takes no snapshots spends at most one part in so many on walking the folder.
_WALK_SHARE = 20

_PATH_KEYS = ("file_path", "path", "filePath", "absolute_path", "target_file")
_TEXT_KEYS = ("content", "text", "file_text", "old", "new", "edits")
_FILE_WORD = lazy_regex(r"""(>\s*|tee (?:-a )?|File: )?["']?([\w./~-]+)""")
_ASSIGNMENT = lazy_regex(r"""(?:\b|(?<=\\n))[A-Z][A-Z0-9_]*=(?:"[^"]*"|'[^']*'|[^\s"'\\;|]+)""")


class _Cache(Struct):
    # Every event after this one was redacted by value.
    since: int
    paths: set[str] = field(default_factory=set)
    # The path of each version by its id, oldest first.
    versions: dict[str, str] = field(default_factory=dict)
    # The hashes of the values that the project's public files hold too.
    public: set[str] = field(default_factory=set)


class ProjectSecrets:
    """The values of a project's `.env` files and ignored credential files, past and present."""

    def __init__(self, project: "Project") -> None:
        self._project, self._file = project, project.path / "cache" / "secret-files"
        # A hook must not walk the folder. Its snapshots show what is new there.
        self.may_walk = True
        self._next_walk = 0.0
        self._cache, self._saved = _Cache(0), b""
        self._stamps: dict[str | Path, Stamp | None] = {}
        self._trees: dict[str | None, Snapshot] = {}
        self._read: set[str] = set()
        # Each value with its file, and those that are yet to be looked for in the public files.
        self._sources: dict[str, str] = {}
        self._doubtful: dict[str, Rank] = {}
        # The paths that recorded steps changed, and into which one may have copied a secret.
        self._changed: set[str] = set()
        self._values = NO_VALUES
        # None outside `looking_once`.
        self._has_looked: bool | None = None

    @property
    def since(self) -> int:
        """The seq after which every event was redacted by value. Ask for `values` first."""
        return self._cache.since

    @property
    def versions(self) -> dict[str, str]:
        """The path of each known version of a file with secrets, by its id."""
        return self._cache.versions

    def values(
        self, draft: Draft | None = None, more: Iterable[tuple[str, str]] = ()
    ) -> SecretValues:
        """All that are known, with those that `draft` brings and those of `more` ids and paths."""
        if self._project.pulled:
            return NO_VALUES
        with self._project.ledger.lock.held():
            known = len(self._sources), len(self._cache.public)
            if not self._has_looked:
                self._look(draft)
            for oid, path in more:
                self._read_version(oid, path)
            if draft:
                self._read_call(draft.fields)
            self._settle_doubts()
            if self._has_looked is None:
                self._save()
            else:
                self._has_looked = True
            if known != (len(self._sources), len(self._cache.public)):
                self._values = self._not_public()
            return self._values

    @contextmanager
    def looking_once(self) -> Iterator[None]:
        """For past events, which changed no file just now: `values` looks at the disk only once."""
        with self._project.ledger.lock.held():
            self._has_looked = False
            try:
                yield
            finally:
                has_looked, self._has_looked = self._has_looked, None
                if has_looked:
                    self._save()

    def _look(self, draft: Draft | None) -> None:
        self._load()
        stored = draft and (draft.fields.get("after") or draft.fields.get("before"))
        if draft and stored:
            self._follow(draft.branch, stored)
        elif self.may_walk and (draft is None or draft.type == TOOL_CALL):
            self._walk()
        self._read_files()
        for oid, path in list(self._cache.versions.items()):
            self._read_version(oid, path)

    def without_waiting(self) -> SecretValues:
        """The values of the known files. This needs neither the lock nor a sound ledger."""
        other = ProjectSecrets(self._project)
        with suppress(OSError, ValueError):
            other._cache = msgspec.msgpack.decode(read_optional(self._file), type=_Cache)
        other._read_files()
        for oid, path in list(other.versions.items()):
            other._read_version(oid, path)
        return other._not_public()

    def _not_public(self) -> SecretValues:
        public = self._cache.public
        return SecretValues({v: p for v, p in self._sources.items() if _hash(v) not in public})

    def _has_changed(self, path: str | Path) -> bool:
        """Whether the file is other than when this was last asked."""
        before = self._stamps.get(path, ())
        self._stamps[path] = stamp_at(os.fsencode(os.path.join(self._project.root, path)))
        return self._stamps[path] != before

    def _load(self) -> None:
        if not self._has_changed(self._file):
            return
        try:
            self._saved = read_optional(self._file)
            self._cache = msgspec.msgpack.decode(self._saved, type=_Cache)
        except (OSError, ValueError):
            ledger = self._project.ledger
            tip = ledger.last()
            self._cache.since = tip.seq if tip else 0
            for folder in self._project.folders() if tip else ():
                branch = folder.linked or ledger.id
                for event in ledger.find(snapshot_of=branch, after=self.since - _MOST_EVENTS):
                    self._follow(branch, event.snapshot, first=True)
            self._next_walk = 0
            self._walk()

    def _save(self) -> None:
        versions = self._cache.versions
        for oid in list(versions)[:-_MOST_VERSIONS]:
            del versions[oid]
        with suppress(OSError, UnicodeError):
            if (data := msgspec.msgpack.encode(self._cache)) != self._saved:
                self._file.parent.mkdir(mode=0o700, exist_ok=True)
                self._file.touch(mode=0o600)
                self._file.write_bytes(data)
                self._saved = data
                self._has_changed(self._file)

    def _follow(self, branch: str | None, stored: Any, *, first: bool = False) -> None:
        """Read the files with secrets that differ from the snapshot before this one."""
        project = self._project
        branch = None if branch == project.folder_id else branch
        # gc may have dropped either.
        with suppress(KorgError, OSError, msgspec.ValidationError):
            now, before = msgspec.convert(stored, Snapshot), self._trees.get(branch)
            self._trees[branch] = now
            if not (before or first) and (
                last := project.ledger.last(snapshot_of=project.folder_id)
            ):
                before = msgspec.convert(last.snapshot, Snapshot)
            store, found = project.store, []
            for change in changes(store, before.tree if before else EMPTY_TREE, now.tree):
                self._changed.update([change.path] if before else ())
                found += [change] if kind_of(change.path) is FileKind.ENV else []
            if not before or before.private != now.private:
                then = private_files(store, before) if before else EMPTY_TREE
                found += changes(store, then, private_files(store, now))
            held = {change.path: change for change in found if change.after}
            for path in _likeliest(held):
                if held[path].after_mode == LINK:
                    self._read_file(path)
                elif self._is_small(path):
                    self._read_version(str(held[path].after), path)

    def _walk(self) -> None:
        if (began := time.monotonic()) >= self._next_walk:
            found = (p for p, ignored in self._files() if ignored or kind_of(p) is FileKind.ENV)
            for path in _likeliest(found):
                self._read_file(path)
            self._next_walk = began + _WALK_SHARE * (time.monotonic() - began)

    def _files(self) -> Iterator[tuple[str, bool]]:
        from korg.workspace.scan import list_files

        return list_files(self._project.root, self._project.home)

    def _read_files(self) -> None:
        names: list[str] = []
        if self._has_changed(""):
            with suppress(OSError):
                names = [name for name in os.listdir(self._project.root) if name[:4] == ".env"]
        for path in {*self._cache.paths, *filter(kind_of, names)}:
            self._read_file(path)

    def _is_small(self, path: str) -> bool:
        stamp = stamp_at(self._project.root / path)
        return not stamp or stamp[1] <= _LARGEST.get(kind_of(path), 0)

    def _read_file(self, path: str) -> None:
        if self._has_changed(path) and self._is_small(path):
            with suppress(OSError):
                content = read_optional(self._project.root / path)
                self._read_version(object_id("blob", content), path, content)

    def _read_version(self, oid: str, path: str, content: bytes | None = None) -> None:
        kind = kind_of(path)
        if kind is FileKind.ENV:
            self._cache.paths.add(path)
        if not kind or (key := f"{oid} {kind}") in self._read:
            return
        self._read.add(key)
        with suppress(KorgError):
            if content is None:
                content = self._project.store.head(oid, _LARGEST.get(kind, 0) + 1)
            judged = oid in self._cache.versions
            if len(content) <= _LARGEST.get(kind, 0) and self._learn(content, path, kind, judged):
                if kind is FileKind.CREDENTIALS or len(self._cache.paths) < _MOST_FILES:
                    self._cache.paths.add(path)
                self._cache.versions[oid] = path

    def _learn(self, content: bytes, path: str, kind: FileKind, judged: bool = False) -> bool:
        values = values_in(content, kind)
        for value, rank in values.items():
            if not (judged or value in self._sources or rank is Rank.CERTAIN):
                self._doubtful[value] = rank
            self._sources.setdefault(value, path)
        return bool(values)

    def _read_call(self, fields: dict[str, Any]) -> None:
        """Learn what a call is about to write to a file with secrets, or has read from one."""
        result = fields.get("result")
        planned = result.get("calls") if isinstance(result, dict) else None
        for call in planned if isinstance(planned, list) else ():
            if isinstance(call, dict):
                self._read_call({"args": call.get("args")})
        args = fields.get("input") or fields.get("args")
        given = args if isinstance(args, dict) else {"input": args}
        path = next((given[key] for key in _PATH_KEYS if isinstance(given.get(key), str)), None)
        if path is None:
            for key in ("command", "cmd", "input", "patch", "prompt"):
                # A patch has a part for each file.
                for part in " ".join(_texts(given[key])).split("\n*** ") if key in given else ():
                    self._read_command(part)
        elif kind := self._kind_if_secret(path):
            written = _texts([v for k, v in given.items() if str(k).startswith(_TEXT_KEYS)])
            shown = (line for text in _texts(result) for line in text.splitlines() if "=" in line)
            for text in (*written, "\n".join(shown)):
                self._learn(text[: _LARGEST[kind]].encode(errors="replace"), path, kind)

    def _read_command(self, text: str) -> None:
        if not (".env" in text or ">" in text or "tee " in text or "File: " in text):
            return
        for writes, path in dict.fromkeys(
            _FILE_WORD.findall(text[: _LARGEST[FileKind.CREDENTIALS]])
        ):
            if (writes or ".env" in path) and (kind := self._kind_if_secret(path)):
                lines = _ASSIGNMENT.findall(text)
                if writes:
                    # A document or a patch has a setting on each line. `echo` has a key as a word.
                    lines += [line.lstrip("+") for line in text.splitlines() if _is_setting(line)]
                    words = (word.strip("\"'") for word in text.split() if "=" not in word[:-2])
                    lines += [w for w in words if len(w) >= 12 and looks_random(w) and "." not in w]
                self._learn("\n".join(lines).encode(errors="replace"), path, kind)

    def _kind_if_secret(self, named: str) -> FileKind | None:
        """The kind of a file that a call names, if it holds secrets. It is then read as well."""
        if (kind := kind_of(named)) < FileKind.CREDENTIALS or "\0" in named:
            return None
        from korg.workspace.scan import is_ignored

        root = self._project.root
        path = os.path.relpath(root / os.path.expanduser(named), root)
        if kind is not FileKind.ENV and not (path.startswith("../") or is_ignored(root, path)):
            return None
        if os.path.isfile(root / path):
            self._read_file(path)
        return kind

    def _settle_doubts(self) -> None:
        """Take for public each new value that is all over the project, such as its name."""
        doubtful, self._doubtful = self._doubtful, {}
        if not doubtful:
            return
        root, held = self._project.root, Counter[str]()
        files = (path for path, ignored in self._files() if not ignored or is_template(path))
        for path in islice(files, _PUBLIC_FILES):
            stamp = stamp_at(root / path)
            if kind_of(path) is FileKind.ENV or not stamp or stamp[1] > _PUBLIC_FILE_BYTES:
                continue
            # In thirds of a file. A template or a path settles it, and a step's copy counts little.
            weight = 1 if path in self._changed else 9 if is_template(path) else 3
            with suppress(OSError):
                text = read_optional(root / path, follow=False).decode(errors="replace")
                for value in doubtful:
                    held[value] += weight * (value in text) + 9 * (value in path)
        self._cache.public.update(
            _hash(value)
            for value, rank in doubtful.items()
            if held[value] >= 3 * rank or value in str(root)
        )


def _hash(value: str) -> str:
    return hashlib.sha256(value.encode()).hexdigest()[:16]


def _likeliest(paths: Iterable[str]) -> list[str]:
    """The files to look into: every `.env` file, and as many others as are not data."""
    ranked = sorted((-kind, path.count("/"), path) for path in paths if (kind := kind_of(path)))
    alike = Counter((kind, os.path.dirname(path)) for kind, _, path in ranked)
    others = [
        path
        for kind, depth, path in ranked
        if -kind < FileKind.ENV
        and (not depth or alike[kind, os.path.dirname(path)] <= _MOST_IN_FOLDER)
    ]
    return [path for kind, _, path in ranked if -kind == FileKind.ENV] + others[:_MOST_FILES]


def _is_setting(line: str) -> bool:
    """Whether the line is only `name=value` or `name: value`, as no command is."""
    name, sign, _ = line.strip("+ \t{").replace(":", "=").partition("=")
    return bool(sign) and " " not in name.strip().removeprefix("export ") and "$" not in line


def _texts(value: Any, depth: int = 4) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item, depth - 1)
