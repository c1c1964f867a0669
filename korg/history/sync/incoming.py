"""Unpacks pushes into a store that nothing reads yet, and checks all of it there."""

import hashlib
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryFile

from korg.durable import sync_file
from korg.errors import Refusal
from korg.history.project import Project
from korg.history.proof import BareGit
from korg.history.read import forgotten
from korg.history.sync.parcels import LARGEST_OBJECT, Manifest, PushParcel
from korg.history.sync.trees import needs_of
from korg.ledger.blobs import Blobs
from korg.ledger.texts import Texts
from korg.ledger.verify import Options, verify_ledger
from korg.text import one_line
from korg.workspace.objects import Store, is_withheld, mark_erased, mark_withheld, write_outlines

_SPARE_BYTES = 64 << 20
_BLOBS_AT_ONCE = 16 << 20
_ID = re.compile("[0-9a-f]{40}")
_HASH = re.compile("[0-9a-f]{64}")


def unpack(parcels: Collection[PushParcel], folder: Path, timeout: float) -> set[str]:
    """Adds the pushes to the store in `folder`. Returns the ids that they withhold."""
    if 2 * sum(parcel.size for parcel in parcels) + _SPARE_BYTES > shutil.disk_usage(folder).free:
        raise Refusal("It is larger than the free space on this disk.")
    withheld: set[str] = set()
    for parcel in parcels:
        with (folder / "ledger.jsonl").open("ab") as ledger:
            ledger.writelines(parcel.read("ledger"))
        with Texts(folder / "ledger.jsonl").path.open("ab") as texts:
            texts.writelines(parcel.read("texts"))
            texts.flush()
            sync_file(texts.fileno())
        _unpack_blobs(parcel, folder)
        with TemporaryFile(dir=folder) as pack:
            pack.writelines(parcel.read("pack"))
            if pack.tell():
                pack.seek(0)
                BareGit(folder / "snapshots.git", timeout).run("index-pack", "--stdin", stdin=pack)
        _unpack_outlines(parcel, Store(folder / "snapshots.git"), timeout)
        withheld.update(name for name, sent in parcel.contents() if not sent)
    return withheld


def check_ledger(staged: Project, last: Manifest) -> list[str]:
    """Refuses a ledger that is not valid and wholly signed. Returns its signers, in turn."""
    path = staged.ledger.path
    verdict = verify_ledger(path, path.stat().st_size, last.head, Options())
    if not verdict.valid:
        raise Refusal(f"Its ledger is not valid: {verdict.errors[0]}.")
    signed = sum((each.seq_last or 0) - (each.seq_first or 0) + 1 for each in verdict.signers)
    if not signed == verdict.event_count == last.head.seq:
        raise Refusal("Its ledger has events that no signature, or no head, vouches for.")
    if verdict.signers[-1].pubkey != last.signer:
        raise Refusal("Its last push is not signed by the key that signed its last event.")
    if damage := staged.ledger.damage():
        raise Refusal(f"Its ledger is damaged: {damage}.")
    return [each.pubkey for each in verdict.signers]


def check_store(staged: Project, after: int, withheld: set[str], timeout: float) -> None:
    """Refuses unless the events past `after` have all that they name, but what was withheld."""
    ledger, store = staged.ledger, staged.store
    files = _files(store.path, timeout) | store.reader().cut_ids()
    needs = needs_of(staged, ledger.find(after=after))
    if not (all(map(_ID.fullmatch, needs.private)) and all(map(_HASH.fullmatch, needs.blobs))):
        raise Refusal("An event names a snapshot or blob by something that is no id.")
    absent = needs.files.keys() - files
    for oid in sorted(absent - withheld):
        if not is_withheld(store.path, oid):
            raise Refusal(f"It lacks a version of {one_line(needs.files[oid], 200)} ({oid}).")
    blobs = {name for name in needs.blobs if not ledger.blobs.path(name).exists()}
    for name in sorted(blobs - withheld):
        if not ledger.blobs.is_withheld(name):
            raise Refusal(f"It lacks a blob or text of event {needs.blobs[name]} ({name}).")
    erased_files, erased_blobs = forgotten(ledger)
    mark_withheld(store.path, absent | needs.private)
    mark_erased(store.path, absent & erased_files)
    for name in blobs:
        ledger.blobs.mark_withheld(name)
        if name in erased_blobs:
            ledger.blobs.erase(name)


def _files(store: Path, timeout: float) -> set[str]:
    """The store's file versions. No object is read before its size is known to be bearable."""
    flags = "--batch-all-objects", "--unordered", "--batch-check"
    rows = list(map(str.split, BareGit(store, timeout).run("cat-file", *flags).splitlines()))
    if any(int(size) > LARGEST_OBJECT for _, _, size in rows):
        raise _too_large()
    return {oid for oid, kind, _ in rows if kind == "blob"}


def _unpack_outlines(parcel: PushParcel, store: Store, timeout: float) -> None:
    """An outline comes with an id, so the file that it describes is read back."""
    if outlines := dict(parcel.outlines()):
        _files(store.path, timeout)
        write_outlines(store, outlines)
    for oid in outlines:
        if store.content(oid).size > LARGEST_OBJECT:
            raise _too_large()
        store.check(oid)


def _too_large() -> Refusal:
    return Refusal(f"It holds an object of more than {LARGEST_OBJECT >> 20:,} MiB, the limit.")


def _unpack_blobs(parcel: PushParcel, folder: Path) -> None:
    """Stores each blob under the hash of its own bytes, so that no name comes from the remote."""
    blobs, held, size = Blobs(folder / "blobs"), {}, 0
    with TemporaryFile(dir=folder) as file:
        file.writelines(parcel.read("blobs"))
        file.seek(0)
        while line := file.readline(20):
            if not line.strip().isdigit() or int(line) > LARGEST_OBJECT:
                raise Refusal(f"The blobs of push {parcel.number} cannot be read.")
            data = file.read(int(line))
            held[hashlib.sha256(data).hexdigest()] = data
            if (size := size + len(data)) > _BLOBS_AT_ONCE:
                blobs.put_all(held)
                held, size = {}, 0
    blobs.put_all(held)
