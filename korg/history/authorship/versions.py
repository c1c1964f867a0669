"""The version of a file that is blamed, or the reason why there is none."""

import os
from dataclasses import dataclass, field, replace

from korg.errors import KorgError, Refusal
from korg.history.authorship.places import Place
from korg.history.project.projects import Project
from korg.history.read.dropped import require_snapshot
from korg.history.record.recorder import project_folder
from korg.history.restore.rewind import snapshot_settings, target_after
from korg.ledger.canonical import Json
from korg.text import one_line
from korg.workspace.objects.database import BadObject
from korg.workspace.objects.formats import LINK
from korg.workspace.objects.store import Tree
from korg.workspace.paths import covers
from korg.workspace.trees.diff import changes
from korg.workspace.trees.meta import private_paths, read_meta
from korg.workspace.trees.snapshot import Snapshot


@dataclass(frozen=True)
class Version:
    place: Place
    oid: str
    data: bytes
    # What has changed in the folder since `place`.
    unrecorded: list[Json] = field(default_factory=list)


def version_at(project: Project, path: str, seq: int) -> Version:
    ledger = project.ledger
    place = Place.after(project, target_after(ledger, seq).named)
    snapshot = place.snapshot()
    try:
        return _version(place, snapshot, path, f" at event {seq}")
    except BadObject:
        require_snapshot(project, seq, snapshot)
        raise


def version_now(project: Project, path: str) -> Version:
    """No event is recorded."""
    ledger = project.ledger
    folder = project_folder(project, snapshot_settings(project)[0])
    with project.lock.held():
        tip = ledger.last()
        if tip is None:
            raise KorgError("Nothing is recorded here yet.", "Start with `korg exec -- true`.")
        place, present = Place(project, ledger.id, tip.seq), folder.snapshot()
        edits = changes(project.store, place.snapshot().tree, present.tree)
        return replace(_version(place, present, path, ""), unrecorded=list(map(vars, edits)))


def _version(place: Place, snapshot: Snapshot, path: str, when: str) -> Version:
    store, name = place.project.store, one_line(path)
    tree = Tree(store, snapshot.tree)
    if entry := tree.file(path):
        data = store.read_blob(entry.oid)
        if entry.mode == LINK:
            target = one_line(os.fsdecode(data))
            raise Refusal(f"{name} is a symlink{when}.", f"Blame what it points to: {target}")
        return Version(place, entry.oid, data)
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
