"""`korg gc`."""

from dataclasses import asdict
from pathlib import Path

from rich.filesize import decimal

from korg.cli.context import settings_for
from korg.cli.options import GLOBAL, AsJson, DryRun, Yes, flag, option
from korg.cli.output import Exit, agrees, can_ask, emit_json, notice, out
from korg.errors import KorgError, Refusal
from korg.history.events import Actor
from korg.history.project import Project, find_project, store_paths
from korg.history.storage import Collected, Drop, collect, estimate, plan_drop
from korg.ledger.canonical import Json
from korg.settings.loading import parse_duration
from korg.text import count, one_line

_SHOWN_PROBLEMS = 5


def command(
    every: bool = flag("--all", "Every project, not only this one."),
    older_than: str | None = option("AGE", "Also drop the snapshots older than this, such as 30d."),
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
    projects: list[Json] = []
    for path in store_paths() if every else [own.path]:
        root, outcome = _collect_one(path, age, asks, dry_run)
        projects.append({"name": path.name, "root": root} | asdict(outcome))
        if not as_json:
            out.show((one_line(path.name), "bold"), f"  {one_line(root or '')}")
            _show(outcome, dry_run)
    freed = sum(project["bytes_freed"] for project in projects)
    if as_json:
        emit_json({"dry_run": dry_run, "bytes_freed": freed, "projects": projects})
    elif dry_run:
        out.print(f"Would free about {decimal(freed)} (an estimate). Nothing was changed.")
    elif every:
        out.print(f"Freed {decimal(freed)} in {count(len(projects), 'project')}.")
    if any(project["problems"] for project in projects):
        raise Exit(1)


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


def _collect_one(
    path: Path, age: float | None, asks: bool, dry_run: bool
) -> tuple[str | None, Collected]:
    """The store's folder, if it can be read, and what gc did there."""
    root = None
    try:
        with Project(path) as project:
            root = str(project.root)
            # Its first snapshot may be on the way, as a fork's is.
            # A pulled history stays as its owner pushed it.
            if project.ledger.extent() == (0, None) or project.pulled:
                return root, Collected()
            drop = plan_drop(project, age, Actor.CLI) if age else _by_setting(project)
            if drop and asks:
                what = f"{count(drop.snapshots, 'snapshot')} of {one_line(root)}"
                if not agrees(f"Drop {what}, before event {drop.through}, for good?"):
                    drop = None
            return root, (estimate if dry_run else collect)(project, drop)
    except (KorgError, OSError) as error:
        return root, Collected(problems=[str(error)])


def _by_setting(project: Project) -> Drop | None:
    """The drop that `keep_days` asks for. None for a detached history, which is kept as it is."""
    try:
        days = settings_for(project.root).store.keep_days if project.attached else None
    except KorgError as error:
        notice(f"keep_days is not applied to {project.name}: {error.message}")
        return None
    return plan_drop(project, days * 86400, Actor.KEEP_DAYS) if days else None


def _show(outcome: Collected, dry_run: bool) -> None:
    if outcome.bytes_before is not None:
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
