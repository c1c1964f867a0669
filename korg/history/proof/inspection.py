"""Reads and hashes everything that a project's events point to: `korg verify --deep`."""

import os
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Literal

from korg.durable import Lock
from korg.history.events import BlobReference, Forgotten
from korg.history.project import Project
from korg.history.read import dropped_seqs, forgotten
from korg.history.storage import References, ids_in
from korg.ledger.blobs import MissingBlob
from korg.ledger.events import Event
from korg.ledger.verify import MAX_ERRORS_KEPT, Verdict
from korg.workspace.objects import EMPTY_TREE, BadObject, Reach, Store, erased_ids, is_withheld
from korg.workspace.trees import Snapshot

Kind = Literal["blob", "text", "file", "tree", "object"]
# The state of a loss, by whether the store has something under its id.
_STATE = {True: "damaged", False: "missing"}


@dataclass(frozen=True)
class Loss:
    """An object or blob that is lost. `seq`, `field` and `path` say where it is first needed."""

    kind: Kind
    id: str
    state: str
    seq: int
    field: str
    path: str | None = None

    def describe(self) -> str:
        where = f"{self.path or 'the top folder'} in " if self.path is not None else ""
        return f"seq {self.seq}: {where}{self.field}: {self.kind} {self.id} is {self.state}"


def inspect_store(project: Project, verdict: Verdict) -> None:
    """Add to `verdict` what the store lacks for the events that it has counted."""
    if not verdict.checks["chain"] or verdict.checks.get("event_sigs") is False:
        verdict.notes.append("Blobs and snapshots were not checked, as the events are in doubt.")
        return
    verdict.ran("store")
    objects = project.store.path / "objects"
    # gc holds this lock while it runs, and no recorder waits for it.
    with Lock(objects).held() if objects.is_dir() else nullcontext():
        inspection = _Inspection(project)
        for event in project.ledger.find(through=verdict.event_count):
            inspection.add(event)
    if inspection.events != verdict.event_count:
        verdict.fail("store", f"korg can read only the first {inspection.events} events")
    _require_permission(project, inspection.losses)
    # Read last: `korg forget` records its event before it erases.
    erased = _forgotten(project, inspection.losses)
    missing = [loss for loss in inspection.losses if loss.state == "missing"]
    withheld = {loss.id for loss in missing if _is_withheld(project, loss)} - erased
    excused = {loss for loss in missing if loss.id in erased or loss.id in withheld}
    losses = [loss for loss in inspection.losses if loss not in excused]
    for loss in losses:
        verdict.fail("store", loss.describe())
    verdict.store = {
        "snapshots": len(inspection.snapshots),
        "objects": inspection.objects,
        "blobs": inspection.blobs,
        "bytes": inspection.bytes,
        "dropped_snapshots": len(inspection.dropped - inspection.snapshots),
        "forgotten": len(inspection.losses) - len(losses) - len(withheld),
        **({"withheld": len(withheld)} if project.pulled else {}),
        "lost": len(losses),
        "losses": [asdict(loss) for loss in losses[:MAX_ERRORS_KEPT]],
        "mend": list(_remedies(project, {loss.kind for loss in losses})),
    }


class _Everything:
    def __contains__(self, oid: object) -> bool:
        return True


class _Inspection:
    def __init__(self, project: Project) -> None:
        self._ledger, self._dropped_seqs = project.ledger, dropped_seqs(project.ledger)
        # The project's own reader may still have a pack open that was erased since.
        self._store = Store(project.store.path)
        self._reader = self._store.reader()
        # Only reading an object shows whether it is there, whatever moves it meanwhile.
        self._reach = Reach(self._store, _Everything())
        self._reach.paths[EMPTY_TREE] = b"/"
        # The ids that each blob holds.
        self._met_blobs: dict[str, tuple[str, ...]] = {}
        self.snapshots: set[Snapshot] = set()
        self.dropped: set[Snapshot] = set()
        self.losses: list[Loss] = []
        self.events = self.objects = self.blobs = self.bytes = 0

    def add(self, event: Event) -> None:
        self.events += 1
        references = References(event, self._ledger)
        for name, field in event.absent.items():
            self.losses.append(Loss("text", name, "missing", event.seq, field))
        named = [oid for blob in references.blobs for oid in self._blob(event, blob)]
        if event.seq in self._dropped_seqs:
            self.dropped.update(references.snapshots.values())
        elif event.type != Forgotten.TYPE:
            for name, snapshot in references.snapshots.items():
                self.snapshots.add(snapshot)
                for part, tree in vars(snapshot).items():
                    self._tree(event, f"{name}.{part}", tree)
            for name, tree in (references.trees | references.copies).items():
                self._tree(event, name, tree)
            for oid in (*ids_in(event), *named):
                self._if_stored(event, oid)

    def _blob(self, event: Event, reference: BlobReference) -> tuple[str, ...]:
        sha256 = reference.sha256
        if sha256 not in self._met_blobs:
            data = b""
            try:
                data = self._ledger.blobs.get(sha256)
                self.blobs += 1
                self.bytes += len(data)
            except (MissingBlob, OSError):
                there = os.path.lexists(self._ledger.blobs.path(sha256))
                self.losses.append(Loss("blob", sha256, _STATE[there], event.seq, reference.label))
            self._met_blobs[sha256] = tuple(set(ids_in(data)))
        return self._met_blobs[sha256]

    def _tree(self, event: Event, field: str, tree: str) -> None:
        paths = self._reach.paths
        known = len(paths)
        self._reach.add_tree(tree, b"/")
        for oid in reversed(list(islice(reversed(paths), len(paths) - known))):
            is_tree = paths[oid].endswith(b"/")
            if oid not in self._reach.damaged if is_tree else self._file_is_whole(oid):
                self.objects += 1
            else:
                there = self._store.reader().has(oid)
                path = paths[oid][1:].decode(errors="backslashreplace")
                kind: Kind = "tree" if is_tree else "file"
                self.losses.append(Loss(kind, oid, _STATE[there], event.seq, field, path))

    def _file_is_whole(self, oid: str) -> bool:
        with suppress(BadObject):
            self.bytes += sum(map(len, self._store.content(oid).parts()))
            return True
        return False

    def _if_stored(self, event: Event, oid: str) -> None:
        """Checks what only looks like an id, such as a commit in some output. gc keeps it too."""
        if oid in self._reach.paths or not self._reader.has(oid):
            return
        try:
            kind, size = self._store.check(oid)
        except BadObject:
            there = self._store.reader().has(oid)
            self.losses.append(Loss("object", oid, _STATE[there], event.seq, "event"))
        else:
            if kind == "tree":
                self._tree(event, f"tree {oid[:12]}", oid)
                return
            self.objects += 1
            self.bytes += size
        self._reach.paths[oid] = b""


def _is_withheld(project: Project, loss: Loss) -> bool:
    if loss.kind in ("blob", "text"):
        return project.ledger.blobs.is_withheld(loss.id)
    return is_withheld(project.store.path, loss.id)


def _require_permission(project: Project, losses: list[Loss]) -> None:
    """Raises if this user may not read a file, as that does not mean that it is lost."""
    blobs, reader = project.ledger.blobs, project.store.reader()
    losses = [loss for loss in losses if loss.kind != "text"]
    paths = [(blobs.path if loss.kind == "blob" else reader.loose_path)(loss.id) for loss in losses]
    if any(loss.kind != "blob" for loss in losses):
        packs = project.store.path / "objects/pack"
        paths += [packs, *packs.glob("*"), *(reader.outline_path(loss.id) for loss in losses)]
    for path in paths:
        try:
            os.close(os.open(path, os.O_RDONLY))
        except OSError as error:
            if isinstance(error, PermissionError):
                raise


def _forgotten(project: Project, losses: list[Loss]) -> set[str]:
    try:
        objects, blobs = forgotten(project.ledger)
    except (MissingBlob, FileNotFoundError):
        # The ledger's own list is lost, which leaves the marks.
        objects = set(erased_ids(project.store.path))
        blobs = {loss.id for loss in losses if project.ledger.blobs.is_forgotten(loss.id)}
    return objects | blobs


def _remedies(project: Project, kinds: set[Kind]) -> Iterator[str]:
    if "blob" in kinds:
        yield f"Copy each lost blob from a backup of {project.path / 'blobs'}."
    if "text" in kinds:
        yield f"Copy each lost text to its place from a backup of {project.ledger.texts.path}."
    if kinds - {"blob", "text"}:
        yield (
            f"In {project.store.path / 'objects'}, move away each damaged object that has a file "
            "of its own (ab/cd… for the id abcd…). Then copy in the files of a backup of that "
            "folder, replacing those of the same name and deleting none."
        )
    if "file" in kinds:
        yield (
            "Or, if you have that version of a lost file, save a copy anywhere in the project "
            "under a new name. The next snapshot stores it again."
        )
