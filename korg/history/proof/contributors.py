"""Finds the sessions that contributed to a git diff, and builds the certificate's `change`."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path

from korg.errors import Refusal
from korg.history.authorship import FileEdit, State, contributors
from korg.history.events import AgentToolCall, AnyEvent, LedgerRewind, StepStarted
from korg.history.project import Project
from korg.history.proof.minting import applied_from
from korg.history.read import changes_of
from korg.ledger.canonical import Json
from korg.ledger.certificates import CHANGE_VERSION, attested_paths, in_repository, label
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.ledger.values import encode
from korg.text import one_line, some
from korg.workspace.git import SUBMODULE, CommitRange, read_commit_range
from korg.workspace.objects import LINK
from korg.workspace.trees import Change


@dataclass(frozen=True)
class CertifiedDiff:
    sessions: list[str]
    span: CommitRange
    # The project's place in the repository.
    folder: str
    files: list[Change]

    def change(self, attestation: Json) -> Json:
        attested = attested_paths(attestation, self.folder)
        files = []
        for file in self.files:
            sides = {"before": file.before, "before_mode": file.before_mode}
            sides |= {"after": file.after, "after_mode": file.after_mode}
            by = label(sides, attested.get(file.path))
            files.append({"path": encode(file.path), **sides, "by": by})
        return {
            "version": CHANGE_VERSION,
            "base": self.span.base,
            "head": self.span.head,
            "folder": encode(self.folder),
            "files": files,
        }


def certified_diff(project: Project, span: str, leave_out: Path | None) -> CertifiedDiff:
    """Reads the diff and finds its sessions. `leave_out` is where the certificate will be."""
    commits = read_commit_range(project.root, span)
    own_path = leave_out and commits.path_of(leave_out)
    files = [file for file in commits.changes() if file.path != own_path]
    _check_certifiable(files, one_line(span, 80))
    folder = commits.folder_of(project.root)
    edits = _edits(project.ledger, folder, {file.path for file in files})
    files = _as_recorded(files, edits, commits)
    sessions: set[str] = set()
    for file in files:
        own = _after_base(file, edits[file.path], commits)
        sessions |= contributors(own, *_states(file))
    if not sessions:
        raise Refusal(
            f"No recorded session contributed to {one_line(span, 80)}.",
            "`korg log FILE` shows what korg recorded of a file.",
        )
    return CertifiedDiff(sorted(sessions), commits, folder, files)


def _check_certifiable(files: list[Change], span: str) -> None:
    if not files:
        raise Refusal(
            f"{span} changes no file.", "Commit the work first: --against compares commits."
        )
    if pointers := [f.path for f in files if SUBMODULE in (f.before_mode, f.after_mode)]:
        raise Refusal(
            f"A submodule's pointer cannot be certified: {some(pointers)}.",
            "korg records files, not commits. Move the pointer in a pull request of its own.",
        )


def _edits(ledger: Ledger, folder: str, paths: Container[str]) -> dict[str, list[FileEdit]]:
    edits = defaultdict(list)
    for event in ledger.find(snapshot_of=ledger.folder_id):
        changes = [c for c in changes_of(ledger, event) if in_repository(folder, c.path) in paths]
        sessions = _sessions_behind(ledger, event) if changes else frozenset()
        redone = _redone_states(ledger, event)
        for change in changes:
            edit = FileEdit(*_states(change), sessions, redone.get(change.path))
            edits[in_repository(folder, change.path)].append(edit)
    return edits


def _redone_states(ledger: Ledger, event: Event) -> dict[str, State]:
    """For the redo of a rewind, each file as that rewind found it."""
    seq = event.type == LedgerRewind.TYPE and LedgerRewind.of(event, ledger).redoes
    rewound = changes_of(ledger, ledger.event(seq)) if seq else []
    return {change.path: (change.before, change.before_mode) for change in rewound}


def _sessions_behind(ledger: Ledger, event: Event) -> frozenset[str]:
    """The sessions of the step, of those that ran beside it, and of a run that it applied."""
    seqs = filter(None, (event.started, *(AnyEvent.of(event, ledger).shared_with or ())))
    steps = {start.session for start in map(ledger.event, seqs) if start.type == StepStarted.TYPE}
    if run := applied_from(ledger, event):
        steps.add(run)
    return frozenset(steps | {event.session} if event.type == AgentToolCall.TYPE else steps)


def _as_recorded(
    files: list[Change], edits: dict[str, list[FileEdit]], span: CommitRange
) -> list[Change]:
    """`files`, with the id of its CRLF form for each side that korg saw only in that form."""
    seen = {file.path: _ids(edits[file.path]) for file in files if edits[file.path]}
    unseen = {
        (file.path, oid)
        for file in files
        for oid, mode in _states(file)
        if file.path in seen and oid and oid not in seen[file.path] and mode != LINK
    }
    crlf = span.crlf_ids(oid for _, oid in unseen)
    recorded: dict[tuple[str, str | None], str] = {
        (path, oid): crlf[oid] for path, oid in unseen if oid in crlf and crlf[oid] in seen[path]
    }
    converted = []
    for file in files:
        before, after = (recorded.get((file.path, oid), oid) for oid in (file.before, file.after))
        # A commit may change nothing but the line ends, and must still be a change.
        converted.append(replace(file, before=before, after=after) if before != after else file)
    return converted


def _after_base(file: Change, edits: list[FileEdit], span: CommitRange) -> list[FileEdit]:
    """The edits since the base. If korg never saw that version, git's history tells which."""
    if not edits or file.before in _ids(edits):
        return edits
    earlier = span.earlier_ids(file.path)
    earlier |= set(span.crlf_ids(earlier).values())
    committed = [n for n, edit in enumerate(edits, 1) if edit.after[0] in earlier - {file.after}]
    return edits[max(committed, default=0) :]


def _ids(edits: list[FileEdit]) -> set[str | None]:
    return {oid for edit in edits for oid, _ in (edit.before, edit.after)}


def _states(change: Change) -> tuple[State, State]:
    return (change.before, change.before_mode), (change.after, change.after_mode)
