"""What a rewind would do, or did. However many paths there are, it fits on a screen or two."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from rich.text import Text

from korg.cli.render.words import some
from korg.history.authors import Author
from korg.history.describe import describe, short_agent
from korg.history.entries import Entry
from korg.history.rewind import Preview
from korg.ledger.canonical import Json
from korg.text import count, one_line
from korg.workspace.plan import ROOT
from korg.workspace.refs import MovedRef
from korg.workspace.restore import Plan

PATHS_SHOWN = 20
REFS_SHOWN = 5

_VERBS = {
    "added": ("bring back", "green"),
    "modified": ("revert", "yellow"),
    "deleted": ("delete", "red"),
    "private": ("restore", "yellow"),
    "adjusted": ("adjust", "dim"),
}
_PRIVATE = Text("private file", "magenta")
_ADJUSTED = Text("mode or empty folder", "dim")
_ROOT = Text('the project\'s folder, open only to you; a shell in it needs: cd "$PWD"', "dim")


def heading(words: str, named: Entry, width: int) -> Text:
    line = Text.assemble((words, "bold"), " ", (str(named.seq), "cyan"), f": {describe(named)}")
    line.truncate(width, overflow="ellipsis")
    return line


def preview_lines(preview: Preview) -> Iterator[Text]:
    yield from plan_lines(preview.plan, _flags(preview))
    for ref in preview.moved_refs[:REFS_SHOWN]:
        yield from _ref_lines(ref)
    if (more := len(preview.moved_refs) - REFS_SHOWN) > 0:
        yield Text(f"… and {count(more, 'more git ref')}; --json lists them all.", "dim")
    if preview.target.named.speculative:
        yield Text(
            f"Event {preview.target.named.seq} lies on another branch, a worktree.\n"
            "This restores your own folder as it was at that moment.",
            "yellow",
        )


def plan_lines(plan: Plan, flags: dict[str, Text]) -> Iterator[Text]:
    rows = [(c.status, c.path, flags.get(c.path)) for c in plan.changes]
    # What nobody expects to lose comes first, so that the bound never hides it for the rest.
    if len(rows) > PATHS_SHOWN:
        rows.sort(key=lambda row: (row[2] is None, row[2] is not None and not row[2].style))
    private = [
        ("deleted" if plan.deletes(path) else "private", path, flags.get(path, _PRIVATE))
        for path in plan.private
    ]
    adjusted = [
        ("added", path, _ROOT) if path == ROOT else ("adjusted", path, _ADJUSTED)
        for path in plan.adjusted
    ]
    groups: dict[str, Sequence[tuple[str, str, Text | None]]] = {
        "path": rows,
        "private file": private,
        "other path": adjusted,
    }
    width = max(
        (len(row[1]) for group in groups.values() for row in group[:PATHS_SHOWN]), default=0
    )
    for noun, group in groups.items():
        for kind, path, flag in group[:PATHS_SHOWN]:
            verb, style = _VERBS[kind]
            name = one_line(path).ljust(min(width, 32)) + "  " if flag else one_line(path)
            yield Text.assemble((f"  {verb:<11}", style), name, flag or "")
        if hidden := group[PATHS_SHOWN:]:
            flagged = sum(path in flags for _, path, _ in hidden)
            also = f", {flagged:,} of them changed by others" if flagged else ""
            yield Text(f"  … and {count(len(hidden), f'more {noun}')}{also}; see --json", "dim")
    if plan.kept:
        yield Text(f"Kept, as they are ignored or skipped: {some(plan.kept)}", "dim")
    if plan.vanished:
        yield Text(f"Gone, and never stored (ignored or skipped): {some(plan.vanished)}", "yellow")


def plan_json(plan: Plan) -> Json:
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


def plan_paths(plan: Plan) -> list[str]:
    return sorted({*(change.path for change in plan.changes), *plan.private, *plan.adjusted})


def _flags(preview: Preview) -> dict[str, Text]:
    own = preview.target.named.session
    flags = {path: _flag(authors, own) for path, authors in preview.authors.items()}
    return {path: flag for path, flag in flags.items() if flag}


def _flag(authors: list[Author], own_session: str) -> Text | None:
    if any(author.agent is None for author in authors):
        return Text("! edited by no agent (you?)", "bold yellow")
    if others := [author for author in authors if author.session != own_session]:
        last = others[-1]
        if last.agent == "korg:cli":
            return Text(f"restored by event {last.seq}")
        return Text(f"! another session: {short_agent(str(last.agent))}, step {last.seq}")
    if any(author.shared for author in authors):
        return Text("! changed while another step ran")
    return None


def _ref_lines(ref: MovedRef) -> Iterator[Text]:
    if ref.command is None:
        yield Text("The .git folder is gone, and korg cannot restore it.", "yellow")
        return
    now = f"moved from {_short(ref.then)} to {_short(ref.now)}" if ref.now else "is gone"
    yield Text(f"git: {one_line(ref.name)} {now}. korg leaves git alone; to put it back:", "yellow")
    yield Text(f"  {one_line(ref.command)}")


def _short(name: str) -> str:
    is_commit = len(name) >= 40 and name.isalnum()
    return name[:7] if is_commit else one_line(name)
