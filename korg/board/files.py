"""The files at any moment, who wrote their lines, and diffs. A private file is only named."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from korg.board.shapes.ledger import Blame, BlameLine, Diff, FilePatch, Files, FileText, PathStatus
from korg.errors import KorgError
from korg.history.authorship import NOBODY, BlamedLine, blame
from korg.history.project import Project
from korg.history.read import (
    Entry,
    changes_between,
    changes_by,
    require_snapshot,
    short_agent,
    state_after,
)
from korg.history.record import project_folder
from korg.history.restore import snapshot_settings
from korg.history.sessions import PromptFile
from korg.text import one_line, printable
from korg.workspace.content import is_binary
from korg.workspace.objects import BadObject, Tree
from korg.workspace.trees import Change, Patch, patch

PATHS_SHOWN = 2000
PATCHES_SHOWN = 100
PATCH_CHARACTERS = 60_000
DIFF_CHARACTERS = 400_000
FILE_BYTES = 200_000
LINES_HIGHLIGHTED = 600
LINES_BLAMED = 2000
LINE_CHARACTERS = 500
PROMPT_CHARACTERS = 300


@contextmanager
def _explaining(project: Project, *seqs: int) -> Iterator[None]:
    """Say why an object is missing, if it was dropped or forgotten at one of `seqs`.

    Asked only then, so that one forgotten file does not hide the rest of its snapshot.
    """
    try:
        yield
    except BadObject:
        for seq in seqs:
            require_snapshot(project, seq, state_after(project, seq))
        raise


def patches_by(project: Project, entry: Entry) -> tuple[list[FilePatch], int]:
    """A step's patches. A private file that it changed is named, without its contents."""
    with _explaining(project, entry.seq, entry.seq - 1):
        public = changes_by(project, entry.event)
        patches, more = _patches_of(project, _as_files(public))
    shown = {change.path for change in public}
    private = [
        _private(each.path, each.status) for each in entry.all_changes if each.path not in shown
    ]
    return [*private[:PATCHES_SHOWN], *patches], more + len(private[PATCHES_SHOWN:])


def prompt_patches(project: Project, files: Sequence[PromptFile]) -> tuple[list[FilePatch], int]:
    """The private files come first, so that a large diff cannot crowd out a deleted `.env`."""
    return _patches_of(project, sorted(files, key=lambda file: not file.private))


def _as_files(changes: Sequence[Change]) -> list[PromptFile]:
    return [PromptFile(change.path, change.status, changes=[change]) for change in changes]


def _private(path: str, status: str) -> FilePatch:
    return FilePatch(one_line(path), one_line(status), 0, 0, False, "", private=True)


def changes_since(project: Project, a: int, b: int | None) -> list[Change]:
    """What changed from just after event `a` to just after `b`, or to the folder now."""
    before = state_after(project, a)
    if b is None:
        with project.lock.held():
            after = project_folder(project, snapshot_settings(project)[0]).snapshot()
    else:
        after = state_after(project, b)
    return changes_between(project, before, after)


def diff(project: Project, a: int, b: int | None) -> Diff:
    with _explaining(project, a, b or a):
        return Diff(a, b, *_patches_of(project, _as_files(changes_since(project, a, b))))


def _patches_of(project: Project, files: Sequence[PromptFile]) -> tuple[list[FilePatch], int]:
    """As many as fit, and the number of those that do not."""
    patches: list[FilePatch] = []
    room, to_highlight = DIFF_CHARACTERS, LINES_HIGHLIGHTED
    for file in files[:PATCHES_SHOWN]:
        patches.append(_patch(project, file, to_highlight))
        to_highlight -= len(patches[-1].highlighted)
        room -= len(patches[-1].text)
        if room <= 0:
            break
    return patches, len(files) - len(patches)


def files(project: Project, seq: int) -> Files:
    ledger = project.ledger
    event = ledger.event(seq)
    # A writer may record calls long before any snapshot. Event 1 stands for a snapshot at 2.
    if not ledger.last(snapshot_of=event.branch or ledger.id, through=max(seq, 2)):
        return Files(seq, [])
    statuses: dict[str, str] = {}
    # The snapshot before a checkpoint may be dropped, while its own is whole.
    with suppress(BadObject):
        statuses = {c.path: c.status for c in changes_by(project, event)}
    with _explaining(project, seq):
        held = project.store.paths(state_after(project, seq).tree)
    paths = [*statuses, *(path for path in held if path not in statuses)]
    shown = [PathStatus(one_line(p), statuses.get(p, "")) for p in sorted(paths[:PATHS_SHOWN])]
    return Files(seq, shown, len(paths) - len(shown), event.speculative)


def file(project: Project, seq: int, path: str) -> FileText:
    """`path` is as `files` shows it."""
    with _explaining(project, seq):
        tree = state_after(project, seq).tree
        entry = Tree(project.store, tree).file(_stored_path(project, seq, path))
        if entry is None:
            raise KorgError(f"There is no file {one_line(path, 200)} at event {seq}.")
        size = project.store.content(entry.oid).size
        data = project.store.head(entry.oid, FILE_BYTES)
    if is_binary(data):
        return FileText(seq, one_line(path), "", size, binary=True)
    text = printable(data.decode(errors="replace").replace("\r\n", "\n"))
    return FileText(seq, one_line(path), text, size, truncated=size > FILE_BYTES)


def _stored_path(project: Project, seq: int, shown: str) -> str:
    """The path that `files` shows as `shown`, with its control codes spelled out."""
    if "\\" not in shown:
        return shown
    paths = project.store.paths(state_after(project, seq).tree)
    return shown if shown in paths else next((p for p in paths if one_line(p) == shown), shown)


def _patch(project: Project, file: PromptFile, to_highlight: int) -> FilePatch:
    # Pygments is slow to import, and most events change no file.
    from korg.board.highlighting import highlighted

    if file.private:
        return _private(file.path, file.status)
    parts = [patch(project.store, change) for change in file.changes]
    hunks = "".join(map(_hunks, file.changes, parts))
    text = printable(hunks[:PATCH_CHARACTERS])
    lines = text.removesuffix("\n").split("\n") if text else []
    return FilePatch(
        one_line(file.path),
        file.status,
        sum(part.added for part in parts),
        sum(part.removed for part in parts),
        any(part.binary for part in parts),
        text,
        len(hunks) > PATCH_CHARACTERS,
        highlighted(file.path, lines[:to_highlight]),
    )


def _hunks(change: Change, found: Patch) -> str:
    _, marker, rest = found.text.partition("\n@@")
    if not marker and change.status == "modified" and change.before_mode != change.after_mode:
        return f"mode {change.before_mode} → {change.after_mode}\n"
    return marker[1:] + rest


def blame_of(project: Project, seq: int, path: str) -> Blame:
    with _explaining(project, seq):
        lines = blame(project, _stored_path(project, seq, path), seq)
    shown = [_blame_line(line) for line in lines[:LINES_BLAMED]]
    return Blame(seq, one_line(path), shown, len(lines) - len(shown))


def _blame_line(line: BlamedLine) -> BlameLine:
    text = printable(line.text[:LINE_CHARACTERS]) + "…" * (len(line.text) > LINE_CHARACTERS)
    by_agent = line.origin == "step"
    who = short_agent(line.agent or "korg") if by_agent else (line.commit or "")[:7] or line.origin
    cause = one_line(line.prompt or line.action or "", PROMPT_CHARACTERS)
    why = cause if by_agent else f"{NOBODY[line.origin].capitalize()}."
    if line.ledger:
        # Its seq would lead to an unrelated event of this ledger.
        why = f"Event {line.seq} in the history of a fork or of its parent. {why}"
    return BlameLine(line.line, text, None if line.ledger else line.seq, who, by_agent, why)
