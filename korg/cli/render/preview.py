"""Shows what a restore would do, or did. However many paths, it fits on a screen or two."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from korg.cli.output import Console, emit_json, err, out
from korg.cli.styled import Text
from korg.history.restore import VERBS, Conflict, Preview, Remark
from korg.ledger.canonical import Json
from korg.text import count, one_line, some

if TYPE_CHECKING:
    from korg.history.restore import Projections

PATHS_SHOWN = 20
REFS_SHOWN = 5

_KINDS = {"added": "green", "deleted": "red", "adjusted": "dim"}
_TONES = {"alarm": "bold yellow", "warning": "yellow", "private": "magenta", "aside": "dim"}


def heading(title: str) -> Text:
    words, colon, rest = title.partition(":")
    line = Text.assemble((words, "bold"), colon, rest)
    line.truncate(out.width)
    return line


def projections_text(then: "Projections") -> str:
    parts = [f"mode {then.mode}"] if then.mode else []
    if run := then.run:
        parts.append(f"{run.session} {run.status} after {count(run.steps, 'step')}")
    if then.leases:
        parts.append(f"leases held then: {some([lease.name for lease in then.leases])}")
    return one_line("; ".join(parts))


def show_preview(console: Console, title: list[Text], preview: Preview) -> None:
    for line in [*warning_lines(preview), *title, *preview_lines(preview)]:
        console.print(line)


def warning_lines(preview: Preview) -> Iterator[Text]:
    return map(_styled, preview.warnings())


def preview_lines(preview: Preview) -> Iterator[Text]:
    groups = preview.listed_paths(PATHS_SHOWN)
    shown = [path for group in groups.values() for _, path, _ in group[:PATHS_SHOWN]]
    width = max(map(len, shown), default=0)
    for noun, group in groups.items():
        for kind, path, flag in group[:PATHS_SHOWN]:
            verb, style = VERBS[kind], _KINDS.get(kind, "yellow")
            name = one_line(path).ljust(min(width, 32)) + "  " if flag else one_line(path)
            yield Text.assemble((f"  {verb:<11}", style), name, _styled(flag) if flag else "")
        if hidden := group[PATHS_SHOWN:]:
            flagged = sum(path in preview.flags for _, path, _ in hidden)
            also = f", {flagged:,} of them changed by others" if flagged else ""
            yield Text(f"  … and {count(len(hidden), f'more {noun}')}{also}; see --json", "dim")
    yield from map(_styled, preview.notes(REFS_SHOWN))


def show_conflicts(conflicts: list[Conflict], dry_run: bool, as_json: bool) -> None:
    if as_json:
        found = [asdict(conflict) for conflict in conflicts]
        emit_json({"seq": None, "dry_run": dry_run, "paths": [], "conflicts": found})
        return
    for conflict in conflicts[:PATHS_SHOWN]:
        err.show(("  conflict   ", "red"), str(conflict))
    if hidden := conflicts[PATHS_SHOWN:]:
        err.print(f"  … and {count(len(hidden), 'more conflict')}; see --json", style="dim")


def preview_json(preview: Preview) -> Json:
    plan = preview.plan
    return {
        "unrestored": preview.unrestored,
        "running": list(preview.running),
        "target": preview.target,
        "paths": plan.paths,
        "changes": [asdict(change) for change in plan.changes],
        "private": sorted([*plan.private, *(p for p in plan.named.target if p[0] != "/")]),
        "outside": [path for path in plan.named.target if path.startswith("/")],
        "adjusted": plan.adjusted,
        "stays": preview.stays,
        "kept": plan.kept,
        "vanished": plan.vanished,
        "authors": {path: [asdict(a) for a in found] for path, found in preview.authors.items()},
        "repositories": [asdict(lost) for lost in plan.repositories],
        "moved_refs": [asdict(ref) for ref in preview.moved_refs],
        **preview.details,
    }


def _styled(remark: Remark) -> Text:
    return Text(remark.text, _TONES.get(remark.tone, ""))
