"""`korg status`."""

import os
from collections.abc import Iterator

from msgspec import Struct
from rich.filesize import decimal

from korg.capture.setup import Health, hooks_of
from korg.cli.context import half_done, notice_former, notice_move
from korg.cli.options import GLOBAL, AsJson
from korg.cli.output import emit_json, out
from korg.cli.render.words import korg_command, show_facts
from korg.cli.styled import Text
from korg.errors import KorgError
from korg.history.events import LedgerRewind, body_of
from korg.history.project import (
    Origin,
    Project,
    current_project,
    fork_origin,
    project_root,
    project_with_ledger,
)
from korg.history.read import Places, Query, describe, interrupted_restore, newest_entries, pause_at
from korg.history.record import Stored, background_snapshot, size_at_a_glance, size_warning
from korg.history.sessions import (
    Coverage,
    LastRun,
    SessionSummary,
    coverage,
    gaps_and_running,
    last_run,
    last_session,
    resume_command,
)
from korg.ledger.events import Event
from korg.settings import load_settings
from korg.text import count, local_time, one_line, some


class FolderStatus(Struct):
    root: str
    git_branch: str | None
    seq: int
    removed: bool


class ProjectStatus(Struct):
    """The keys of `--json`."""

    root: str
    fork_of: Origin | None = None
    # With several folders or branches: where each folder's latest snapshot was taken.
    folders: list[FolderStatus] = []
    ledger: str | None = None
    events: int = 0
    tip: str | None = None
    seq: int = 0
    disk_bytes: int = 0
    # Only for a store of too many files to measure now: when it last was.
    disk_measured: str | None = None
    size_warning: str | None = None
    # What is wrong with the settings files, or ignored in them.
    settings: list[str] = []
    # Why korg takes no snapshots, and what to do about it.
    paused: str | None = None
    # The files read and the total, while a large snapshot is taken in the background.
    storing: Stored | None = None
    damage: str | None = None
    interrupted_restore: int | None = None
    gaps: list[int] = []
    running: list[int] = []
    coverage: Coverage | None = None
    last_run: LastRun | None = None
    last_session: SessionSummary | None = None
    hooks: list[Health] = []
    next: str = (
        "`korg setup` records your coding agent; `korg exec -- CMD` records a command; "
        "`korg --goal TASK` puts korg to work."
    )


def command(as_json: AsJson = False) -> None:
    """Show where the project stands, and what to do next."""
    root = project_root(GLOBAL.repo)
    status, project = ProjectStatus(str(root)), current_project(root)
    notice_former(project, always=True)
    status.hooks, latest = hooks_of(root, project), None
    settings = load_settings(root, forgiving=True)
    status.settings = list(settings.notices)
    if project:
        with project:
            _fill(status, project, priced=as_json)
            status.size_warning = size_warning(status.disk_bytes, settings.store)
            if entry := next(newest_entries(project, Query()), None):
                latest = Text.assemble(
                    (f"{entry.seq} ", "cyan"), one_line(str(describe(entry)), 64)
                )
                if place := str(Places(project).of(entry.event)):
                    latest.append(f"  {place}", "dim")
    if as_json:
        emit_json(status)
    elif status.events or status.damage or status.storing:
        show_facts(_facts(status, latest))
    else:
        out.print(f"korg has recorded nothing in {one_line(status.root)}.")
        notice_move(root)
        show_facts([*_hooks(status.hooks), *_settings(status)])
        out.print(status.next)


def _fill(status: ProjectStatus, project: Project, priced: bool) -> None:
    ledger = project.ledger
    status.ledger = str(ledger.path)
    status.disk_bytes, status.disk_measured = size_at_a_glance(project)
    status.damage, status.storing = ledger.damage(), background_snapshot(project)
    if tip := ledger.last():
        status.events, status.seq, status.tip = tip.seq, tip.seq, tip.hash
        status.gaps, status.running = gaps_and_running(project)
        if pause := pause_at(ledger):
            status.paused = f"{pause.reason} {pause.paused_until}"
        status.fork_of = fork_origin(project)
        status.folders = _folders(project)
        status.last_run = last_run(project)
        status.last_session = last_session(project, priced=priced)
        status.next = _advice(status.last_run, ledger.last(branch=ledger.folder_id))
    if intent := interrupted_restore(project):
        status.interrupted_restore, status.next = intent.seq, half_done(intent)
    try:
        status.coverage = coverage(project)
    except KorgError as error:
        status.damage = status.damage or error.message.removesuffix(".")
    if project.pulled:
        status.next = (
            f"This is a pulled history. `{korg_command('log')}` shows the steps; "
            f"`korg sync restore {project.name}` puts its files in your folder."
        )
    elif status.damage:
        status.next = (
            f"Restore {project.path} from a backup, or run `{korg_command('projects detach')}` "
            f"to keep it as it is and record afresh. `{korg_command('verify')}` checks the ledger."
        )


def _folders(project: Project) -> list[FolderStatus]:
    places, found = Places(project), []
    for folder in project.folders():
        if last := project.ledger.last(snapshot_of=folder.linked or project.ledger.id):
            branch, removed = places.of(last).git_branch, not folder.root.is_dir()
            found.append(FolderStatus(str(folder.root), branch, last.seq, removed))
    return found if len(found) > 1 or any(each.git_branch for each in found) else []


def _advice(run: LastRun | None, tip: Event | None) -> str:
    if tip and isinstance(rewind := body_of(tip), LedgerRewind) and not rewind.redoes:
        return f"`{korg_command('redo')}` takes the rewind back."
    if run and run.state == "finished" and run.landed and tip and run.session == tip.session:
        undo = korg_command(f"rewind --before {run.seq}")
        return f"`{korg_command(f'diff {run.seq}')}` shows what changed; `{undo}` takes it back."
    if run and run.state in ("finished", "interrupted") and (ways := _ways_on(run)):
        return " ".join(ways)
    return f"`{korg_command('log')}` shows the steps; `{korg_command('rewind')}` goes back."


def _ways_on(run: LastRun) -> list[str]:
    ways = []
    if run.resumable:
        resume = korg_command(resume_command(run.session, run.stop, run.stop_detail))
        ways.append(f"`{resume}` goes on.")
    if run.candidate and not run.landed:
        look, land = (korg_command(f"{verb} {run.candidate}") for verb in ("show", "apply"))
        ways.append(f"`{look}` shows the best candidate; `{land}` lands it.")
    return ways


def _facts(status: ProjectStatus, latest: Text | None) -> Iterator[tuple[str, str | Text]]:
    yield "project", Text(one_line(status.root), "bold")
    if not os.path.isdir(status.root):
        yield "", Text("The folder is gone; `korg rewind` can bring it back.", "yellow")
    yield from _worktrees(status)
    if origin := status.fork_of:
        yield "fork", f"of {_parent(origin)} at its event {origin.seq}"
    yield "ledger", one_line(str(status.ledger))
    size = f"{decimal(status.disk_bytes)} with snapshots"
    if status.disk_measured:
        size = f"about {size} (measured {local_time(status.disk_measured, '%d %b %H:%M')})"
    yield "", f"{count(status.events, 'event')}, {size}"
    if status.size_warning:
        yield "", Text(status.size_warning, "yellow")
    if status.storing:
        yield "snapshots", Text(str(status.storing), "yellow")
    elif status.paused:
        yield "snapshots", Text(one_line(f"stopped. {status.paused}"), "bold red")
    if status.tip:
        yield "tip", status.tip
    if status.damage:
        yield "damaged", Text(one_line(status.damage), "bold red")
    if latest:
        yield "latest", latest
    if session := status.last_session:
        yield "session", one_line(f"{session.session}: {', '.join(session.in_words())}")
    if status.running:
        yield "running", f"step {some([str(seq) for seq in status.running])}"
    if status.gaps:
        seqs = some([str(seq) for seq in reversed(status.gaps)])
        yield "gaps", Text(f"{len(status.gaps):,}, at {seqs}", "yellow")
    else:
        yield "gaps", "none"
    yield from _hooks(status.hooks)
    yield from _settings(status)
    if status.coverage:
        yield from _coverage(status.coverage)
    if run := status.last_run:
        yield "last run", Text.assemble((f"{run.seq} ", "cyan"), one_line(run.prompt, 64))
        check = f", check {run.check}" if run.check else ""
        yield "", one_line(f"{run.state}{check}" + (f": {run.summary}" if run.summary else ""), 400)
        if not run.landed and run.stop_detail not in (run.summary or ""):
            yield "", one_line(run.stop_detail, 400)
    yield "next", one_line(status.next)


def _worktrees(status: ProjectStatus) -> Iterator[tuple[str, str | Text]]:
    others = [each for each in status.folders if each.root != status.root]
    for each in status.folders:
        if each.root == status.root and each.git_branch:
            yield "branch", one_line(each.git_branch)
    for number, each in enumerate(each for each in others if not each.removed):
        branch = f" on {each.git_branch}" if each.git_branch else ""
        yield "" if number else "worktrees", one_line(f"{each.root}{branch}")
    if removed := [os.path.basename(each.root) for each in others if each.removed]:
        yield "removed", one_line(f"{some(removed)} (their steps are kept)")


def _parent(origin: Origin) -> str:
    if parent := project_with_ledger(origin.ledger_id):
        with parent:
            source = parent.ledger.last(through=origin.seq)
            return one_line(str((parent.folder_of(source) if source else parent).root))
    return "a project that korg no longer has"


def _settings(status: ProjectStatus) -> Iterator[tuple[str, str | Text]]:
    for number, message in enumerate(status.settings):
        yield "" if number else "settings", Text(one_line(message), "yellow")


def _hooks(hooks: list[Health]) -> Iterator[tuple[str, str | Text]]:
    for each in hooks:
        if each.state == "ok":
            yield "hooks", f"{each.client}: {each.detail}"
        else:
            yield "hooks", Text(one_line(f"{each.client}: {each.state}: {each.detail}"), "red")
            yield "", f"`{korg_command(f'setup {each.client}')}` sets them up again and tries them."


def _coverage(covered: Coverage) -> Iterator[tuple[str, str | Text]]:
    if covered.private:
        yield "private", f"{some(covered.private)} (restorable, never shown)"
    if covered.rebuildable:
        yield "ignored", f"{some(covered.rebuildable)} (not stored, as tools rebuild them)"
    rebuildable = set(covered.rebuildable)
    if others := [path for path in covered.ignored if path not in rebuildable]:
        yield "ignored", Text(f"not protected: {some(others)}", "yellow")
    if covered.skipped:
        yield "skipped", Text(f"not protected: {some(covered.reasons())}", "yellow")
