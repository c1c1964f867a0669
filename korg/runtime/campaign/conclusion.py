"""Whether the best candidate lands, and why not if it does not."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from korg.errors import Refusal
from korg.history.modes import Capability
from korg.history.resolver import LANDING_LEASE, release, try_acquire
from korg.history.runs import LAND
from korg.runtime.campaign.arena import Candidate
from korg.runtime.crew import Crew
from korg.runtime.landing import land, merged_tree
from korg.runtime.leader import LEADER, Leader, without_environment
from korg.runtime.measuring import measure, verdict
from korg.runtime.report import Report

_LEASE_MARGIN_SECONDS = 120


def conclude(crew: Crew, best: Candidate, report: Report) -> Report:
    leader = crew.leader
    warnings = [*report.warnings, *(f"A criterion is not met: {c.text}" for c in best.unmet)]
    if best.drift["flagged"]:
        warnings.append("The change looks unrelated to the task. That is a rough signal: read it.")
    if report.check_before == "unavailable" and best.passes:
        warnings.append(
            "No check could run before, so the change was judged by what it added itself."
        )
    report = replace(report, check=verdict(best.check), candidate=best.seq, warnings=warnings)
    fault = _fault(best, report)
    if Capability.LANDING not in leader.mode.capabilities:
        what = "Research" if Capability.CODE_INDEX in leader.mode.capabilities else "The preview"
        summary = f"{what} is done, and your folder is untouched. {fault or _caveat(best)}".strip()
        return replace(report, summary=summary, success=what == "Research" or not fault)
    if obstacle := fault or _without_leave(leader, best):
        return replace(report, summary=f"Nothing landed. {obstacle}")
    try:
        landing = _land(crew, best)
    except Refusal as refusal:
        return replace(report, summary=refusal.message, hint=refusal.hint)
    caveat = _caveat(best)
    summary = f"Landed as uncommitted changes.{caveat and ' '}{caveat}"
    return replace(
        report,
        summary=summary,
        hint=None,
        success=True,
        landed=True,
        resumable=False,
        landing=landing,
    )


def _fault(best: Candidate, report: Report) -> str | None:
    """What no approval within the run can make up for."""
    if best.attempt.unresolved:
        return f"Conflicts between packages remain in {', '.join(best.attempt.unresolved)}."
    if best.drift["blocked"]:
        return "The change drifts from the task, and the policy blocks that."
    own = verdict(best.own_check)
    if own == "failed":
        return "The check fails."
    if own == "unavailable" != report.check_before:
        return "The check no longer runs."
    return None


def _caveat(best: Candidate) -> str:
    if not best.own_check.outcome.success:
        return "It is unchecked: there is no check to run."
    if not best.check.outcome.success:
        return "The check passes only with the changed tests."
    return best.weakened or ""


def _without_leave(leader: Leader, best: Candidate) -> str | None:
    caveat = _caveat(best)
    if leader.attended:
        decision = leader.ask("landing", {"candidate": best.seq, "caveat": caveat})
        return None if decision.choice == "approve" else "The landing was rejected."
    if not caveat:
        return None
    if best.own_check.outcome.success:
        return f"{caveat} --allow-test-changes accepts that."
    return None if leader.order.unchecked else f"{caveat} --yes accepts that."


def _land(crew: Crew, best: Candidate) -> int:
    """Campaigns land in turn, and each is checked together with what landed since it began."""
    leader, ledger = crew.leader, crew.leader.ledger
    # A crash may have come between the landing and the run's last event.
    for landing in ledger.find(tool=LAND, after=best.seq):
        if landing.args["candidate"] == best.seq:
            return landing.seq
    candidate = ledger.event(best.seq)
    with _landing_lease(leader):
        overtaken = any(ledger.find(tool=LAND, after=leader.prompt.seq))
        if overtaken and best.own_check.outcome.success:
            with leader.project.lock.held():
                present = without_environment(leader.project, leader.recorder.observe().tree)
            together = measure(crew, "together", merged_tree(leader.store, candidate, present))
            if not together.outcome.success:
                raise Refusal(
                    "Nothing landed. The check fails together with what another run has landed."
                )
        leader.go_on()
        return land(leader.recorder, candidate, LEADER).seq


@contextmanager
def _landing_lease(leader: Leader) -> Iterator[None]:
    seconds = round(leader.settings.check.timeout_seconds) + _LEASE_MARGIN_SECONDS
    while not try_acquire(leader.recorder, LANDING_LEASE, seconds, leader.where):
        leader.pause()
    try:
        yield
    finally:
        release(leader.recorder, LANDING_LEASE, leader.where)
