"""A run's contract, candidates and questions. Any part of an event may be an erased blob."""

from typing import Any

from korg.board.fold import Fold
from korg.board.shapes.swarm import (
    Candidate,
    Contract,
    Criterion,
    Opinion,
    Package,
    PackageState,
    Question,
)
from korg.history.control.decisions import QUESTIONS
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_list
from korg.text import one_line, printable


def contract_of(fold: Fold) -> Contract | None:
    fields = fold.run.contract
    return _contract(fields, fold) if fields else None


def candidates_of(fold: Fold) -> list[Candidate]:
    return [
        Candidate(
            each["seq"],
            one_line(each.get("name", "")),
            one_line(each["check"]),
            each.get("files_changed", len(as_list(each.get("changes")))),
            each.get("lines_added", 0),
            each.get("lines_removed", 0),
            each["seq"] == fold.run.best,
            _opinion(each.get("model_opinion")),
        )
        for each in fold.run.candidates
    ]


def best_candidate(fold: Fold) -> Json | None:
    return next((each for each in fold.run.candidates if each["seq"] == fold.run.best), None)


def question_of(request: Json) -> Question:
    subject, seq = request["subject"], request["seq"]
    text, amend = QUESTIONS[subject]
    amend = amend or ""
    if subject == "plan":
        proposed = request["contract"] if isinstance(request["contract"], dict) else {}
        plan = _contract(proposed | {"seq": seq, "round": request["round"], "state": "proposed"})
        return Question(seq, subject, text, "", amend, plan=plan)
    if subject == "command":
        note = one_line(f"{request['worker']}: {request['reason']}")
        return Question(seq, subject, text, note, amend, command=printable(request["command"]))
    warnings = (f"Warning: {each}" for each in as_list(request.get("warnings")))
    note = one_line(" ".join([request["caveat"] or "The check passes.", *warnings]))
    return Question(seq, subject, text, note, amend, candidate=request["candidate"])


def _opinion(fields: Any) -> Opinion | None:
    if not isinstance(fields, dict):
        return None
    return Opinion(fields["score"], one_line(fields["text"], 300))


def _contract(fields: Json, fold: Fold | None = None) -> Contract:
    best = best_candidate(fold) if fold else None
    met = {each["text"]: each["met"] for each in _objects((best or {}).get("criteria"))}
    packages = [
        Package(
            one_line(each["id"]),
            printable(each["task"]),
            [one_line(path) for path in as_list(each["files"])],
            [one_line(name) for name in as_list(each["after"])],
            printable(each["check"] or ""),
            _package_state(each, fold) if fold else "pending",
        )
        for each in _objects(fields.get("packages"))
    ]
    criteria = [
        Criterion(printable(each["text"]), printable(each["command"] or ""), met.get(each["text"]))
        for each in _objects(fields.get("criteria"))
    ]
    feedback = printable(fields.get("feedback", ""))
    return Contract(fields["seq"], fields["round"], fields["state"], feedback, packages, criteria)


def _package_state(package: Json, fold: Fold) -> PackageState:
    # A builder is not told of a package that only repeats the task.
    is_whole = fold.prompt and package["task"] == fold.prompt.arg("prompt") and not package["files"]
    name = None if is_whole else package["id"]
    states = {fold.run.workers[b.worker].state for b in fold.builds.values() if b.package == name}
    if not states:
        return "pending"
    if "working" in states:
        return "working"
    if "finished" in states:
        return "done"
    return "interrupted" if "interrupted" in states else "failed"


def _objects(value: Any) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]
