"""Finds the event, agent and prompt that wrote each line of a file."""

import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace

from korg.errors import KorgError, Refusal
from korg.history.authorship.credits import Credit
from korg.history.authorship.folders import FolderAt
from korg.history.authorship.lines import TracedLines
from korg.history.authorship.walk import Trail, Walk
from korg.history.project import Project
from korg.history.read import require_snapshot
from korg.history.record import project_folder
from korg.history.restore import snapshot_settings, target_after
from korg.text import one_line
from korg.workspace.objects import LINK, BadObject, Tree
from korg.workspace.paths import covers
from korg.workspace.trees import Change, Snapshot, changes, private_paths, read_meta

_UNKNOWN = Credit(origin="unknown")
_UNRECORDED = Credit(origin="unrecorded")


@dataclass(frozen=True, kw_only=True)
class BlamedLine(Credit):
    """A line and its credit. `text` has no line end, U+FFFD for bad bytes, and any escape codes."""

    line: int
    text: str


@dataclass(frozen=True)
class _Version:
    folder: FolderAt
    oid: str
    data: bytes
    # What has changed in the folder since `place`.
    unrecorded: list[Change] = field(default_factory=list)


def blame(project: Project, path: str, seq: int | None = None) -> list[BlamedLine]:
    """Credits each line of `path`, from the project's root, as it was at `seq` or is now."""
    version = _version_now(project, path) if seq is None else _version_at(project, path, seq)
    if b"\0" in version.data[:8000]:  # As git decides it.
        raise Refusal(
            f"{one_line(path)} is binary, so it has no lines.",
            "`korg log --path FILE` lists the steps that changed it.",
        )
    lines = TracedLines.whole(version.oid, version.data)
    with ExitStack() as opened:
        walk = Walk(project, opened)
        if change := next((each for each in version.unrecorded if each.path == path), None):
            with suppress(BadObject):
                walk.arrive(version.folder, lines, change, version.unrecorded, _UNRECORDED)
        else:
            walk.add(Trail(version.folder, path, lines))
        found = walk.finish()
    return [
        BlamedLine(line=number, text=text, **vars(found.get(number, _UNKNOWN)))
        for number, text in enumerate(lines.text.decode(errors="replace").split("\n")[:-1], 1)
    ]


def _version_at(project: Project, path: str, seq: int) -> _Version:
    ledger = project.ledger
    folder = FolderAt.after(project, target_after(ledger, seq).named)
    snapshot = folder.snapshot()
    try:
        return _version(folder, snapshot, path, f" at event {seq}")
    except BadObject:
        require_snapshot(project, seq, snapshot)
        raise


def _version_now(project: Project, path: str) -> _Version:
    """The file as it is on disk, with the unrecorded changes. No event is recorded."""
    ledger = project.ledger
    on_disk = project_folder(project, snapshot_settings(project)[0])
    with project.lock.held():
        tip = ledger.last()
        if tip is None:
            raise KorgError("Nothing is recorded here yet.", "Start with `korg exec -- true`.")
        folder, present = FolderAt(project, ledger.id, tip.seq), on_disk.snapshot()
        edits = changes(project.store, folder.snapshot().tree, present.tree)
        return replace(_version(folder, present, path, ""), unrecorded=edits)


def _version(folder: FolderAt, snapshot: Snapshot, path: str, when: str) -> _Version:
    store, name = folder.project.store, one_line(path)
    tree = Tree(store, snapshot.tree)
    if entry := tree.file(path):
        data = store.read_blob(entry.oid)
        if entry.mode == LINK:
            target = one_line(os.fsdecode(data))
            raise Refusal(f"{name} is a symlink{when}.", f"Blame what it points to: {target}")
        return _Version(folder, entry.oid, data)
    if path == "." or tree.listing(path):
        raise KorgError(f"{name} is a folder{when}.", "Name one file in it.")
    if path in private_paths(store, snapshot):
        raise Refusal(f"{name} is private{when}, and korg never shows a private file's lines.")
    meta = read_meta(store, snapshot)
    if covers(meta.ignored, path) or covers(meta.skipped, path):
        why = "ignored" if covers(meta.ignored, path) else meta.skipped.get(path, "unreadable")
        raise Refusal(f"{name} is not recorded{when} ({why}), so it has no history.")
    raise KorgError(
        f"There is no file {name}{when}.",
        "`korg log --path FILE` lists its steps, and `--seq N` blames it as it was after one.",
    )
