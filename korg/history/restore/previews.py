"""What a rewind or an undo would do, in plain words for every view to share."""

from collections.abc import Iterator
from typing import NamedTuple

from korg.history.read.authors import Author
from korg.history.read.describe import short_agent
from korg.history.restore.rewind import Preview
from korg.history.restore.undo import UndoPreview
from korg.text import one_line, some
from korg.workspace.git.refs import MovedRef
from korg.workspace.restore.plan import ROOT, RestorePlan

VERBS = {
    "added": "bring back",
    "modified": "revert",
    "deleted": "delete",
    "private": "restore",
    "adjusted": "adjust",
}


class Remark(NamedTuple):
    text: str
    # `alarm`, `warning`, `plain`, `private` or `aside`.
    tone: str = "plain"


class Listed(NamedTuple):
    # A key of `VERBS`.
    kind: str
    path: str
    flag: Remark | None


_SHARED = "! changed while another step ran"
_PRIVATE = Remark("private file", "private")
_ADJUSTED = Remark("mode or empty folder", "aside")
_ROOT = Remark('the project\'s folder, open only to you; a shell in it needs: cd "$PWD"', "aside")


def listed_paths(
    plan: RestorePlan, flags: dict[str, Remark], shown: int
) -> dict[str, list[Listed]]:
    """In groups, each under its noun, for a view that shows the first `shown` of each."""
    rows = [Listed(c.status, c.path, flags.get(c.path)) for c in plan.changes]
    # What nobody expects to lose comes first, so that the bound never hides it for the rest.
    if len(rows) > shown:
        rows.sort(key=lambda row: (not row.flag, bool(row.flag and row.flag.tone != "alarm")))
    private = [
        Listed("deleted" if plan.deletes(path) else "private", path, flags.get(path, _PRIVATE))
        for path in plan.private
    ]
    adjusted = [
        Listed("added", path, _ROOT) if path == ROOT else Listed("adjusted", path, _ADJUSTED)
        for path in plan.adjusted
    ]
    return {"path": rows, "private file": private, "other path": adjusted}


def plan_paths(plan: RestorePlan) -> list[str]:
    return sorted({*(change.path for change in plan.changes), *plan.private, *plan.adjusted})


def path_flags(preview: Preview) -> dict[str, Remark]:
    own = preview.target.named.session
    flags = {path: _flag(authors, own) for path, authors in preview.authors.items()}
    return {path: flag for path, flag in flags.items() if flag}


def undo_flags(preview: UndoPreview) -> dict[str, Remark]:
    flags = dict.fromkeys(preview.merged, Remark("later edits stay", "aside"))
    return flags | dict.fromkeys(preview.shared_paths, Remark(_SHARED, "alarm"))


def shared_remarks(preview: UndoPreview) -> Iterator[Remark]:
    if others := [str(seq) for seq in preview.shared_with]:
        steps = "Step" if len(others) == 1 else "Steps"
        text = (
            f"{steps} {some(others)} ran at the same time, and may have made some of the changes."
        )
        yield Remark(text, "warning")


def ignored_remarks(plan: RestorePlan) -> Iterator[Remark]:
    if plan.kept:
        yield Remark(f"Kept, as they are ignored or skipped: {some(plan.kept)}", "aside")
    if plan.vanished:
        gone = some(plan.vanished)
        yield Remark(f"Gone, and never stored (ignored or skipped): {gone}", "warning")


def ref_remarks(ref: MovedRef) -> Iterator[Remark]:
    if ref.command is None:
        yield Remark("The .git folder is gone, and korg cannot restore it.", "warning")
        return
    now = f"moved from {_short(ref.then)} to {_short(ref.now)}" if ref.now else "is gone"
    name = one_line(ref.name)
    yield Remark(f"git: {name} {now}. korg leaves git alone; to put it back:", "warning")
    yield Remark(f"  {one_line(ref.command)}")


def branch_remarks(preview: Preview) -> Iterator[Remark]:
    if preview.target.named.speculative:
        yield Remark(
            f"Event {preview.target.named.seq} lies on another branch, a worktree.\n"
            "This restores your own folder as it was at that moment.",
            "warning",
        )


def _flag(authors: list[Author], own_session: str) -> Remark | None:
    if any(author.agent is None for author in authors):
        return Remark("! edited by no agent (you?)", "alarm")
    if others := [author for author in authors if author.session != own_session]:
        last = others[-1]
        if last.restore == "undo":
            return Remark(f"changed by the undo at event {last.seq}")
        if last.restore:
            return Remark(f"restored by event {last.seq}")
        return Remark(f"! another session: {short_agent(str(last.agent))}, step {last.seq}")
    if any(author.shared for author in authors):
        return Remark(_SHARED)
    return None


def _short(name: str) -> str:
    is_commit = len(name) >= 40 and name.isalnum()
    return name[:7] if is_commit else one_line(name)
