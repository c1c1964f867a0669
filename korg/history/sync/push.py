"""Adding a project's new events, blobs and snapshots to its ref on a remote."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from korg.errors import KorgError, Refusal
from korg.history.project.projects import Project
from korg.history.proof.verification import verify_project
from korg.history.sync.outgoing import Outgoing, outgoing
from korg.history.sync.parcels import FORMAT, STREAMS, Manifest, Parcel, Stream, write_parcel
from korg.history.sync.remote import PREFIX, Remote
from korg.ledger.head import Head
from korg.ledger.keys import SigningKey, key_path
from korg.ledger.reading import read_lines
from korg.workspace.objects.packing import write_pack


@dataclass(frozen=True)
class Push:
    ref: str
    head: Head
    # The last event that the remote has, and the commit and manifest that brought it.
    after: int = 0
    parent: str | None = None
    previous: str | None = None
    # The remote has another future of this ledger, beside which this one goes.
    diverged: bool = False
    # None if the remote has it all.
    sending: Outgoing | None = None


def plan_push(project: Project, remote: Remote) -> Push:
    """Nothing leaves the machine but the ledger's id."""
    ledger = project.ledger
    with ledger.lock.held():
        ledger.prepare()
        head = ledger.extent()[1]
    assert isinstance(head, Head)
    commits = remote.fetch(remote.refs(ledger.id))
    histories = {}
    for ref, commit in commits.items():
        # One that is damaged is not built on.
        with suppress(KorgError):
            histories[ref] = remote.parcels(commit)
    ours = [ref for ref, parcels in histories.items() if is_part_of(project, parcels[-1].manifest)]
    ref = max(ours, key=lambda each: histories[each][-1].manifest.head.seq, default="")
    for other, parcels in histories.items():
        if _holds(parcels, head):
            return Push(other, head, head.seq)
    if not (verdict := verify_project(project)).valid:
        raise Refusal(f"The ledger is not valid: {verdict.errors[0]}.", "Run `korg verify`.")
    if not ref:
        ref = PREFIX + ledger.id + f"_{head.entry_hash[:12]}" * bool(commits)
        return Push(ref, head, diverged=bool(commits), sending=outgoing(project, 0, head.seq, {}))
    last = histories[ref][-1].manifest
    settled = {name: sent for parcel in histories[ref] for name, sent in parcel.contents()}
    sending = outgoing(project, last.head.seq, head.seq, settled)
    return Push(ref, head, last.head.seq, commits[ref], last.digest, sending=sending)


def send(project: Project, remote: Remote, push: Push) -> int:
    """Returns the bytes of the files added. The remote takes all of them or none."""
    sending, key = push.sending, SigningKey.load(key_path(project.home))
    assert sending
    streams: dict[Stream, Path] = {stream: remote.scratch / stream for stream in STREAMS}
    with streams["ledger"].open("wb") as file:
        file.writelines(_lines(project, push.after, push.head.seq))
    with streams["blobs"].open("wb") as file:
        for name in sending.blobs:
            data = project.ledger.blobs.get(name)
            file.writelines([b"%d\n" % len(data), data])
    with streams["pack"].open("w+b") as pack:
        write_pack(project.store, sending.objects, pack)
    with streams["contents"].open("w") as text:
        text.writelines(f"sent {name}\n" for name in (*sending.objects, *sending.blobs))
        kept = (*sending.withheld_files, *sending.withheld_blobs)
        text.writelines(f"withheld {name}\n" for name in kept)
    name = project.name.rpartition("-")[0]
    manifest = Manifest(FORMAT, name, push.previous, push.head, {}, key.public)
    remote.push(push.ref, write_parcel(remote.store, push.parent, manifest, streams, key))
    return sum(path.stat().st_size for path in streams.values())


def is_part_of(project: Project, manifest: Manifest) -> bool:
    """Whether that push ends at an event of this ledger, and is by that event's signer."""
    event = project.ledger.last(through=manifest.head.seq)
    return bool(event and (event.hash, event.signer) == (manifest.head.entry_hash, manifest.signer))


def _holds(parcels: list[Parcel], head: Head) -> bool:
    """Also if the remote is ahead, as when this store came back from a backup."""
    last = parcels[-1].manifest
    if last.head.seq < head.seq or not head.signed_by(last.signer):
        return False
    if last.head.seq == head.seq:
        return last.head == head
    parcel = next(each for each in parcels if each.manifest.head.seq >= head.seq)
    return f'"entry_hash":"{head.entry_hash}"'.encode() in b"".join(parcel.read("ledger"))


def _lines(project: Project, after: int, through: int) -> Iterator[bytes]:
    with project.ledger.path.open("rb") as file:
        for _, line in islice(read_lines(file), after, through):
            yield line.rstrip(b"\r\n") + b"\n"
