"""Measures each candidate in a fresh worktree, and ranks the candidates by those measurements."""

import re
from dataclasses import dataclass

from korg.history.control import Capability
from korg.history.events import Candidate, CheckResult, DriftScored, ModelOpinion, PlannedCriterion
from korg.ledger.canonical import Json
from korg.runtime.campaign.building import Attempt
from korg.runtime.campaign.drift import diff_text, record_drift
from korg.runtime.campaign.evidence import Verdict, find_verdict
from korg.runtime.checks import badness, compare, doubt_about, is_test, sandbox_refusal
from korg.runtime.leader import Attestation, Dispatcher, ToolUse, attest, hunks_of
from korg.runtime.loop import asks_for_a_fix_and_more, definitions, language_of
from korg.runtime.protocol import Contract, Criterion, Measure, Opinion, Stop, wording_of
from korg.workspace.objects import Store

_STUB = re.compile(rb"NotImplemented(?:Error|Exception)|\b(?:todo|unimplemented)!|\bTODO\b")
# A function that only says that it is not written. In a base class, a method may be meant so.
_UNWRITTEN = re.compile(
    rb'^(?P<method> +)?(?:async )?def [^\n]*:\s*(?:"""[^"]*"""\s*)?'
    rb"(?:(?:#[^\n]*\n\s*)*raise NotImplementedError|(?:pass|\.\.\.) *# *TODO"
    rb"|# *TODO[^\n]*\n\s*(?:pass|\.\.\.)$)"
    rb"|\b(?:fn|func|function) [^\n{]*\{\s*"
    rb"(?:(?:todo|unimplemented)!|(?:panic|throw new Error)\(.(?i:not implemented|todo))",
    re.MULTILINE,
)
_WANTS_A_STUB = re.compile(r"stub|skeleton|scaffold|placeholder|implemented|todo", re.IGNORECASE)


@dataclass(frozen=True)
class MeasuredCandidate:
    attempt: Attempt
    attestation: Attestation
    # The check as the candidate left the tests, and the one that decides: with the user's own
    # tests put back, unless test changes were allowed.
    own_check: ToolUse
    check: ToolUse
    verdict: Verdict
    drift: DriftScored
    # What was recorded of it, and the seq of that event.
    body: Candidate
    seq: int
    # Whether the task asks for a fix and more, and nothing shows that the rest was built.
    lacks_a_part: bool
    # The files in which it adds a function that is not written.
    stubs: list[str]

    @property
    def own_command(self) -> str | None:
        """The check that ran. In a project that had no tests, it was detected on the candidate."""
        return self.own_check.outcome.result_as(CheckResult).command or None

    @property
    def unmet(self) -> list[PlannedCriterion]:
        return [criterion for criterion in self.body.criteria or () if criterion.met is False]

    @property
    def blocked(self) -> bool:
        return bool(self.attempt.unresolved or self.drift.blocked)

    @property
    def passes(self) -> bool:
        tests = self.verdict.deciding
        return tests.ran and not (tests.failing or self.body.weakened)

    @property
    def is_shown_done(self) -> bool:
        """Whether a test shows the change, or the builder said `done` and no criterion failed."""
        is_shown = bool(self.verdict.evidence) and not self.lacks_a_part
        return not self.stubs and (is_shown or (self.attempt.stop.said_done and not self.unmet))

    @property
    def flawless(self) -> bool:
        return self.passes and not (self.unmet or self.blocked or self.body.unfinished)

    def sort_key(self) -> tuple[int | bool, ...]:
        """Lower is better. A model's opinion only breaks a tie between equal measurements."""
        return (
            not self.passes,
            bool(self.verdict.own.failing) or not self.verdict.own.ran,
            self.blocked,
            self.passes and bool(self.body.unfinished),
            self.passes and not self.is_shown_done,
            badness(self.check.outcome),
            len(self.unmet),
            self.attestation.lines_added + self.attestation.lines_removed,
            -self.body.model_opinion.score if self.body.model_opinion else 0,
        )

    def summary(self) -> Json:
        """Its entry in the report's ranking."""
        fields = self.body.fields().items()
        more = {"seq": self.seq, "check_doubt": doubt_about(self.check.outcome)}
        return {k: v for k, v in fields if k not in ("base", "tree", "changes")} | more


def judge(
    dispatcher: Dispatcher,
    attempt: Attempt,
    contract: Contract,
    baseline: ToolUse,
    *,
    in_place: bool = False,
) -> MeasuredCandidate:
    """Measure an attempt and record it as a candidate. The worktree holds only what would land.

    Work that was done `in_place` is measured in the user's folder, and is no candidate to land.
    """
    leader, criteria = dispatcher.leader, contract.criteria
    attestation = attest(leader.store, leader.base, attempt.tree, leader.check)
    task, diff = leader.order.task, diff_text(leader.store, attestation.changes)
    swarm = Capability.SWARM in leader.mode.capabilities and dispatcher.takes_advice
    job = Measure(criteria, task, diff if swarm else "")
    work = dispatcher.work(attempt.name, job, None if in_place else attempt.tree)
    own_check = check = work.uses[0]
    tests_are_fixed = not leader.order.allow_test_changes
    plan, before = wording_of(contract.packages, criteria), baseline.outcome
    own = compare(before, own_check.outcome, task, plan)
    if tests_are_fixed and own.ran and not own.unfixed and attestation.tests_changed:
        name = f"{attempt.name}-original-tests"
        check = dispatcher.measure(name, attestation.tree_with_original_tests)
    verdict = find_verdict(
        dispatcher,
        attempt.name,
        attestation,
        plan,
        before,
        own_check.outcome,
        check.outcome,
        finished=attempt.stop.reason == "finished",
    )
    weakened = verdict.deciding.weakened or verdict.own.weakened
    drift = record_drift(leader, attempt.name, diff, baseline.outcome, attempt.tree)
    runs, opinion = iter(work.uses[1:]), work.findings(Opinion)
    body = Candidate(
        attestation.base,
        attestation.tree,
        attestation.changes,
        check.outcome.verdict,
        name=attempt.name,
        approach=attempt.approach,
        check_with_own_tests=own_check.outcome.verdict,
        tests_changed=attestation.tests_changed,
        weakened=weakened if tests_are_fixed and not verdict.deciding.failing else None,
        unfinished=attempt.stop.reason != "finished",
        unresolved=list(attempt.unresolved),
        criteria=[_measured(each, next(runs) if each.command else None) for each in criteria],
        files_changed=len(attestation.changes),
        lines_added=attestation.lines_added,
        lines_removed=attestation.lines_removed,
        model_opinion=ModelOpinion.like(opinion) if opinion else None,
    )
    seq = 0 if in_place else leader.record_candidate(body, check.outcome).event.seq
    lacks_a_part = asks_for_a_fix_and_more(task) and (
        _falls_short(leader.store, attestation) or any(c.met is False for c in body.criteria or ())
    )
    lacks_a_part |= bool(attempt.stop.findings.get("unconfirmed"))
    stubs = [] if _WANTS_A_STUB.search(task) else _stubs(leader.store, attestation, attempt.stop)
    return MeasuredCandidate(
        attempt, attestation, own_check, check, verdict, drift, body, seq, lacks_a_part, stubs
    )


def _stubs(store: Store, attestation: Attestation, stop: Stop) -> list[str]:
    def count(oid: str | None) -> int:
        found = _UNWRITTEN.finditer(store.read_small(oid))
        return sum(not (each["method"] and stop.said_done) for each in found)

    sources = (c for c in attestation.changes if language_of(c.path) and not is_test(c.path))
    return [change.path for change in sources if count(change.after) > count(change.before)]


def _falls_short(store: Store, attestation: Attestation) -> bool:
    """Whether the change adds a stub, or is in one place and defines nothing new."""
    hunks = [hunk for change in attestation.changes for hunk in hunks_of(store, change)]
    if any(_STUB.search(b"".join(h.new)) and not _STUB.search(b"".join(h.old)) for h in hunks):
        return True
    if len(hunks) != 1:
        return False
    old, new = (b"".join(side).decode(errors="replace") for side in (hunks[0].old, hunks[0].new))
    return definitions(new) <= definitions(old)


def _measured(criterion: Criterion, run: ToolUse | None) -> PlannedCriterion:
    is_refused = run and (run.outcome.denied or sandbox_refusal(run.outcome))
    met = run.outcome.success if run and not is_refused else None
    return PlannedCriterion(criterion.text, criterion.command, met)
