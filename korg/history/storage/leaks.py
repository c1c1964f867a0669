"""Finds every copy of a leak, from its id, its path or its text. Nothing here writes."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from korg.checkouts import innermost
from korg.errors import KorgError, Refusal
from korg.history.project import Project, current_folder, fork_origin, store_paths
from korg.history.read import state_after
from korg.history.record import settings_of
from korg.history.restore import seq_named
from korg.history.storage.roots import FileVersions, References, ids_in
from korg.ledger.blobs import MissingBlob
from korg.ledger.canonical import canonical
from korg.ledger.ledger import Ledger
from korg.ledger.texts import SALTED, SHORTEST_TEXT, name_of, text_in
from korg.spelling import as_on_disk
from korg.text import one_line
from korg.workspace.content import Content, windows
from korg.workspace.disk import read_entry
from korg.workspace.git import copies_holding
from korg.workspace.objects import (
    EMPTY_FILE,
    LARGEST_UNCUT,
    BadObject,
    Tree,
    file_id,
    is_piece,
    object_files,
)
from korg.workspace.scan import Cache, Folder, Scan, read_copies
from korg.workspace.trees import private_files

_ID = re.compile("(?:sha256:)?([0-9a-f]{8,64})")
_TEXT = re.compile(f'"_ref":"{SALTED}([0-9a-f]{{64}})"'.encode())
_ESCAPED_SPACE = re.compile(rb"^(?: |\\[nrt])+|(?: |\\[nrt])+$")
_TELLING_END = 16 << 10
_MID_CHARACTER = bytes(range(0x80, 0xC0))


@dataclass(frozen=True)
class Leak:
    # The file versions to erase, each with the paths that it had.
    objects: dict[str, list[str]]
    # Those among them whose ids no event has published.
    unpublished: set[str]
    # The blobs to erase, each with the events that name it.
    blobs: dict[str, list[int]]
    # The texts to erase, each with its event. A blob's hash is one of them, unless it is `public`:
    # in a hashed line, where it stays.
    texts: dict[str, list[int]]
    public: set[str]
    # The events whose hashed line holds it, which cannot be erased.
    events: list[int]
    # The events with a blob or text that holds it among other text.
    in_blobs: list[int]
    # What else will still hold it: files in the folder, other files in the store, the number of
    # objects that have it in a name, and the folders of other projects, such as forks.
    in_folder: list[str]
    in_store: list[str]
    in_names: int
    projects: list[str]
    # The copies of git repositories that hold it, as paths in the store.
    in_git: list[str]

    @property
    def stays(self) -> bool:
        """Whether korg's own data for this project will still hold it."""
        return bool(self.events or self.in_store or self.in_names or self.in_git)


def leak_named(project: Project, word: str, seq: str | None) -> Leak:
    """The leak that a typed path or id names. A recorded path wins over an id that it resembles."""
    root, here = project.root, current_folder()
    full = Path(os.path.normpath((here if here.is_relative_to(root) else root) / word))
    full = Path(as_on_disk(full.parent.resolve() / full.name))
    path = os.path.relpath(full, innermost({root, *project.other_roots()}, full) or root)
    as_id = None if seq else _ID.fullmatch(word.lower())
    if as_id and not any(path in paths for paths in FileVersions(project).paths.values()):
        return leak_of_id(project, as_id[1])
    return leak_of_path(project, path, seq_named(project, seq) if seq else None)


def leak_of_id(project: Project, prefix: str) -> Leak:
    versions = FileVersions(project)
    known = {*versions.paths, *versions.blobs, *_stored(project)}
    found = sorted(each for each in known if each.startswith(prefix))
    if len(found) != 1:
        raise KorgError(
            f"{'More than one' if found else 'No'} file version or blob has the id {prefix}.",
            "`korg show SEQ --json` gives a step's ids in full.",
        )
    (name,) = found
    if name in versions.blobs and name not in versions.needed:
        return _leak_of_copies(versions, set(), {name})
    content = _content(project, name)
    is_file = name in versions.paths or (content and not is_piece("blob", content))
    if name in versions.needed or name == EMPTY_FILE or not is_file:
        raise Refusal(
            f"{name[:12]} holds no file's content, and korg needs it to read the history.",
            "Name a file's path, or give the secret itself with --text.",
        )
    return _leak_of_copies(versions, {name}, set())


def leak_of_path(project: Project, path: str, seq: int | None) -> Leak:
    """Every version of the file, or the one just after `seq`."""
    versions = FileVersions(project)
    if seq is None:
        oids = {oid for oid, paths in versions.paths.items() if path in paths}
    else:
        state = state_after(project, seq)
        trees = state.tree, private_files(project.store, state)
        oids = {entry.oid for tree in trees if (entry := Tree(project.store, tree).file(path))}
        held = References(project.ledger.event(seq), project.ledger).copies
        if tree := held.get("named_after") or held.get("named_before"):
            for name, copy in read_copies(project.store, tree, None).items():
                if copy.file and os.path.relpath(project.root / name, project.root) == path:
                    oids.add(copy.file.oid)
    if not oids:
        where = "No snapshot holds" if seq is None else f"Event {seq} does not hold"
        raise KorgError(
            f"{where} a file {one_line(path, 200)}.",
            "Name one file, or give the secret itself with --text.",
        )
    return _leak_of_copies(versions, oids - {EMPTY_FILE}, set())


def leak_of_text(project: Project, text: bytes) -> Leak:
    """Searches every object, blob and text, even one that no event names, as `korg diff` stores."""
    if len(text := text.strip()) < SHORTEST_TEXT:
        raise KorgError(
            f"The text is shorter than {SHORTEST_TEXT} characters, and would match too much.",
            "Give the whole secret, or name the file that held it.",
        )
    versions, patterns = FileVersions(project), _spellings([text])
    oids, in_names, cut = set(), 0, project.store.reader().cut_ids()
    for oid in _stored(project):
        kind, content = project.store.open(oid)
        # A piece is searched as part of its files, and goes with the last of them.
        if (oid in cut or not is_piece(kind, content)) and _streams(content.parts(), patterns):
            if kind == "blob" and oid not in versions.needed:
                oids.add(oid)
            else:
                in_names += 1
    blobs = {name for name, data in _blobs(project) if _holds(data, patterns)}
    return replace(_leak(versions, oids, blobs, patterns, whole=False), in_names=in_names)


def _leak_of_copies(versions: FileVersions, oids: set[str], blobs: set[str]) -> Leak:
    """The leak of these files and blobs, and of their twins: a tool's write is stored as both."""
    project = versions.project
    contents = [content for oid in oids if (content := _content(project, oid)) and content.size]
    for name in blobs:
        with suppress(MissingBlob):
            contents.append(Content.of(project.ledger.blobs.get(name)))
    traits = []
    for content in contents:
        # A damaged version can be forgotten too.
        with suppress(BadObject):
            traits.append((file_id(content), *_hash_and_text(content)))
    twins = {oid for oid, _, _ in traits}.intersection(_stored(project))
    blobs = blobs | {name for _, name, _ in traits if project.ledger.blobs.path(name).exists()}
    patterns = _spellings(text for _, _, text in traits if len(text) >= SHORTEST_TEXT)
    return _leak(versions, oids | twins, blobs, patterns, whole=True)


def _hash_and_text(content: Content) -> tuple[str, bytes]:
    """Its name as a blob, and the text to know it by: all of it, or a large file's end."""
    digest, end = hashlib.sha256(), b""
    kept = _TELLING_END if content.size > LARGEST_UNCUT else LARGEST_UNCUT
    for part in content.parts():
        digest.update(part)
        end = (end + part)[-kept:]
    return digest.hexdigest(), (end.lstrip(_MID_CHARACTER) if kept == _TELLING_END else end).strip()


def _leak(
    versions: FileVersions, oids: set[str], blobs: set[str], patterns: set[bytes], *, whole: bool
) -> Leak:
    """Adds where else the leak lies. With `whole`, a file counts only if it is one of `oids`."""
    project, oids, blobs = versions.project, oids - versions.needed, blobs - versions.needed

    def is_leak(content: Content) -> bool:
        return file_id(content) in oids if whole else _streams(content.parts(), patterns)

    def holds(file: Path) -> bool:
        with suppress(OSError):
            return read_entry(file, is_leak, limit=settings.max_file_mb << 20)[0]
        return False

    settings = settings_of(project).snapshot
    ledger, lines = project.ledger, _Lines(project.ledger, patterns)
    events, in_blobs, texts = lines.holding, set[int](), set[str]()
    # A list in a blob names its long items by their hashes, which must go with them.
    while hidden := _naming(project, blobs - lines.hashes) - blobs - versions.needed:
        blobs |= hidden
    for _, opening in ledger.texts.all():
        if _holds(text := text_in(opening), patterns):
            if not whole or _ESCAPED_SPACE.sub(b"", text[1:-1]) in patterns:
                texts.add(name_of(opening))
            else:
                in_blobs.update(lines.texts.get(name_of(opening), []))
    texts |= texts_naming(ledger, blobs - lines.hashes)
    for name, data in _blobs(project):
        if name not in blobs and _holds(data, patterns):
            (events if name in versions.needed else in_blobs).update(versions.blobs.get(name, []))
    present = []
    for each in project.folders():
        folder = Folder(each.root, project.store, settings, restorable=True)
        folder.other_roots = each.other_roots
        files = filter(holds, (each.root / path for path in _present(folder)))
        present += [os.path.relpath(file, project.root) for file in files]
    # Not korg's to erase: work in worktrees, and evidence of faults.
    places = "torn-after-*", "worktrees/**/*", "trash/**/*"
    left_alone = chain(*map(project.path.glob, places), project.path.parent.parent.glob("logs/*"))
    return Leak(
        {oid: sorted(versions.paths.get(oid, ())) for oid in sorted(oids)},
        oids - versions.published,
        {name: versions.blobs.get(name, []) for name in sorted(blobs)},
        {name: lines.texts.get(name, []) for name in sorted(texts)},
        blobs & lines.hashes,
        sorted(events),
        sorted(in_blobs),
        sorted(present),
        sorted(str(path) for path in left_alone if holds(path)),
        in_names=0,
        projects=sorted(_others_with(project, oids, blobs, patterns)),
        in_git=copies_holding(project.store, lambda parts: _streams(parts, patterns)),
    )


class _Lines:
    """What the ledger's hashed lines show."""

    def __init__(self, ledger: Ledger, patterns: set[bytes]) -> None:
        self.holding: set[int] = set()
        self.hashes: set[str] = set()
        # The event of each text.
        self.texts: dict[str, list[int]] = {}
        for event in ledger.find():
            stored = canonical([event.envelope["event"], event.metadata["tags"]])
            self.texts |= {name.decode(): [event.seq] for name in _TEXT.findall(stored)}
            stored = _TEXT.sub(b"", stored)
            self.hashes.update(ids_in(stored, 64))
            if _holds(stored, patterns):
                self.holding.add(event.seq)


def texts_naming(ledger: Ledger, blobs: set[str]) -> set[str]:
    """The texts that hold the hash of one of these blobs."""
    openings = (opening for _, opening in ledger.texts.all()) if blobs else ()
    return {name_of(each) for each in openings if not blobs.isdisjoint(ids_in(each, 64))}


def _naming(project: Project, blobs: set[str]) -> set[str]:
    stored = _blobs(project) if blobs else ()
    return {name for name, data in stored if not blobs.isdisjoint(ids_in(data, 64))}


def _spellings(texts: Iterable[bytes]) -> set[bytes]:
    """The texts with either line end, each as it is, inside a JSON string and in safe form."""
    plain = set()
    for text in texts:
        unix = text.replace(b"\r\n", b"\n")
        plain |= {text, unix, unix.replace(b"\n", b"\r\n")}
    quoted = {text.decode(errors="replace") for text in plain}
    # A text in JSON may be a model's reasoning state, in JSON, with a call's arguments, in JSON.
    for _ in range(3):
        quoted |= {json.dumps(t, ensure_ascii=only)[1:-1] for t in quoted for only in (False, True)}
    return plain | {text.encode() for text in quoted} | {t.hex().encode() for t in plain}


def _holds(data: bytes, patterns: Collection[bytes]) -> bool:
    return any(pattern in data for pattern in patterns)


def _streams(parts: Iterable[bytes], patterns: Collection[bytes]) -> bool:
    """Whether the parts, taken together, hold a pattern."""
    longest = max(map(len, patterns), default=0)
    return bool(patterns) and any(_holds(each, patterns) for each in windows(parts, longest))


def _stored(project: Project) -> dict[str, None]:
    """The ids of all objects, in the order of their packs, which is the quickest to read."""
    found, _ = object_files(project.store.path / "objects")
    return dict.fromkeys(oid for file in found for oid in file.oids)


def _content(project: Project, oid: str) -> Content | None:
    with suppress(BadObject):
        return project.store.content(oid)
    return None


def _blobs(project: Project) -> Iterator[tuple[str, bytes]]:
    for path in project.path.glob("blobs/??/[0-9a-f]*"):
        with suppress(FileNotFoundError):
            yield path.name, path.read_bytes()


def _present(folder: Folder) -> list[str]:
    """The files that the next snapshot would read."""
    scan = Scan(folder.root, folder.settings, folder.barred() | folder.worktrees(), Cache())
    if not folder.is_gone():
        scan.walk(folder.surroundings())
    return list(map(os.fsdecode, scan.unread()))


def _others_with(
    project: Project, oids: set[str], blobs: set[str], patterns: set[bytes]
) -> Iterator[str]:
    for path in store_paths(project.path.parent.parent):
        # One damaged store must not keep a secret in this one.
        with suppress(KorgError, OSError), Project(path) as other:
            if path != project.path and (
                any(map(other.store.reader().has, oids))
                or any(other.ledger.blobs.path(name).exists() for name in blobs)
                or any(_holds(text_in(each), patterns) for _, each in other.ledger.texts.all())
                or (_is_fork_or_parent(project, other) and _has_text(other, patterns))
            ):
                yield str(other.root)


def _is_fork_or_parent(one: Project, other: Project) -> bool:
    """Whether one is the other's fork, and so may hold the secret in a version of its own."""
    pairs = (fork_origin(one), other), (fork_origin(other), one)
    return any(origin and origin.ledger_id == parent.ledger.id for origin, parent in pairs)


def _has_text(project: Project, patterns: set[bytes]) -> bool:
    for oid in _stored(project):
        with suppress(BadObject):
            if _streams(project.store.content(oid).parts(), patterns):
                return True
    return any(_holds(data, patterns) for _, data in _blobs(project))
