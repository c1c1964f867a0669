"""Starts and resumes runs, for the terminal and the dashboards alike.

Every command that names a run imports this, so what a run needs is imported when one begins.
"""

import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from korg.errors import KorgError, Refusal
from korg.history.control import campaign_lease, chosen_mode
from korg.history.events import Actor, AgentToolCall, PromptArgs, RunStarted
from korg.history.project import Project, project_at
from korg.history.read import interrupted_restore, session_named, snapshot_of
from korg.history.sessions import SessionState, read_session
from korg.ledger.redaction import PLACEHOLDER, redact_text
from korg.runtime.leader import RunBudget, Spending
from korg.settings import Settings, load_settings

if TYPE_CHECKING:
    from korg.history.record import Recorder
    from korg.runtime.leader import Leader, Order, RunReport, RunStart

RunKind = Literal["campaign", "run-once"]


@dataclass(frozen=True)
class Launch:
    """The flags that hold for every run which this process starts."""

    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    mode: str | None = None
    check: str | None = None
    # Zero for each limit that was not given.
    limits: Spending = field(default_factory=Spending)
    jobs: int | None = None
    # The address of a Dask scheduler, or `local`.
    cluster: str | None = None
    preview: bool = False
    speculative: bool = False
    unchecked: bool = False
    allow_test_changes: bool = False
    # --goal or --yes: nothing is asked, even if somebody watches.
    unattended: bool = False
    # The user has agreed that a model's commands run without a sandbox, as none works here.
    unconfined: bool = False

    def settings(self, root: Path) -> Settings:
        return load_settings(
            root, provider=self.provider, model=self.model, base_url=self.base_url, check=self.check
        )

    def resuming(self, order: "Order") -> "Launch":
        """These flags with the model of a stopped run, unless they name another."""
        launch = self
        if self.provider in (None, order.provider):
            model, base_url = self.model or order.model, self.base_url or order.base_url
            launch = replace(self, provider=order.provider, model=model, base_url=base_url)
        if PLACEHOLDER in (launch.base_url or ""):
            raise KorgError(
                "The run's URL held a secret, which was not recorded.", "Give --base-url again."
            )
        return launch


def limits_for(settings: Settings, given: Spending) -> Spending:
    """The policy's limits, with each part of `given` that is not 0 in its place."""
    policy = settings.policy
    return Spending(
        given.steps or policy.max_steps,
        given.tokens or policy.max_tokens,
        given.milliseconds or round(policy.max_seconds * 1000),
        given.microdollars or math.ceil((policy.max_cost or 0) * 1e6),
    )


def _with_earlier_flags(given: Spending, settings: Settings, earlier: RunStarted) -> Spending:
    """`given` with the run's last budget flag for each part that is 0.

    A lower limit in the policy wins over an earlier flag, unless it is only the default.
    """
    flags = earlier.budget_flags.convert(Spending) if earlier.budget_flags else Spending()
    amounts = given, flags, limits_for(settings, Spending()), limits_for(Settings(), Spending())
    parts = zip(*map(msgspec.structs.astuple, amounts), strict=True)
    return Spending(
        *(
            new or (flag if policy == default else min(flag, policy))
            for new, flag, policy, default in parts
        )
    )


def next_mode(root: Path, launch: Launch, settings: Settings) -> str:
    """The next run's mode: from the flag, KORG_MODE, a dashboard's last switch, or the settings."""
    if given := launch.mode or os.environ.get("KORG_MODE"):
        return given
    if project := project_at(root):
        with project:
            return chosen_mode(project) or settings.mode
    return settings.mode


def order_for(
    root: Path, launch: Launch, settings: Settings, task: str, kind: RunKind = "campaign"
) -> "Order":
    """Build the order for a task. What cannot work is refused before anything is recorded."""
    from korg.runtime.leader import Order, check_order

    # The order keeps those of the flags for which it has a field.
    asked = {"prompt": task, "kind": kind, "mode": next_mode(root, launch, settings)}
    order = msgspec.convert(vars(launch) | asked, Order)
    check_order(order, settings, root, launch.unconfined, settings.check.command, inherits=False)
    return order


def start_run(
    recorder: "Recorder",
    settings: Settings,
    order: "Order",
    given: Spending,
    attended: bool,
    follows: SessionState | None = None,
) -> "Leader":
    """Record the prompt and the run's start. `given` replaces the policy's limits, where not 0.

    A follow-up names the state of the session that it `follows`.
    """
    from korg.runtime.campaign import carried_work
    from korg.runtime.checks import detect_check
    from korg.runtime.leader import Leader, RunStart, without_environment

    if interrupted_restore(recorder.project):
        raise Refusal(
            "The folder is half restored, so no run can start from it.",
            "Run `korg rewind --continue` or `korg rewind --abort` first.",
        )
    check = settings.check.command or detect_check(recorder.project.root)
    prompt = recorder.prompt(order.task, msgspec.to_builtins(order))
    base = without_environment(recorder.project, snapshot_of(prompt).tree)
    if follows and follows.run:
        given = _with_earlier_flags(given, settings, follows.run.started)
    limits = limits_for(settings, given)
    start = RunStart(prompt, base, check, limits, spent=Spending(), budget_flags=given)
    if follows and (work := carried_work(recorder.project, follows, base)):
        paths = ", ".join(work.conflicts)
        warning = f"The earlier work on {paths} is left out, as it conflicts with edits made since."
        carried = None if work.tree == base else work.tree
        start = msgspec.structs.replace(
            start, carried=carried, warnings=[warning] if paths else None
        )
    return Leader(recorder, settings, order, start, attended)


def lead(
    leader: "Leader", launch: Launch, on_begin: Callable[[], None] = lambda: None
) -> "RunReport":
    """Carry out the leader's order, and record its end.

    `on_begin` is called once a campaign holds its lease.
    """
    from korg.runtime.campaign import Campaign, earlier_prompts, gather_guide
    from korg.runtime.leader import Dispatcher, with_notes
    from korg.runtime.protocol import PERSONAS
    from korg.runtime.run_once import run_once

    def dispatch() -> "RunReport":
        leader.conversation = earlier_prompts(leader)
        local_jobs = launch.jobs or min(max(os.cpu_count() or 1, 2), 4)
        with Dispatcher(leader, local_jobs) as dispatcher, ExitStack() as stack:
            if any(map(dispatcher.has_model, PERSONAS)):
                dispatcher.guide = gather_guide(
                    leader.project, leader.session, leader.base, leader.order.task, leader.settings
                )
            if address := launch.cluster:
                from korg.runtime.cluster import RemoteWorker, connect

                connection = connect(leader, address, local_jobs, dispatcher.worktrees.path)
                cluster = stack.enter_context(connection)
                remote_jobs = launch.jobs or sum(cluster.workers().values())
                dispatcher.use_cluster(partial(RemoteWorker, cluster), remote_jobs)
            if leader.order.kind == "run-once":
                report = run_once(dispatcher)
            else:
                with campaign_lease(leader.recorder, leader.where):
                    on_begin()
                    report = Campaign(dispatcher).run()
            return with_notes(report, dispatcher.uses, dispatcher.scratch)

    return leader.run_to_end(dispatch)


def run_named(project: Project, prefix: str | None) -> str:
    """The session of korg's own run that starts with `prefix`, or the folder's latest."""
    runs = project.ledger.find(type=RunStarted.TYPE)
    sessions = [run.session for run in runs if prefix or run.branch == project.folder_id]
    if not sessions:
        raise KorgError(
            "korg has made no run in this project.", "Start one with `korg --goal TASK`."
        )
    return sessions[-1] if prefix is None else session_named(prefix, sessions)


def _stopped_run(project: Project, prefix: str | None) -> tuple[SessionState, "Order"]:
    """The run that `prefix` names, and its latest order. Refuses one that is still running."""
    from korg.history.restore import require_here
    from korg.runtime.leader import Order

    state = read_session(project, run_named(project, prefix))
    assert state.run
    prompt = AgentToolCall.of(project.ledger.event(state.run.prompt), project.ledger)
    require_here(project, prompt.event, f"resume {state.session}")
    order: Order = prompt.args_as(PromptArgs).convert(Order)
    if state.under_way:
        raise Refusal(f"{state.session} is still running.", "`korg status` shows where it stands.")
    return state, order


def resume_run(
    stack: ExitStack,
    project: Project,
    prefix: str | None,
    actor: Actor,
    launch: Launch,
    settle: "Callable[[SessionState, Order], tuple[Order, Settings, Spending]]",
    *,
    is_follow_up: bool = False,
) -> "Leader":
    """The leader of a stopped run that goes on. What must stay open for it is left on `stack`.

    `settle` gives the order and the settings to go on with, and how much more it may spend.
    """
    from korg.history.record import recording
    from korg.runtime.leader import Leader, check_order

    # Of two resumes at once, the second finds the run alive.
    with project.ledger.lock.held():
        state, order = _stopped_run(project, prefix)
        if not is_follow_up:
            _require_unfinished(state, order)
        order, settings, more = settle(state, order)
        start = None if is_follow_up else _resume_point(project, state, more, launch.check)
        check = start.check if start else settings.check.command
        inherits = had_model(project, state.session)
        check_order(order, settings, project.root, launch.unconfined, check, inherits)
        recorder = stack.enter_context(recording(project, settings.snapshot, state.session, actor))
    attended = bool(state.run and state.run.started.attended) and not launch.unattended
    if start:
        return Leader(recorder, settings, order, start, attended)
    return start_run(recorder, settings, order, more, attended, follows=state)


def had_model(project: Project, session: str) -> bool:
    """Whether a model or an outside agent has worked in the session of a run."""
    return any(start.has_model for start in RunStarted.find(project.ledger, session=session))


def _require_unfinished(state: SessionState, order: "Order") -> None:
    """Refuse a run that can go on only with a new prompt."""
    hint = f"`korg resume {state.session} --prompt TEXT` goes on from its result."
    if order.kind != "campaign":
        raise Refusal(f"{state.session} ran in place, so it cannot be resumed.", hint)
    if state.report and not state.report.resumable:
        raise Refusal(f"{state.session} is finished: {state.report.summary}", hint)


def recorded_check(state: SessionState) -> str | None:
    """The check of a run. Refuses one that was not recorded whole."""
    assert state.run
    if PLACEHOLDER in (state.run.started.check or ""):
        raise KorgError(
            "The run's check held a secret, which was not recorded.", "Give it again with --check."
        )
    return state.run.started.check


def _resume_point(
    project: Project, state: SessionState, more: Spending, check: str | None
) -> "RunStart":
    """Where a run goes on from. Each part of `more` that is not 0 is what it may still spend."""
    from korg.runtime.leader import RunStart, recorded_prices

    started = RunStarted.last(project.ledger, session=state.session)
    assert started
    recorded = started.check
    # Work is found again by its check, so with another one all of it would be done anew.
    if check and recorded not in (
        check,
        redact_text(check),
        redact_text(check, project.secrets.values()),
    ):
        stays = f"is `{recorded}`" if recorded else "is none"
        raise KorgError(f"The run's check {stays}, and stays so.", "Start a new campaign.")
    check = check or recorded_check(state)
    assert state.run
    prompt = state.prompts[state.run.prompt]
    cost = sum(filter(None, recorded_prices(project.ledger, state.session, prompt.seq)))
    spent = Spending(state.run.charged_steps, prompt.counts.tokens or 0, state.run.active_ms, cost)
    amounts = started.limits.convert(Spending), spent, more
    parts = zip(*map(msgspec.structs.astuple, amounts), strict=True)
    limits = Spending(*(used + extra if extra else limit for limit, used, extra in parts))
    if reason := RunBudget(limits, spent).exhausted():
        raise Refusal(
            reason, "Give it more with --max-cost, --max-time, --max-steps or --max-tokens."
        )
    event = project.ledger.event(prompt.seq)
    flags = _with_earlier_flags(more, Settings(), started)
    return RunStart(
        event, started.base, check, limits, spent, started.carried, started.warnings, flags
    )
