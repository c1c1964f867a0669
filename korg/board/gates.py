"""What governs a session: its policy, the user's approvals, the Evaluator, and drift."""

from korg.board.fold import POINTS_KEPT, Fold
from korg.board.plans import best_candidate
from korg.board.shapes.swarm import Gate, GateState, Point, Series
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_list
from korg.text import count, one_line

GATES = ("policy", "approvals", "evaluator", "drift")

_DECIDED = {"approve": "approved", "amend": "amended", "reject": "rejected"}


def gates_of(fold: Fold) -> list[Gate]:
    return [_policy(fold), _approvals(fold), _evaluator(fold), _drift(fold)]


def drift_series(fold: Fold) -> Series:
    scores = _scores(fold)[-POINTS_KEPT:]
    if not scores:
        return Series()
    points = [Point(score["seq"], _distance(score["similarity"])) for score in scores]
    return Series(points, one_line(scores[-1]["measure"]), _distance(scores[-1]["threshold"]))


def _policy(fold: Fold) -> Gate:
    denials, started = fold.run.denials, fold.started
    denied = count(len(denials), "denial")
    if started is None:
        return Gate("policy", "warning", denied, denials[-1]) if denials else Gate("policy")
    confined = started.event.body["confined"]
    text = f"{'confined' if confined else 'unconfined'}, {denied}"
    state: GateState = "ok" if confined and not denials else "warning"
    return Gate("policy", state, text, denials[-1] if denials else started.seq)


def _approvals(fold: Fold) -> Gate:
    if pending := fold.run.pending:
        return Gate("approvals", "waiting", f"{len(pending)} waiting", min(pending))
    if fold.choices:
        text = ", ".join(f"{n} {_DECIDED[choice]}" for choice, n in fold.choices.items())
        return Gate("approvals", "blocked" if fold.choices["reject"] else "ok", text, fold.decided)
    if fold.started:
        return Gate("approvals", text="none asked" if fold.run.attended else "unattended")
    return Gate("approvals")


def _evaluator(fold: Fold) -> Gate:
    if best := best_candidate(fold):
        state, text = _verdict(best)
        return Gate("evaluator", state, text, best["seq"])
    contract = fold.run.contract
    if contract and contract["state"] in ("sent_back", "as_given"):
        text = "plan sent back" if contract["state"] == "sent_back" else "no plan agreed"
        return Gate("evaluator", "warning", text, contract["seq"])
    return Gate("evaluator", text="no candidate") if fold.started else Gate("evaluator")


def _verdict(candidate: Json) -> tuple[GateState, str]:
    check, criteria = candidate["check"], candidate.get("criteria")
    if check != "passed":
        return ("blocked", "check failed") if check == "failed" else ("warning", "no check to run")
    if candidate.get("unresolved"):
        return "blocked", "conflicts remain"
    if candidate.get("weakened"):
        return "warning", "check passed, with fewer tests"
    listed = as_list(criteria)
    if unmet := sum(isinstance(each, dict) and each["met"] is False for each in listed):
        return "warning", f"check passed, {count(unmet, 'criterion', 'criteria')} unmet"
    return "ok", "check passed"


def _drift(fold: Fold) -> Gate:
    scores = _scores(fold)
    if not scores:
        return Gate("drift")
    # Once there is a best candidate, its score is the one that governs the landing.
    name = (best_candidate(fold) or {}).get("name")
    score = next((each for each in reversed(scores) if each["of"] == name), scores[-1])
    state: GateState = "blocked" if score["blocked"] else "warning" if score["flagged"] else "ok"
    verdict = {"blocked": "blocked", "warning": "flagged", "ok": "not flagged"}[state]
    return Gate("drift", state, one_line(f"{score['subject']} {verdict}"), score["seq"])


def _scores(fold: Fold) -> list[Json]:
    """A goal that names nothing cannot be scored: its similarity of 0 is no measurement."""
    return [score for score in fold.run.drift if score["furthest"] is not None]


def _distance(thousandths: int) -> float:
    return (1000 - thousandths) / 1000
