"""Has an outside agent do the builder's job, and runs the check after each of its attempts."""

from collections.abc import Sequence

from korg.history.events import CLIENT, CheckResult, ClientResult
from korg.runtime.checks import compare, is_by_name
from korg.runtime.loop import counts_as_answer, may_ask_for_more, printed_done, say, without_done
from korg.runtime.protocol import Build, Outcome, OutOfBudget, Session, Stop
from korg.runtime.providers import ProviderError
from korg.text import some

TURNS = 3


def build_outside(job: Build, notes: Sequence[str], client: str, session: Session) -> Stop:
    """Runs the client until the task's tests pass. Each run is a new conversation."""
    opening = [say("outside_role"), say("task", task=job.task), *notes]
    # The prompt is on the tape, so a run that an earlier version recorded keeps its own.
    may_remind = is_new = is_by_name(job.check)
    if is_new:
        excused = compare(job.check, job.check, job.task, job.plan).still_failing
        opening += [say("may_still_fail", tests=some(excused, 20))] if excused else []
        opening.append(say("outside_done"))
    news, claim, turns = [_verdict(job.check)], "", 0
    try:
        while turns < TURNS:
            prompt = "\n\n".join(filter(None, [*opening, *news]))
            turn = session.use(CLIENT, {"client": client, "prompt": prompt})
            result = turn.result_as(ClientResult)
            claim = result.claim or claim
            if result.cut_short:
                # The leader refuses the next turn. A resume grants it, and so keeps the work.
                news = [say("outside_cut_short")]
                continue
            said = printed_done(result.claim)
            if said and said.reason != "finished":
                return said
            # Whether a file changed is for the leader to see.
            declared = bool(said and said.answered)
            answered = counts_as_answer(job.task, job.check, declared=declared)
            if declared or answered:
                whole = without_done(claim) or (said.claim if said else "")
                findings = (said.findings if said else {}) | {"answered": answered and bool(whole)}
                return Stop("finished", claim=whole, findings=findings)
            check = session.use("check", {}, by_korg=True)
            tests = compare(job.check, check, job.task, job.plan)
            news = [say("outside_again", text=turn.output), _verdict(check)]
            is_open = is_new and bool(tests.fixed) and may_ask_for_more(job.task, tests.fixed)
            if tests.ran and tests.failing and not job.partial:
                turns += 1
            elif said or (tests.fixed and not is_open) or not may_remind:
                findings = {"unconfirmed": True} if is_open else {}
                return said or Stop("finished", claim=claim, findings=findings)
            else:
                may_remind = False
                news.append(say("outside_say_if_done"))
    except OutOfBudget as error:
        return Stop("out_of_budget", str(error), claim)
    except ProviderError as error:
        return Stop("model_failed", error.message, claim, error.hint)
    return Stop("gave_up", f"The check still fails after {TURNS} turns.", claim)


def _verdict(check: Outcome) -> str:
    command = check.result_as(CheckResult).command
    if check.verdict == "failed":
        return say("check_fails", command=command, output=check.output)
    return say("check_passes", command=command) if check.success else ""
