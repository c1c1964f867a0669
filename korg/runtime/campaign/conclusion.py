"""Lands the best candidate in the user's folder, or says why it does not land."""

from collections.abc import Iterator
from dataclasses import replace

from korg.errors import Refusal
from korg.history.control import LANDING_LEASE, Capability, release, try_acquire
from korg.history.events import LAND, Actor, AgentToolCall, ApprovalRequested, CheckResult, LandArgs
from korg.history.restore import Landing, apply, candidate_at
from korg.runtime.campaign.arena import MeasuredCandidate
from korg.runtime.checks import WHOLE_CHECK, compare_without_goal, doubt_about, sandbox_refusal
from korg.runtime.leader import (
    Dispatcher,
    Leader,
    RunReport,
    SentBack,
    with_notes,
    without_environment,
)
from korg.text import count, some
from korg.workspace.trees import changes

_LEASE_MARGIN_SECONDS = 120
# A file that changes all the time, such as a log, must not hold a landing back for ever.
_MERGED_CHECKS = 2
# Each merged check that fails is followed by a check of the user's edits alone.
_LEASED_CHECKS = 2 * _MERGED_CHECKS


def conclude(dispatcher: Dispatcher, best: MeasuredCandidate, report: RunReport) -> RunReport:
    leader = dispatcher.leader
    report = with_notes(report, dispatcher.uses, dispatcher.scratch)
    report = replace(_with_tests(report, best), candidate=best.seq)
    warnings = report.warnings
    fault, caveat = _fault(best), _said_of(best)
    if Capability.LANDING not in leader.mode.capabilities:
        what = "Research" if Capability.CODE_INDEX in leader.mode.capabilities else "The preview"
        state = "stopped early" if report.resumable else "is done"
        fault = fault or _unfinished(best)
        summary = f"{what} {state}, and your folder is untouched. {fault or caveat}".strip()
        success = not report.resumable and (what == "Research" or not fault)
        return replace(report, summary=summary, success=success)
    # Work that broke the check after a remark goes back to the user, who may have another.
    asks = not fault or (fault == best.verdict.own.failure and leader.remarks.were_made)
    if obstacle := _not_approved(leader, best, warnings, fault) if asks else fault:
        return replace(report, summary=f"Nothing landed. {obstacle}")
    seconds = _LEASED_CHECKS * round(leader.settings.check.timeout_seconds) + _LEASE_MARGIN_SECONDS
    while not try_acquire(leader.recorder, LANDING_LEASE, seconds, leader.where):
        leader.pause()
    try:
        report = replace(report, landed=True, landing=_land(dispatcher, best, warnings))
    except Refusal as refusal:
        return replace(report, summary=refusal.message, hint=refusal.hint)
    finally:
        release(leader.recorder, LANDING_LEASE, leader.where)
    summary = f"Landed as uncommitted changes. {fault or caveat}".strip()
    return replace(report, summary=summary, hint=None, success=not fault, resumable=False)


def conclude_in_place(best: MeasuredCandidate, report: RunReport) -> RunReport:
    """Judge work that is in the user's folder already, by the rules for an unattended landing."""
    report = replace(_with_tests(report, best), landed=True)
    if best.verdict.own.failing:
        report = replace(report, check="failed")
    weakened = _caveat(best) if best.verdict.own.ran else None
    obstacle = _fault(best) or weakened or _unfinished(best) or _untried(best)
    said = obstacle or _said_of(best) or "The check passes."
    return replace(report, summary=f"The change is in your folder. {said}", success=not obstacle)


def _with_tests(report: RunReport, best: MeasuredCandidate) -> RunReport:
    verdict = best.verdict
    return replace(
        report,
        check=best.check.outcome.verdict,
        check_doubt=doubt_about(best.check.outcome),
        warnings=[*report.warnings, *_warnings(best, report)],
        check_command=report.check_command or best.own_command,
        evidence=verdict.evidence,
        failing=verdict.own.failing or verdict.deciding.failing,
        still_failing=verdict.deciding.still_failing,
        flaky=sorted({*verdict.flaky, *best.attempt.stop.findings.get("flaky", ())}),
    )


def _warnings(best: MeasuredCandidate, report: RunReport) -> Iterator[str]:
    for criterion in best.body.criteria or ():
        if criterion.met is False:
            yield f"A criterion is not met: {criterion.text}"
        elif criterion.met is None and criterion.command:
            yield f"A criterion was not measured, as its command was refused: {criterion.text}"
    if best.verdict.not_run and best.check.outcome.result_as(CheckResult).tests:
        yield f"The check may not run {some(best.verdict.not_run)}: it counts no new test."
    if best.drift.flagged:
        yield "The change looks unrelated to the task. That is a rough signal: read it."
    if report.check_before == "unavailable" and best.passes:
        yield "No check could run before, so the change was judged by what it added itself."


def _fault(best: MeasuredCandidate) -> str | None:
    """Why the candidate is not offered for landing, or None."""
    if best.attempt.unresolved:
        return f"Conflicts between packages remain in {', '.join(best.attempt.unresolved)}."
    if best.drift.blocked:
        return "The change drifts from the task, and the policy blocks that."
    return sandbox_refusal(best.own_check.outcome) or best.verdict.own.failure


def _unfinished(best: MeasuredCandidate) -> str | None:
    """Why the work does not count as finished, or None. Only the user can overrule it."""
    stop = best.attempt.stop
    if stop.cut_short:
        return "The work was cut short."
    if best.body.unfinished:
        return f"The work is not finished. {stop.detail}".strip()
    if best.stubs:
        return f"The work is not finished. It leaves a stub in {some(best.stubs)}."
    if best.is_shown_done:
        return None
    if best.verdict.evidence:
        why = "a criterion is not met" if best.unmet else "the builder did not call it done"
        return f"The tests show a fix, but the task asks for more, and {why}."
    if stop.said_done:
        return "No test shows the change, and a criterion is not met."
    return "No test shows the change, and the builder did not call it done."


def _untried(best: MeasuredCandidate) -> str | None:
    """An objection if untested work rests on a model without tools, which agrees to anything."""
    if best.attempt.stop.findings.get("untried") and (unshown := _unshown(best)):
        return f"No test shows {unshown}, and a model without tools cannot try its work."
    return None


def _unshown(best: MeasuredCandidate) -> str | None:
    """Names the work that no test shows, if there is any."""
    if not best.verdict.evidence:
        return "the change"
    return "more than the fix" if best.lacks_a_part else None


def _caveat(best: MeasuredCandidate) -> str:
    if not best.verdict.own.ran:
        return "It is unchecked: there is no check to run."
    if best.verdict.deciding.failing:
        return "The check passes only with the changed tests."
    return best.body.weakened or ""


def _said_of(best: MeasuredCandidate) -> str:
    """All that the user should know before they trust the change."""
    doubt, verdict = doubt_about(best.check.outcome), best.verdict
    said = [_caveat(best) or (doubt and f"It is unproven: {doubt}."), _unfinished(best)]
    if best.is_shown_done and (unshown := _unshown(best)):
        word = f"No test shows {unshown}: it rests on the builder's word that it is done."
        said.append(_untried(best) or word)
    if old := verdict.deciding.still_failing:
        said.append(f"The check still has {count(len(old), 'old failure')} outside the goal.")
    elif best.passes and not best.check.outcome.success:
        said.append("The check failed only in flaky tests.")
    return " ".join(filter(None, said))


def _not_approved(
    leader: Leader, best: MeasuredCandidate, warnings: list[str], fault: str | None
) -> str | None:
    caveat = _caveat(best)
    said = f"After your remark, the work fails its check. {fault}" if fault else _said_of(best)
    request = ApprovalRequested("landing", candidate=best.seq, caveat=said, warnings=warnings)
    request = request.replace(summary=best.attempt.stop.claim, check=_check_lines(leader, best))
    if decision := leader.ask(request):
        if decision.choice == "amend":
            raise SentBack(decision.text)
        return None if decision.choice == "approve" else fault or "The landing was rejected."
    if fault:
        return fault
    if caveat and best.verdict.own.ran and not best.body.unfinished:
        return f"{caveat} --allow-test-changes accepts that."
    if unfinished := _unfinished(best):
        return unfinished
    doubt = caveat or _untried(best)
    return f"{doubt} --yes accepts that." if doubt and not leader.order.unchecked else None


def _check_lines(leader: Leader, best: MeasuredCandidate) -> list[str]:
    command, verdict = leader.check or best.own_command, best.verdict
    tests = {
        "passes only with the change": verdict.evidence,
        "still failing, as before": verdict.deciding.still_failing,
        "flaky": verdict.flaky,
    }
    lines = [f"{best.body.check}: {command}"] if command else []
    return lines + [f"{label}: {some(names)}" for label, names in tests.items() if names]


def _land(dispatcher: Dispatcher, best: MeasuredCandidate, warnings: list[str]) -> int:
    """Check the change with the folder's latest edits and land it. Needs the landing lease."""
    leader, ledger = dispatcher.leader, dispatcher.leader.ledger
    merge, present = Landing(candidate_at(ledger, best.seq)), _present(leader)
    # Before a resume it may have landed, by this run or by `korg apply`, and been rewound.
    if merge.is_in(leader.store, present):
        for landing in ledger.find(tool=LAND, after=best.seq, newest_first=True):
            if AgentToolCall.of(landing, ledger).args_as(LandArgs).candidate == best.seq:
                return landing.seq
    checked = leader.base
    for _ in range(_MERGED_CHECKS):
        if present == checked or not best.verdict.own.ran:
            break
        together = dispatcher.measure("together", merge.merged_into(leader.store, present))
        tests = compare_without_goal(best.own_check.outcome, together.outcome, best.verdict.flaky)
        if tests.ran and tests.failing:
            # What fails in the user's edits alone is not the change's fault, unless it is its goal.
            alone = dispatcher.measure("edits-alone", present, best.own_command).outcome
            theirs = set(compare_without_goal(alone, together.outcome).still_failing)
            theirs -= {WHOLE_CHECK, *best.verdict.evidence, *best.verdict.own.fixed}
            if excused := [name for name in tests.broken if name in theirs]:
                tests = tests._replace(broken=[n for n in tests.broken if n not in theirs])
                warnings.append(f"Your latest edits fail without the change too: {some(excused)}.")
        if failure := tests.failure:
            raise Refusal(
                f"Nothing landed. {failure} That is together with the edits made meanwhile.",
                f"`korg show {together.seq}` has the check's output.",
            )
        checked, present = present, _present(leader)
    if present != checked and best.verdict.own.ran:
        late = some([each.path for each in changes(leader.store, checked, present)])
        warnings.append(f"The check has not seen the latest edits to {late}.")
    leader.raise_if_stopped()
    return apply(leader.recorder, merge, Actor.LEADER).event.seq


def _present(leader: Leader) -> str:
    with leader.project.lock.held():
        return without_environment(leader.project, leader.recorder.observe().tree)
