"""What a push would send, and what it keeps back. Nothing here reaches the remote."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from operator import itemgetter

from korg.errors import Refusal
from korg.history.project.projects import Project
from korg.history.read.dropped import dropped_seqs
from korg.history.read.forgotten import forgotten
from korg.history.sync.parcels import LARGEST_OBJECT
from korg.history.sync.privacy import Privacy
from korg.history.sync.trees import Needs, needs_of
from korg.ledger.canonical import canonical
from korg.ledger.events import Event
from korg.text import one_line, some

_AFRESH = (
    "`korg projects detach` keeps this history here and starts one that can be pushed. If the "
    "text is harmless and its name is not a secret's, put its lines in .env.example instead."
)


@dataclass
class Outgoing:
    events: int = 0
    snapshots: int = 0
    # In the order in which they pack best.
    objects: list[str] = field(default_factory=list)
    blobs: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    # Of all that, before compression.
    size: int = 0
    # The files that match `[snapshot] include`.
    private: list[str] = field(default_factory=list)
    # Each file version that stays with its path, and each such blob with its first event.
    withheld_files: dict[str, str] = field(default_factory=dict)
    withheld_blobs: dict[str, int] = field(default_factory=dict)
    # The file versions and blobs that an earlier push sent, and that were forgotten since.
    forgotten_but_sent: int = 0


def outgoing(project: Project, after: int, through: int, settled: dict[str, bool]) -> Outgoing:
    """`settled` has each id that earlier pushes sent (true) or withheld. Both are final."""
    ledger, privacy = project.ledger, Privacy(project)
    found = Outgoing(events=through - after)
    found.private = sorted({path for paths in privacy.versions.values() for path in paths})
    found.size = _check_events(privacy, ledger.find(after=after, through=through))
    needs = needs_of(project.store, ledger.find(after=after, through=through), dropped_seqs(ledger))
    found.snapshots = len(needs.snapshots)
    erased = set().union(*forgotten(ledger))
    found.forgotten_but_sent = sum(settled.get(each, False) for each in erased)
    _add_objects(project, privacy, needs, settled, erased, found)
    for name, seq in needs.blobs.items():
        if name in settled:
            continue
        data = None if name in erased else ledger.blobs.get(name)
        if data is None or privacy.found_in(data):
            found.withheld_blobs[name] = seq
        else:
            found.blobs.append(name)
            found.size += len(data)
    return found


def _check_events(privacy: Privacy, events: Iterable[Event]) -> int:
    """Returns their size. An event cannot be left out or changed without breaking the chain."""
    size = 0
    quoting: dict[int, str] = {}
    unknown: dict[int, str] = {}
    for event in events:
        size += len(canonical(event.envelope)) + 1
        if path := privacy.found_in(canonical([event.body, event.metadata["tags"]])):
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
            "`korg projects detach` keeps this history here and starts one that can be pushed.",
        )
    return size


def _add_objects(
    project: Project,
    privacy: Privacy,
    needs: Needs,
    settled: Container[str],
    erased: Container[str],
    found: Outgoing,
) -> None:
    paths = set()
    for oid, path in sorted((needs.trees | needs.files).items(), key=itemgetter(1)):
        if oid in settled:
            continue
        is_file = oid in needs.files and oid not in needs.bookkeeping
        if is_file and (oid in erased or oid in privacy.versions):
            found.withheld_files[oid] = path
            continue
        data = project.store.read(oid, "blob" if oid in needs.files else "tree")
        if len(data) > LARGEST_OBJECT:
            raise Refusal(
                f"{one_line(path)} is larger than {LARGEST_OBJECT >> 20:,} MiB, the limit.",
                "Erase that version with `korg forget`, and push again.",
            )
        if (source := privacy.found_in(data)) and not is_file:
            raise Refusal(
                f"Text of {one_line(source)} is in the name of a file or branch, which a snapshot "
                "cannot do without, so nothing was pushed.",
                _AFRESH,
            )
        if source:
            found.withheld_files[oid] = path
        else:
            found.objects.append(oid)
            found.size += len(data)
            paths.update([path] * is_file)
    found.paths = sorted(paths)


def _paths(by_seq: dict[int, str]) -> str:
    return some(sorted(set(by_seq.values())))


def _events(by_seq: dict[int, str]) -> str:
    return f"event{'s' * (len(by_seq) > 1)} {some([str(seq) for seq in by_seq])}"
