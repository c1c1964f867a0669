"""`korg index`."""

from functools import partial

from rich.progress import Progress

from korg.cli.context import opened, settings_for
from korg.cli.options import GLOBAL, AsJson, option
from korg.cli.output import emit_json, err, notice, out
from korg.cli.render.progress import SnapshotProgress
from korg.cli.styled import Text
from korg.history.project import project_root
from korg.history.record import project_folder
from korg.runtime.index import IndexSearch, search_index
from korg.runtime.leader import without_environment
from korg.text import count, one_line

_HITS = 10
_STEPS_PER_LINE = 1000


def command(
    search: str | None = option("TEXT", "Then list the code that best matches."),
    as_json: AsJson = False,
) -> None:
    """Build or update the code index that the research mode uses.

    Only files that changed since the last time are read.
    """
    settings = settings_for(project_root(GLOBAL.repo))
    with opened() as project:
        with SnapshotProgress() as progress, project.lock.held():
            tree = project_folder(project, settings.snapshot).snapshot(progress).tree
        tree = without_environment(project, tree)
        with Progress(console=err.rich, transient=True, disable=not err.is_interactive) as bars:
            show_stage = partial(_show_stage, bars)
            findings = search_index(project, tree, search or "", settings, show_stage)
    if findings.rebuilt:
        notice("The code index was damaged, and has been built again.")
    if findings.measure.reason:
        notice(findings.measure.reason)
    hits = findings.hits[:_HITS]
    if as_json:
        found = [{"path": hit.path} | hit.block._asdict() for hit in hits]
        emit_json(_totals(findings) | ({} if search is None else {"hits": found}))
        return
    out.print(_summary(findings))
    for hit in hits:
        name, first, last = hit.block
        path = Text(one_line(hit.path), "cyan")
        out.print(Text.assemble(path, f":{first}-{last}", name and f"  {name}"))
    if search is not None and not hits:
        out.print("Nothing matches.")


def _show_stage(bars: Progress, stage: str, done: int, total: int) -> None:
    """A bar for each stage on a terminal, else a line now and then."""
    tasks = {task.description: task.id for task in bars.tasks}
    task_id = tasks[stage] if stage in tasks else bars.add_task(stage)
    bars.update(task_id, completed=done, total=total)
    if not err.is_interactive and done % _STEPS_PER_LINE == 0:
        err.print(f"korg: {stage}, {done:,} of {total:,}")


def _totals(findings: IndexSearch) -> dict[str, object]:
    return {
        "files": len(findings.outline),
        "read": findings.update.read,
        "reused": findings.update.reused,
        "left_out": findings.update.left_out,
        "definitions": sum(map(len, findings.outline.values())),
        "measure": findings.measure.name,
        "reason": findings.measure.reason,
        "rebuilt": findings.rebuilt,
    }


def _summary(findings: IndexSearch) -> str:
    update, definitions = findings.update, sum(map(len, findings.outline.values()))
    left_out = f" Left out as binary, huge or denied: {update.left_out:,}."
    return (
        f"Indexed {count(len(findings.outline), 'file')} ({update.read:,} read, "
        f"{update.reused:,} reused) with {count(definitions, 'definition')}. "
        f"Measure: {findings.measure.name}.{left_out if update.left_out else ''}"
    )
