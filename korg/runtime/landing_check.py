"""Checks what `korg apply` is about to land, merged with the folder as it is now."""

from typing import NamedTuple

from korg.history.events import (
    CHECK,
    AgentToolCall,
    Candidate,
    CheckResult,
    Contract,
    PromptArgs,
    RunStarted,
    SessionResult,
)
from korg.history.project import Project
from korg.history.restore import Preview
from korg.ledger.canonical import MAX_SAFE_INTEGER, Json
from korg.ledger.confinement import Confinement
from korg.ledger.events import PROMPT, SESSION_COMPLETE
from korg.ledger.redaction import PLACEHOLDER
from korg.policy import Rules
from korg.runtime.checks import Comparison, compare, compare_without_goal, doubt_about
from korg.runtime.commands import Runner
from korg.runtime.leader import read_tapes, temporary_worktrees, without_environment
from korg.runtime.loop import Toolbox
from korg.runtime.protocol import Criterion, Outcome, Package, wording_of
from korg.runtime.sandbox import choose_sandbox, confinement
from korg.settings import Settings
from korg.text import count

_NO_CHECK = Outcome(False, {})


class LandingCheck(NamedTuple):
    """The check on the merged files, and how it compares with the check before the change."""

    outcome: Outcome
    tests: Comparison
    sandbox: Confinement
    # Whether the candidate's run found that the user's own tests fail with it.
    needs_changed_tests: bool = False

    @property
    def verdict(self) -> str:
        """As the check exited. It has failed if it no longer runs, or needs the changed tests."""
        return "failed" if self.tests.failing or self.needs_changed_tests else self.outcome.verdict

    def facts(self) -> Json:
        """Its keys in the output of `--json`."""
        tests = {"failing": self.tests.failing, "still_failing": self.tests.still_failing}
        return {"check": self.verdict, "sandboxes": [self.sandbox.as_json()]} | tests

    @property
    def summary(self) -> str:
        if failure := self.tests.failure:
            return failure
        if not self.tests.ran:
            return "It is unchecked: there is no check to run."
        if self.needs_changed_tests:
            return "The check passes only with the changed tests."
        if doubt := doubt_about(self.outcome):
            return f"It is unproven: {doubt}."
        if old := self.tests.still_failing:
            return f"The check has {count(len(old), 'old failure')} and no new one."
        return "The check passes." if self.outcome.success else "Only flaky tests fail."


def check_candidate(
    project: Project, settings: Settings, candidate: Candidate, shown: Preview
) -> LandingCheck:
    """Run the check of the candidate's run, and judge it as that run would."""
    ledger, session = project.ledger, candidate.event.session
    # A session with follow-ups has a task and a baseline for each prompt.
    prompt = AgentToolCall.last(ledger, session=session, tool=PROMPT, through=candidate.event.seq)
    following = next(ledger.find(session=session, tool=PROMPT, after=candidate.event.seq), None)
    first = prompt.event.seq if prompt else 0
    last = following.seq if following else MAX_SAFE_INTEGER
    started = RunStarted.last(ledger, session=session, after=first, through=last)
    command = started.check if started else None
    # A check that held a secret was not recorded whole.
    if not command or PLACEHOLDER in command:
        command = settings.check.command
    outcome, sandbox = _run(project, settings, shown.plan.target.tree, command)
    tapes = (tape for tape in read_tapes(ledger, session).values() if tape.seq > first)
    baselines = (use.outcome for tape in tapes if tape.worker == "baseline" for use in tape.uses)
    end = AgentToolCall.last(
        ledger, session=session, tool=SESSION_COMPLETE, after=first, through=last
    )
    contract = Contract.last(ledger, session=session, after=first, through=last)
    task = prompt.args_as(PromptArgs).prompt if prompt else ""
    flaky = end.result_as(SessionResult).flaky if end else None
    plan = _wording(contract) if contract else ""
    tests = compare(next(baselines, _NO_CHECK), outcome, task, plan, flaky or ())
    is_changed = (candidate.check, candidate.check_with_own_tests) == ("failed", "passed")
    return LandingCheck(outcome, tests, sandbox, is_changed)


def check_fork(project: Project, settings: Settings, shown: Preview) -> LandingCheck:
    """Run the project's check. A fork has no goal, so only a new failure counts against it."""
    outcome, sandbox = _run(project, settings, shown.plan.target.tree, settings.check.command)
    if outcome.verdict != "failed":
        return LandingCheck(outcome, compare(_NO_CHECK, outcome), sandbox)
    command = outcome.result_as(CheckResult).command or None
    before, _ = _run(project, settings, shown.plan.present.tree, command)
    return LandingCheck(outcome, compare_without_goal(before, outcome), sandbox)


def _wording(contract: Contract) -> str:
    packages = [Package(each.id, each.task) for each in contract.packages]
    return wording_of(packages, [Criterion(each.text, each.command) for each in contract.criteria])


def _run(
    project: Project, settings: Settings, tree: str, command: str | None
) -> tuple[Outcome, Confinement]:
    """Run the check in a worktree, so that it leaves nothing in the user's folder."""
    policy = settings.policy
    sandbox = choose_sandbox(policy, project.root, command)
    with (
        temporary_worktrees(project, "check") as worktrees,
        worktrees.worktree("merged", without_environment(project, tree)) as folder,
        Runner(project.root, folder.root, sandbox=sandbox, owner=worktrees.path) as runner,
    ):
        rules, seconds = Rules(policy, project.root), settings.check.timeout_seconds
        tools = Toolbox(folder.root, runner, (), command, seconds, rules, detects_check=True)
        outcome = tools.run(CHECK, {}, seconds).redacted(project.secrets.values())
    return outcome, confinement(sandbox)
