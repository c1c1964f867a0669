"""The arena: candidates are measured in fresh worktrees, and ranked by what was measured."""

from dataclasses import dataclass, replace

import msgspec

from korg.history.control.modes import Capability
from korg.history.runs import ARENA, CANDIDATE, DRIFT_SCORED
from korg.ledger.canonical import Json
from korg.runtime.campaign.building import Attempt
from korg.runtime.campaign.drift import diff_text, failing_output, score_drift
from korg.runtime.checks.counts import weakened
from korg.runtime.checks.failures import badness
from korg.runtime.leader.attestation import Attestation, attest
from korg.runtime.leader.dispatcher import Dispatcher
from korg.runtime.leader.leader import Leader
from korg.runtime.leader.measuring import measure, verdict
from korg.runtime.leader.tape import ToolUse
from korg.runtime.protocol.jobs import Criterion, Measure, Opinion


@dataclass(frozen=True)
class MeasuredCandidate:
    attempt: Attempt
    attestation: Attestation
    # The check as the candidate left the tests, and the one that decides: with the user's own
    # tests put back, unless test changes were allowed.
    own_check: ToolUse
    check: ToolUse
    # Each criterion, and whether its command passed. None where nothing was measured.
    criteria: list[tuple[Criterion, bool | None]]
    opinion: Opinion | None
    drift: Json
    # Why a pass proves less than the check did before: fewer tests ran.
    weakened: str | None
    # A builder was cut short, and the check cannot show that the task is done all the same.
    unfinished: bool = False
    # Of its event, once that is recorded.
    seq: int = 0

    @property
    def unmet(self) -> list[Criterion]:
        return [criterion for criterion, met in self.criteria if met is False]

    @property
    def blocked(self) -> bool:
        return bool(self.attempt.unresolved or self.drift["blocked"])

    @property
    def passes(self) -> bool:
        return self.check.outcome.success and not self.weakened

    @property
    def flawless(self) -> bool:
        return self.passes and not (self.unmet or self.blocked or self.unfinished)

    def sort_key(self) -> tuple[int | bool, ...]:
        """Lower is better. An opinion only parts candidates that measure the same."""
        return (
            not self.passes,
            not self.own_check.outcome.success,
            self.blocked,
            self.passes and self.unfinished,
            badness(self.check.outcome),
            len(self.unmet),
            self.attestation.lines_added + self.attestation.lines_removed,
            -self.opinion.score if self.opinion else 0,
        )

    def summary(self) -> Json:
        return {
            "name": self.attempt.name,
            "approach": self.attempt.approach,
            "check": verdict(self.check),
            "check_with_own_tests": verdict(self.own_check),
            "tests_changed": self.attestation.tests_changed,
            "weakened": self.weakened,
            "unfinished": self.unfinished,
            "unresolved": list(self.attempt.unresolved),
            "criteria": [msgspec.to_builtins(c) | {"met": met} for c, met in self.criteria],
            "files_changed": len(self.attestation.changes),
            "lines_added": self.attestation.lines_added,
            "lines_removed": self.attestation.lines_removed,
            "model_opinion": msgspec.to_builtins(self.opinion),
        }


def judge(
    dispatcher: Dispatcher, attempt: Attempt, criteria: tuple[Criterion, ...], baseline: ToolUse
) -> MeasuredCandidate:
    """A fresh worktree holds only what would land, whatever else the builder left in its own."""
    leader = dispatcher.leader
    attestation = attest(leader.store, leader.base, attempt.tree, leader.check)
    task, diff = leader.order.task, diff_text(leader.store, attestation.changes)
    swarm = Capability.SWARM in leader.mode.capabilities
    work = dispatcher.work(
        attempt.name, Measure(criteria, task, diff if swarm else ""), attempt.tree
    )
    own_check = check = work.uses[0]
    if (
        own_check.outcome.success
        and attestation.tests_changed
        and not leader.order.allow_test_changes
    ):
        check = measure(
            dispatcher, f"{attempt.name}-original-tests", attestation.tree_with_original_tests
        )
    runs = iter(work.uses[1:])
    results = [(c, _met(next(runs)) if c.command else None) for c in criteria]
    opinion = work.findings(Opinion)
    drift = leader.note(
        DRIFT_SCORED,
        {"subject": "diff", "of": attempt.name, "tree": attempt.tree},
        lambda: score_drift(task, diff, "diff", leader.settings, failing_output(baseline.outcome)),
    )
    judged_by_count = check.outcome.success and not leader.order.allow_test_changes
    weaker = weakened(baseline.outcome, check.outcome) if judged_by_count else None
    proven = attempt.packages == 1 and verdict(baseline) == "failed" and check.outcome.success
    unfinished = attempt.stop.cut_short and not proven
    candidate = MeasuredCandidate(
        attempt, attestation, own_check, check, results, opinion, drift.body, weaker, unfinished
    )
    fields = candidate.summary() | attestation.candidate_fields()
    return replace(candidate, seq=leader.note(CANDIDATE, fields).seq)


def rank(
    leader: Leader, round_number: int, candidates: list[MeasuredCandidate]
) -> list[MeasuredCandidate]:
    """The best first. Of equals, the earlier rival wins, so timing never decides."""
    ranked = sorted(candidates, key=MeasuredCandidate.sort_key)
    if ranked:
        leader.note(ARENA, {"round": round_number, "ranking": [each.seq for each in ranked]})
    return ranked


def _met(run: ToolUse) -> bool | None:
    return None if "denied" in run.outcome.result else run.outcome.success
