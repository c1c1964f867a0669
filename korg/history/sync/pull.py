"""Checks each history on a remote, and takes it into a read-only store of its own."""

import hashlib
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from korg.durable import Lock, make_folder, replace_file, sync_folder, sync_paths
from korg.errors import KorgError, Refusal
from korg.history.project import PULL_RECORD, Project, plain_name, store_paths, write_record
from korg.history.sync.incoming import check_ledger, check_store, unpack
from korg.history.sync.parcels import Manifest, PushParcel, texts_size
from korg.history.sync.push import is_part_of
from korg.history.sync.remote import PREFIX, Remote
from korg.workspace.objects import Store

_TEXTS = "ledger.jsonl.texts"
# All that a pull adds to a store beside the ledger, its texts, its head and the record of the pull.
_FOLDERS = (
    "blobs",
    "withheld",
    "forgotten",
    "snapshots.git/objects/pack",
    "snapshots.git/objects/outlines",
    "snapshots.git/withheld",
    "snapshots.git/forgotten",
)


class _Record(msgspec.Struct):
    """How far a pulled store has come. After a crash its ledger may be further."""

    ref: str
    # The digest of the last manifest taken, and the ledger's size with that push.
    manifest: str
    ledger_bytes: int
    signers: list[str]


@dataclass
class Pulled:
    ref: str
    state: Literal["new", "updated", "unchanged", "own", "refused"] = "refused"
    # The store that has this history, if one does.
    name: str | None = None
    events: int = 0
    new_events: int = 0
    signers: list[str] = field(default_factory=list)
    problem: str | None = None
    hint: str | None = None


def pull_histories(home: Path, remote: Remote, pins: Collection[str] = ()) -> list[Pulled]:
    """Pulls each history; a refused one stops no other. With `pins`, only those may sign."""
    results = []
    for ref, commit in remote.fetch(remote.refs()).items():
        results.append(result := Pulled(ref))
        try:
            _pull(home, remote, remote.parcels(commit), pins, result)
        except KorgError as error:
            result.problem = error.message
            result.hint = error.hint if isinstance(error, Refusal) else None
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            # Its signer may have written anything into an event.
            result.problem = f"It has an event that korg cannot read ({error!r})."
        finally:
            shutil.rmtree(remote.scratch / "store", ignore_errors=True)
    return results


def _pull(
    home: Path, remote: Remote, parcels: list[PushParcel], pins: Collection[str], result: Pulled
) -> None:
    last = parcels[-1].manifest
    if last.head.ledger_id != result.ref.removeprefix(PREFIX).partition("_")[0]:
        raise Refusal("It holds another ledger than its ref names.")
    ending = f"-pulled-{hashlib.sha256(result.ref.encode()).hexdigest()[:8]}"
    path = next((each for each in store_paths(home) if each.name.endswith(ending)), None)
    if path is None and (own := _own(home, last)):
        result.state, result.name, result.events = "own", own, last.head.seq
        return
    record = _record(path, result.ref) if path else None
    if path and record:
        result.name, result.signers = path.name, record.signers
    if record and record.manifest == last.digest:
        _require_pinned(record.signers, pins)
        result.state, result.events = "unchanged", last.head.seq
        return
    folder = remote.scratch / "store"
    taken = _stage(folder, path, record, parcels)
    withheld = unpack(parcels[taken:], folder, remote.timeout)
    last.head.write(folder / "head.json")
    with Project(folder) as staged:
        signers = check_ledger(staged, last)
        _require_pinned(signers, pins)
        known = _require_extension(staged, path, result.signers, signers) if path else 0
        check_store(staged, known, withheld, remote.timeout)
        staged.ledger.sync()
    size = (folder / "ledger.jsonl").stat().st_size
    noted = msgspec.json.encode(_Record(result.ref, last.digest, size, signers))
    replace_file(folder / PULL_RECORD, noted)
    if path:
        _move_into(path, folder)
    else:
        make_folder(home / "projects")
        path = folder.rename(home / "projects" / (plain_name(last.name) + ending))
        sync_folder(path.parent)
    result.state, result.name = "updated" if record else "new", path.name
    result.events, result.new_events = last.head.seq, last.head.seq - known
    result.signers = signers


def _own(home: Path, last: Manifest) -> str | None:
    """The store in which this machine recorded all of that history itself."""
    for path in store_paths(home):
        # One damaged store must not stop a pull; `korg projects` shows it.
        with suppress(KorgError, FileNotFoundError), Project(path) as project:
            if not project.pulled and is_part_of(project, last):
                return project.name
    return None


def _record(path: Path, ref: str) -> _Record:
    with suppress(msgspec.DecodeError, FileNotFoundError):
        record = msgspec.json.decode((path / PULL_RECORD).read_bytes(), type=_Record)
        if record.ref == ref:
            return record
    raise Refusal(f"{path.name} is in its place, and is no earlier pull of it.", _start_over(path))


def _stage(
    folder: Path, path: Path | None, record: _Record | None, parcels: list[PushParcel]
) -> int:
    """Make a store with what earlier pulls brought. Returns how many pushes it has already."""
    make_folder(folder)
    Store.create(folder / "snapshots.git").salt()
    write_record(folder, folder, attached=False)
    replace_file(folder / PULL_RECORD, b"")
    if not (path and record):
        return 0
    for name in _FOLDERS:
        if (path / name).is_dir():
            shutil.copytree(path / name, folder / name, copy_function=os.link, dirs_exist_ok=True)
    # Another remote may have the same events in other pushes.
    taken = next((p.number for p in parcels if p.manifest.digest == record.manifest), 0)
    if taken:
        shutil.copy(path / "ledger.jsonl", folder)
        os.truncate(folder / "ledger.jsonl", record.ledger_bytes)
        if size := texts_size(parcels[:taken]):
            os.truncate(shutil.copy(path / _TEXTS, folder), size)
    return taken


def _require_pinned(signers: list[str], pins: Collection[str]) -> None:
    if pins and (others := [signer for signer in signers if signer not in pins]):
        raise Refusal(f"It is signed by {others[0]}, which --pubkey does not name.")


def _require_extension(staged: Project, path: Path, before: list[str], signers: list[str]) -> int:
    """Refuses unless the history continues the earlier pull. Returns that one's last seq."""
    if signers != before:
        raise Refusal(f"It is now signed by another key, {signers[-1]}.", _start_over(path))
    with Project(path) as earlier:
        tip = earlier.ledger.last()
    if tip is None:
        raise Refusal("The earlier pull is damaged.", _start_over(path))
    same = staged.ledger.last(through=tip.seq)
    if same is None or same.hash != tip.hash:
        how = "ends before" if same and same.seq < tip.seq else "has rewritten"
        raise Refusal(f"It {how} event {tip.seq}, which was pulled earlier.", _start_over(path))
    return tip.seq


def _start_over(path: Path) -> str:
    return f"If its owner confirms that, run `korg projects remove {path.name}` and pull again."


def _move_into(path: Path, folder: Path) -> None:
    """Moves in objects and texts, the ledger, then the head, so that it is valid at each moment."""
    files = [file for name in _FOLDERS for file in (folder / name).rglob("*") if file.is_file()]
    with Lock(path).held():
        changed = set()
        Project(path).upgrade()
        # An index comes before its pack, and the pieces in that before their outlines.
        for file in sorted(files, key=lambda file: (file.parent.name == "outlines", file)):
            if not (target := path / file.relative_to(folder)).exists():
                make_folder(target.parent)
                changed.add(file.rename(target).parent)
        sync_paths(changed)
        for name in (_TEXTS, "ledger.jsonl", "head.json", PULL_RECORD):
            os.replace(folder / name, path / name)
            sync_folder(path)
