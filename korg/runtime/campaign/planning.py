"""Turns a task into a contract. Captain proposes it; the Evaluator or the user may object."""

from dataclasses import dataclass

import msgspec

from korg.history.runs import CONTRACT, DRIFT_SCORED
from korg.runtime.campaign.drift import failing_output, plan_text, score_drift
from korg.runtime.leader.dispatcher import Dispatcher
from korg.runtime.leader.leader import Leader
from korg.runtime.leader.tape import ToolUse
from korg.runtime.loop.persona import say
from korg.runtime.protocol.jobs import Contract, Criterion, Inspect, Package, Plan, Review, Survey

DRAFTS = 3


@dataclass(frozen=True)
class RoundInput:
    round: int
    tree: str
    # The check on `tree`.
    check: ToolUse
    survey: Survey | None
    context: str
    # Why earlier rounds fell short.
    feedback: tuple[str, ...] = ()

    def name(self, *words: object) -> str:
        """A worker's name: unique in the run, and the same in a resume."""
        return "-".join(str(word) for word in (*words, self.round > 1 and f"r{self.round}") if word)


class PlanRejected(Exception):
    pass


def as_given(task: str) -> Contract:
    return Contract((Package("task", task),))


def negotiate(dispatcher: Dispatcher, given: RoundInput, earlier: Contract | None) -> Contract:
    """No persona's failure ends the run: without a usable plan, the task stands as given."""
    feedback = given.feedback
    for draft in range(1, DRAFTS + 1):
        drafting = _Draft(dispatcher, given, draft)
        contract = drafting.propose(earlier, feedback)
        if contract is None or (contract == earlier and draft > 1):
            break
        objection = drafting.objection(contract)
        drafting.record(contract, "sent_back" if objection else "agreed", objection or "")
        if not objection:
            return contract
        earlier, feedback = contract, (*feedback, objection)
    contract = as_given(dispatcher.leader.order.task)
    drafting.record(contract, "as_given", "No usable plan was agreed.")
    return contract


def put_to_user(leader: Leader, given: RoundInput, contract: Contract) -> Contract:
    """An amendment is one more criterion, in the user's words. Raises `PlanRejected`."""
    details = {"round": given.round, "contract": msgspec.to_builtins(contract)}
    if not (leader.attended or leader.decided("plan", details)):
        return contract
    decision = leader.ask("plan", details)
    if decision.choice == "reject":
        raise PlanRejected
    if decision.choice == "amend":
        added = tuple(Criterion(line) for line in decision.text.split("\n") if line.strip())
        contract = msgspec.structs.replace(contract, criteria=contract.criteria + added)
        _record(leader, given, contract, {"state": "amended", "feedback": decision.text})
    return contract


@dataclass(frozen=True)
class _Draft:
    dispatcher: Dispatcher
    given: RoundInput
    draft: int

    def propose(self, earlier: Contract | None, feedback: tuple[str, ...]) -> Contract | None:
        leader, now = self.dispatcher.leader, self.given
        approaches = leader.mode.rivals if leader.mode.rivals > 1 else 0
        job = Plan(
            leader.order.task,
            now.check.outcome,
            now.survey,
            now.context,
            earlier,
            feedback,
            approaches,
        )
        return self.dispatcher.work(self._name("captain"), job, now.tree).findings(Contract)

    def objection(self, contract: Contract) -> str | None:
        leader, now = self.dispatcher.leader, self.given
        task, text = leader.order.task, plan_text(contract)
        failing = failing_output(now.check.outcome)
        fields = {"subject": "plan", "of": self._name("captain"), "text": text}
        drift = leader.note(
            DRIFT_SCORED, fields, lambda: score_drift(task, text, "plan", leader.settings, failing)
        )
        if drift.body["blocked"]:
            return say("plan_drifts")
        job = Inspect(task, now.check.outcome, contract)
        review = self.dispatcher.work(self._name("review"), job, now.tree).findings(Review)
        return None if review is None or review.accept else review.feedback or say("plan_refused")

    def record(self, contract: Contract, state: str, feedback: str) -> None:
        fields = {"draft": self.draft, "state": state, "feedback": feedback}
        _record(self.dispatcher.leader, self.given, contract, fields)

    def _name(self, worker: str) -> str:
        return self.given.name(worker, self.draft > 1 and self.draft)


def _record(
    leader: Leader, given: RoundInput, contract: Contract, fields: dict[str, object]
) -> None:
    leader.note(CONTRACT, fields | {"round": given.round} | msgspec.to_builtins(contract))
