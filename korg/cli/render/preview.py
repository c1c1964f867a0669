"""What a rewind or undo would do, or did. However many paths, it fits on a screen or two."""

from collections.abc import Iterator
from dataclasses import asdict

from rich.text import Text

from korg.history.read.describe import describe
from korg.history.read.entries import Entry
from korg.history.restore.previews import (
    VERBS,
    Remark,
    branch_remarks,
    ignored_remarks,
    listed_paths,
    path_flags,
    plan_paths,
    ref_remarks,
    shared_remarks,
    undo_flags,
)
from korg.history.restore.projections import Projections
from korg.history.restore.rewind import Preview
from korg.history.restore.undo import UndoPreview
from korg.ledger.canonical import Json
from korg.text import count, one_line, some
from korg.workspace.restore.restoring import RestorePlan

PATHS_SHOWN = 20
REFS_SHOWN = 5

_KINDS = {"added": "green", "deleted": "red", "adjusted": "dim"}
_TONES = {"alarm": "bold yellow", "warning": "yellow", "private": "magenta", "aside": "dim"}


def heading(words: str, named: Entry, width: int) -> Text:
    line = Text.assemble((words, "bold"), " ", (str(named.seq), "cyan"), f": {describe(named)}")
    line.truncate(width, overflow="ellipsis")
    return line


def preview_lines(preview: Preview) -> Iterator[Text]:
    yield from plan_lines(preview.plan, path_flags(preview))
    for ref in preview.moved_refs[:REFS_SHOWN]:
        yield from map(_styled, ref_remarks(ref))
    if (more := len(preview.moved_refs) - REFS_SHOWN) > 0:
        yield Text(f"… and {count(more, 'more git ref')}; --json lists them all.", "dim")
    yield from map(_styled, branch_remarks(preview))


def undo_lines(preview: UndoPreview) -> Iterator[Text]:
    yield from plan_lines(preview.plan, undo_flags(preview))
    yield from map(_styled, shared_remarks(preview))


def projections_text(then: Projections) -> str:
    parts = [f"mode {then.mode}"] if then.mode else []
    if run := then.run:
        parts.append(f"{run.session} {run.status} after {count(run.steps, 'step')}")
    if then.leases:
        parts.append(f"leases held then: {some([lease.name for lease in then.leases])}")
    return one_line("; ".join(parts))


def plan_lines(plan: RestorePlan, flags: dict[str, Remark]) -> Iterator[Text]:
    groups = listed_paths(plan, flags, PATHS_SHOWN)
    width = max(
        (len(row[1]) for group in groups.values() for row in group[:PATHS_SHOWN]), default=0
    )
    for noun, group in groups.items():
        for kind, path, flag in group[:PATHS_SHOWN]:
            verb, style = VERBS[kind], _KINDS.get(kind, "yellow")
            name = one_line(path).ljust(min(width, 32)) + "  " if flag else one_line(path)
            yield Text.assemble((f"  {verb:<11}", style), name, _styled(flag) if flag else "")
        if hidden := group[PATHS_SHOWN:]:
            flagged = sum(path in flags for _, path, _ in hidden)
            also = f", {flagged:,} of them changed by others" if flagged else ""
            yield Text(f"  … and {count(len(hidden), f'more {noun}')}{also}; see --json", "dim")
    yield from map(_styled, ignored_remarks(plan))


def plan_json(plan: RestorePlan) -> Json:
    return {
        "paths": plan_paths(plan),
        "changes": [asdict(change) for change in plan.changes],
        "private": plan.private,
        "adjusted": plan.adjusted,
        "kept": plan.kept,
        "vanished": plan.vanished,
    }


def preview_json(preview: Preview) -> Json:
    return plan_json(preview.plan) | {
        "authors": {path: [asdict(a) for a in found] for path, found in preview.authors.items()},
        "moved_refs": [asdict(ref) for ref in preview.moved_refs],
        "other_branch": preview.target.named.speculative,
    }


def _styled(remark: Remark) -> Text:
    return Text(remark.text, _TONES.get(remark.tone, ""))
