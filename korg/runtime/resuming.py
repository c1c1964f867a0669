"""Finding a run that stopped early, and the footing on which it goes on."""

from dataclasses import dataclass

import msgspec

from korg.errors import KorgError, Refusal
from korg.history.project.projects import Project
from korg.history.read.listing import session_named
from korg.history.runs import RUN_STARTED
from korg.history.sessions.campaigns import RunView, run_view
from korg.ledger.redaction import PLACEHOLDER
from korg.runtime.leader.budget import RunBudget, Spending
from korg.runtime.leader.leader import Order, RunStart
from korg.runtime.leader.tape import fingerprint


@dataclass(frozen=True)
class Unfinished:
    view: RunView
    order: Order


def run_named(project: Project, prefix: str | None) -> str:
    """The session of korg's own run that starts with `prefix`, or the latest."""
    sessions = [event.session for event in project.ledger.find(type=RUN_STARTED)]
    if not sessions:
        raise KorgError(
            "korg has made no run in this project.", "Start one with `korg --goal TASK`."
        )
    return sessions[-1] if prefix is None else session_named(prefix, sessions)


def unfinished(project: Project, prefix: str | None) -> Unfinished:
    view = run_view(project, run_named(project, prefix))
    args = project.ledger.unpack(project.ledger.event(view.seq).args)
    order = msgspec.convert(args | {"task": args["prompt"]}, Order)
    if view.status in ("running", "waiting"):
        raise Refusal(f"{view.session} is still running.", "`korg status` shows where it stands.")
    if order.kind != "campaign":
        raise Refusal(f"{view.session} ran in place, so it cannot be resumed.", "Run it again.")
    if view.report and not view.report["resumable"]:
        raise Refusal(f"{view.session} is finished: {view.report['summary']}")
    return Unfinished(view, order)


def footing_of(project: Project, view: RunView, more: Spending, check: str | None) -> RunStart:
    """Each part of `more` that is not zero is how much the run may spend from here."""
    ledger = project.ledger
    started = ledger.last(type=RUN_STARTED, session=view.session)
    assert started
    recorded = ledger.unpack(started.body["check"])
    # Work is found again by its check, so with another one all of it would be done anew.
    if check and fingerprint(check) != fingerprint(recorded):
        kept = f"is `{recorded}`" if recorded else "is none"
        raise KorgError(f"The run's check {kept}, and stays so.", "Start a new campaign.")
    check = check or recorded
    if PLACEHOLDER in (check or ""):
        raise KorgError(
            "The run's check held a secret, which was not recorded.", "Give it again with --check."
        )
    spent = Spending(view.steps, view.tokens, view.active_ms)
    parts = zip(
        *map(msgspec.structs.astuple, (Spending(**started.body["limits"]), spent, more)),
        strict=True,
    )
    limits = Spending(*(used + extra if extra else limit for limit, used, extra in parts))
    if reason := RunBudget(limits, spent).exhausted():
        raise Refusal(reason, "Give it more with --max-time, --max-steps or --max-tokens.")
    return RunStart(ledger.event(view.seq), started.body["base"], check, limits, spent)
