"""The four gates that the dashboards show: policy, approvals, the Evaluator, and drift."""

from korg.board.shapes.swarm import Gate, GateState, Point, Series
from korg.history.events import Candidate, DriftScored
from korg.history.sessions import RunState, SessionState
from korg.ledger.confinement import titles
from korg.text import count, one_line

POINTS_KEPT = 120

_DECIDED = {"approve": "approved", "amend": "amended", "reject": "rejected"}


def gates_of(state: SessionState) -> list[Gate]:
    if run := state.run:
        return [_policy(state), _approvals(state, run), _evaluator(run), _drift(run)]
    return [_policy(state)] if state.denials else []


def drift_series(run: RunState) -> Series:
    scores = _scores(run)[-POINTS_KEPT:]
    if not scores:
        return Series()
    points = [Point(score.event.seq, _distance(score.similarity)) for score in scores]
    return Series(points, one_line(scores[-1].measure or ""), _distance(scores[-1].threshold))


def _policy(session: SessionState) -> Gate:
    denials = session.denials
    denied = count(len(denials), "denial")
    if session.run is None:
        return Gate("policy", "warning", denied, denials[-1])
    started = session.run.started
    sandboxes = session.run.sandboxes
    text = f"{titles(sandboxes)}, {denied}"
    state: GateState = "ok" if all(each.name for each in sandboxes) and not denials else "warning"
    return Gate("policy", state, text, denials[-1] if denials else started.event.seq)


def _approvals(state: SessionState, run: RunState) -> Gate:
    if pending := state.pending:
        return Gate("approvals", "waiting", f"{len(pending)} waiting", pending[0].event.seq)
    if run.choices:
        text = ", ".join(f"{n} {_DECIDED[choice]}" for choice, n in run.choices.items())
        return Gate("approvals", "blocked" if run.choices["reject"] else "ok", text, run.decided)
    return Gate("approvals", text="none asked" if run.started.attended else "unattended")


def _evaluator(run: RunState) -> Gate:
    if best := run.best_candidate:
        return Gate("evaluator", *_verdict(best), run.best)
    contract = run.contract
    if contract and contract.state in ("sent_back", "as_given"):
        text = "plan sent back" if contract.state == "sent_back" else "no plan agreed"
        return Gate("evaluator", "warning", text, contract.event.seq)
    return Gate("evaluator", text="no candidate")


def _verdict(candidate: Candidate) -> tuple[GateState, str]:
    if candidate.check == "failed":
        return "blocked", "check failed"
    if candidate.check != "passed":
        return "warning", "no check to run"
    if candidate.unresolved:
        return "blocked", "conflicts remain"
    if candidate.test_report and (doubt := candidate.test_report.doubt()):
        return "warning", f"check {doubt}"
    if candidate.weakened:
        return "warning", "check passed, with fewer tests"
    if unmet := sum(each.met is False for each in candidate.criteria or []):
        return "warning", f"check passed, {count(unmet, 'criterion', 'criteria')} unmet"
    return "ok", "check passed"


def _drift(run: RunState) -> Gate:
    scores = _scores(run)
    if not scores:
        return Gate("drift")
    # Once there is a best candidate, its score is the one that governs the landing.
    name = run.best_candidate.name if run.best_candidate else None
    score = next((each for each in reversed(scores) if each.worker == name), scores[-1])
    state: GateState = "blocked" if score.blocked else "warning" if score.flagged else "ok"
    verdict = {"blocked": "blocked", "warning": "flagged", "ok": "not flagged"}[state]
    return Gate("drift", state, one_line(f"{score.subject} {verdict}"), score.event.seq)


def _scores(run: RunState) -> list[DriftScored]:
    """A goal that names nothing cannot be scored: its similarity of 0 is no measurement."""
    return [score for score in run.drift if isinstance(score.furthest, str)]


def _distance(thousandths: int | None) -> float:
    return (1000 - (thousandths or 0)) / 1000
