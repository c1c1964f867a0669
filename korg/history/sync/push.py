"""Works out what a push sends and what it withholds, and adds that to the project's remote ref."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from pathlib import Path

from korg.errors import KorgError, Refusal
from korg.history.project import Project
from korg.history.proof import verify_project
from korg.history.read import forgotten
from korg.history.sync.parcels import (
    FORMAT,
    LARGEST_OBJECT,
    STREAMS,
    Manifest,
    PushParcel,
    Stream,
    texts_size,
    write_parcel,
)
from korg.history.sync.privacy import Privacy
from korg.history.sync.remote import PREFIX, Remote
from korg.history.sync.trees import Needs, needs_of
from korg.ledger.canonical import canonical
from korg.ledger.events import Event
from korg.ledger.head import Head
from korg.ledger.keys import SigningKey, key_path
from korg.ledger.ledger import Ledger
from korg.ledger.reading import read_lines
from korg.ledger.texts import name_of, opened, place_of
from korg.text import one_line, some
from korg.workspace.content import Content
from korg.workspace.objects import Store, write_pack

_AFRESH = "`korg projects detach` keeps this history here and starts one that can be pushed."


@dataclass
class Outgoing:
    events: int = 0
    snapshots: int = 0
    # In the order in which they pack best.
    objects: list[str] = field(default_factory=list)
    blobs: list[str] = field(default_factory=list)
    texts: set[str] = field(default_factory=set)
    paths: list[str] = field(default_factory=list)
    # Of all that, before compression.
    size: int = 0
    # The ignored files, and those that match `[snapshot] include`.
    private: list[str] = field(default_factory=list)
    # Each file version that stays with its path, and each such blob or text with its event.
    withheld_files: dict[str, str] = field(default_factory=dict)
    withheld_blobs: dict[str, int] = field(default_factory=dict)
    # The file versions and blobs that an earlier push sent, and that were forgotten since.
    forgotten_but_sent: int = 0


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
    # How much of the file of texts the remote has.
    texts_sent: int = 0
    # The objects that the remote has. Among them are pieces of large files.
    sent: frozenset[str] = frozenset()


def plan_push(project: Project, remote: Remote) -> Push:
    """Works out what a push would send. Nothing leaves the machine but the ledger's id."""
    ledger = project.ledger
    with ledger.lock.held():
        ledger.prepare()
        head = ledger.extent()[1]
    assert isinstance(head, Head)
    if not (verdict := verify_project(project)).valid:
        hint = verdict.hint or "Run `korg verify`."
        raise Refusal(f"The ledger is not valid: {verdict.errors[0]}.", hint)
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
    if not ref:
        ref = PREFIX + ledger.id + f"_{head.entry_hash[:12]}" * bool(commits)
        return Push(ref, head, diverged=bool(commits), sending=_outgoing(project, 0, head.seq, {}))
    last = histories[ref][-1].manifest
    settled = {name: sent for parcel in histories[ref] for name, sent in parcel.contents()}
    sending = _outgoing(project, last.head.seq, head.seq, settled)
    there = frozenset(name for name, was_sent in settled.items() if was_sent)
    sent = texts_size(histories[ref])
    return Push(
        ref, head, last.head.seq, commits[ref], last.digest, False, sending, sent, sent=there
    )


def send(project: Project, remote: Remote, push: Push) -> int:
    """Pushes, and returns the bytes of the files added. The remote takes all of them or none."""
    sending, key = push.sending, SigningKey.load(key_path(project.home))
    assert sending
    streams: dict[Stream, Path] = {stream: remote.scratch / stream for stream in STREAMS}
    with streams["ledger"].open("wb") as file, project.ledger.path.open("rb") as ledger:
        for _, line in islice(read_lines(ledger), push.after, push.head.seq):
            file.write(line.rstrip(b"\r\n") + b"\n")
    with streams["texts"].open("wb") as file:
        file.writelines(_texts(project.ledger, push, sending.texts))
    with streams["blobs"].open("wb") as file:
        for name in sending.blobs:
            data = project.ledger.blobs.get(name)
            file.writelines([b"%d\n" % len(data), data])
    with streams["pack"].open("w+b") as pack:
        packed, outlines = write_pack(project.store, sending.objects, pack, push.sent)
    with streams["outlines"].open("w") as text:
        text.writelines(f"{oid} {outline.hex()}\n" for oid, outline in outlines.items())
    with streams["contents"].open("w") as text:
        sent = (*packed, *outlines, *sending.blobs, *sorted(sending.texts))
        text.writelines(f"sent {name}\n" for name in sent)
        withheld = (*sending.withheld_files, *sending.withheld_blobs)
        text.writelines(f"withheld {name}\n" for name in withheld)
    name = project.name.rpartition("-")[0]
    manifest = Manifest(FORMAT, name, push.previous, push.head, {}, key.public)
    remote.push(push.ref, write_parcel(remote.store, push.parent, manifest, streams, key))
    return sum(path.stat().st_size for path in streams.values())


def _texts(ledger: Ledger, push: Push, leaving: Container[str]) -> Iterator[bytes]:
    """The next part of the file of texts, with spaces in place of all that does not leave."""
    end = push.texts_sent
    for event in ledger.find(after=push.after, through=push.head.seq):
        if stored := ledger.texts.stored_for(event.envelope):
            if (offset := place_of(event.envelope)[0]) < end:
                raise Refusal("Texts of earlier events were lost.", "Run `korg verify --deep`.")
            yield b"\n" * (offset - end)
            lines = stored.split(b"\n")
            yield b"\n".join(x if name_of(x) in leaving else b" " * len(x) for x in lines)
            end = offset + len(stored)


def is_part_of(project: Project, manifest: Manifest) -> bool:
    """Whether that push ends at an event of this ledger, and is by that event's signer."""
    event = project.ledger.last(through=manifest.head.seq)
    return bool(event and (event.hash, event.signer) == (manifest.head.entry_hash, manifest.signer))


def _holds(parcels: list[PushParcel], head: Head) -> bool:
    """Whether the remote has the event `head`. It may be ahead, if this store is from a backup."""
    last = parcels[-1].manifest
    if last.head.seq < head.seq or not head.signed_by(last.signer):
        return False
    if last.head.seq == head.seq:
        return last.head == head
    parcel = next(each for each in parcels if each.manifest.head.seq >= head.seq)
    return f'"entry_hash":"{head.entry_hash}"'.encode() in b"".join(parcel.read("ledger"))


def _outgoing(project: Project, after: int, through: int, settled: dict[str, bool]) -> Outgoing:
    """Sorts out what may leave. `settled` has each id sent (true) or withheld before, for good."""
    ledger, privacy = project.ledger, Privacy(project)
    found = Outgoing(events=through - after)
    found.private = sorted(privacy.ignored.paths.union(*privacy.versions.values()))
    found.size = _check_events(privacy, ledger.find(after=after, through=through))
    needs = needs_of(project, _sort_texts(project, privacy, after, through, found))
    found.snapshots = len(needs.snapshots)
    erased = set().union(*forgotten(ledger))
    found.forgotten_but_sent = sum(settled.get(each, False) for each in erased)
    for needed in (needs.trees, needs.files, needs.blobs):
        for name in needed.keys() & settled.keys():
            del needed[name]
    _add_objects(project.store, privacy, needs, erased, found)
    for name, seq in needs.blobs.items():
        gone = name in erased or name in found.withheld_blobs
        data = None if gone else ledger.blobs.get(name)
        if data is None or privacy.found_in(Content.of(data)):
            found.withheld_blobs[name] = seq
        else:
            found.blobs.append(name)
            found.size += len(data)
    return found


def _sort_texts(
    project: Project, privacy: Privacy, after: int, through: int, found: Outgoing
) -> Iterator[Event]:
    """Withholds each private text, and yields the events as the remote will read them."""
    ledger, private = project.ledger, privacy.ignored
    for event in ledger.find(after=after, through=through):
        line, texts = event.envelope, private.public_texts(event)
        if privacy.quoted_by(event):
            texts = {n: x for n, x in texts.items() if not privacy.quoted_by(opened(line, {n: x}))}
            # It may lie across several values.
            texts = {} if privacy.quoted_by(opened(line, texts)) else texts
        if withheld := ledger.texts.of(line).keys() - texts.keys():
            found.withheld_blobs |= dict.fromkeys(withheld, event.seq)
            event = opened(line, texts)
        found.texts.update(texts)
        found.size += sum(map(len, texts.values()))
        yield event


def _check_events(privacy: Privacy, events: Iterable[Event]) -> int:
    """Refuses lines with private text, as the chain needs them whole. Returns their size."""
    size = 0
    quoting: dict[int, str] = {}
    unknown: dict[int, str] = {}
    for event in events:
        size += len(canonical(event.envelope)) + 1
        if path := privacy.quoted_by(Event(event.envelope)):
            quoting[event.seq] = path
        elif path := privacy.lost_file_named_by(event):
            unknown[event.seq] = path
    if quoting:
        raise Refusal(
            f"Text of {_paths(quoting)} is in {_events(quoting)}. An event cannot be left out "
            "without breaking the chain, so nothing was pushed.",
            f"`korg show {min(quoting)}` shows the first. {_AFRESH}",
        )
    if unknown:
        raise Refusal(
            f"{_paths(unknown)} is named in {_events(unknown)}, and was dropped or forgotten "
            "since. korg cannot tell whether its text is there too, so nothing was pushed.",
            _AFRESH,
        )
    return size


def _add_objects(
    store: Store, privacy: Privacy, needs: Needs, erased: Container[str], found: Outgoing
) -> None:
    paths = set()
    for oid, path in sorted((needs.trees | needs.files).items(), key=itemgetter(1)):
        is_file = oid in needs.files and oid not in needs.bookkeeping
        if is_file and (oid in erased or oid in privacy.versions or oid in privacy.ignored.copies):
            found.withheld_files[oid] = path
            continue
        content = store.content(oid, "blob" if oid in needs.files else "tree")
        if content.size > LARGEST_OBJECT:
            raise Refusal(
                f"{one_line(path)} is larger than {LARGEST_OBJECT >> 20:,} MiB, the limit.",
                "Erase that version with `korg forget`, and push again.",
            )
        if (source := privacy.found_in(content, names=not is_file)) and not is_file:
            raise Refusal(
                f"Text of {one_line(source)} is in the name of a file or branch, which a snapshot "
                "cannot do without, so nothing was pushed.",
                _AFRESH,
            )
        if source:
            found.withheld_files[oid] = path
        else:
            found.objects.append(oid)
            found.size += content.size
            paths.update([path] * is_file)
    found.paths = sorted(paths)


def _paths(by_seq: dict[int, str]) -> str:
    return some(sorted(set(by_seq.values())))


def _events(by_seq: dict[int, str]) -> str:
    return f"event{'s' * (len(by_seq) > 1)} {some([str(seq) for seq in by_seq])}"
