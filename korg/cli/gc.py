"""`korg gc`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal
from rich.text import Text

from korg.cli.context import settings_for
from korg.cli.options import GLOBAL, AsJson, DryRun, Yes
from korg.cli.output import agrees, can_ask, emit_json, notice, out
from korg.errors import KorgError, Refusal
from korg.history.events import Actor
from korg.history.project import Project, find_project, store_paths
from korg.history.storage import Drop, collect, estimate, plan_drop
from korg.settings.loading import parse_duration
from korg.text import count, one_line

_SHOWN_PROBLEMS = 5


@dataclass
class _Outcome:
    name: str
    root: str | None = None
    bytes_before: int | None = None
    bytes_after: int | None = None
    bytes_freed: int = 0
    snapshots_dropped: int = 0
    seq: int | None = None
    packed: bool = False
    problems: list[str] = field(default_factory=list)


def command(
    every: Annotated[bool, typer.Option("--all", help="Every project, not only this one.")] = False,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Also drop the snapshots older than this, such as 30d."),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Pack the snapshot store and sweep what crashes left; on request, drop old snapshots."""
    age = _age(older_than) if older_than is not None else None
    asks = age is not None and not (yes or dry_run)
    if asks and not can_ask():
        raise Refusal(
            "Dropping snapshots cannot be undone, so it needs a yes.",
            "Pass --yes, or see what would go with --dry-run.",
        )
    if not every:
        with find_project(GLOBAL.repo) as own:
            own.ledger.require_own()
    outcomes = []
    for path in store_paths() if every else [own.path]:
        outcomes.append(_collect_one(path, age, asks, dry_run))
        if not as_json:
            _show(outcomes[-1], dry_run)
    freed = sum(outcome.bytes_freed for outcome in outcomes)
    if as_json:
        projects = [asdict(outcome) for outcome in outcomes]
        emit_json({"dry_run": dry_run, "bytes_freed": freed, "projects": projects})
    elif dry_run:
        out.print(f"Would free about {decimal(freed)} (an estimate). Nothing was changed.")
    elif every:
        out.print(f"Freed {decimal(freed)} in {count(len(outcomes), 'project')}.")
    if any(outcome.problems for outcome in outcomes):
        raise typer.Exit(1)


def _age(text: str) -> float:
    shown, unit, hint = one_line(text), text.strip()[-1:].lower(), "Write 30d, 12h or 90s."
    if not unit.isalpha():
        raise KorgError(f"`{shown}` is no age, as it has no unit.", hint)
    # Backup tools read `6m` as months. Taken for minutes, it would drop nearly everything.
    if unit == "m":
        raise KorgError(f"`{shown}` could mean minutes or months.", hint)
    try:
        return parse_duration(text)
    except KorgError:
        raise KorgError(f"`{shown}` is no age.", hint) from None


def _collect_one(path: Path, age: float | None, asks: bool, dry_run: bool) -> _Outcome:
    outcome = _Outcome(path.name)
    try:
        with Project(path) as project:
            outcome.root = str(project.root)
            # Its first snapshot may be on the way, as a fork's is.
            # A pulled history stays as its owner pushed it.
            if project.ledger.extent() == (0, None) or project.pulled:
                return outcome
            drop = plan_drop(project, age, Actor.CLI) if age else _by_setting(project)
            if drop and asks:
                what = f"{count(drop.snapshots, 'snapshot')} of {one_line(outcome.root)}"
                if not agrees(f"Drop {what}, before event {drop.through}, for good?"):
                    drop = None
            done = (estimate if dry_run else collect)(project, drop)
    except (KorgError, OSError) as error:
        outcome.problems = [str(error)]
        return outcome
    outcome.bytes_before, outcome.bytes_after = done.before, done.after
    outcome.bytes_freed = max(done.before - done.after, 0)
    outcome.snapshots_dropped, outcome.seq = done.dropped, done.seq
    outcome.packed, outcome.problems = done.packed, done.problems
    return outcome


def _by_setting(project: Project) -> Drop | None:
    """The drop that `keep_days` asks for. None for a detached history, which is kept as it is."""
    try:
        days = settings_for(project.root).store.keep_days if project.attached else None
    except KorgError as error:
        notice(f"keep_days is not applied to {project.name}: {error.message}")
        return None
    return plan_drop(project, days * 86400, Actor.KEEP_DAYS) if days else None


def _show(outcome: _Outcome, dry_run: bool) -> None:
    out.print(Text.assemble((one_line(outcome.name), "bold"), f"  {one_line(outcome.root or '')}"))
    if outcome.bytes_before is not None and outcome.bytes_after is not None:
        freed = f"{'would free about' if dry_run else 'freed'} {decimal(outcome.bytes_freed)}"
        out.print(f"  {freed} of {decimal(outcome.bytes_before)}")
        if not outcome.packed:
            out.print("  The disk has no room for a new pack. Free some space.", style="yellow")
    if outcome.snapshots_dropped:
        snapshots = count(outcome.snapshots_dropped, "snapshot")
        dropped = f"dropped {snapshots} (event {outcome.seq})"
        out.print(f"  would drop {snapshots}" if dry_run else f"  {dropped}")
    for problem in outcome.problems[:_SHOWN_PROBLEMS]:
        out.print(f"  {one_line(problem)}", style="red")
    if (more := len(outcome.problems) - _SHOWN_PROBLEMS) > 0:
        out.print(f"  and {more:,} more; --json lists them", style="red")
    if outcome.problems and outcome.bytes_before is not None:
        out.print("  Until that is mended, gc drops no snapshot and erases no object here.")
