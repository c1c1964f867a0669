"""A run's contract, candidates and questions, as printable shapes."""

from korg.board.shapes.swarm import (
    Candidate,
    Contract,
    Criterion,
    Opinion,
    Package,
    PackageState,
    Question,
)
from korg.history.control import QUESTIONS
from korg.history.events import ApprovalRequested, PlannedCriterion, PlannedPackage
from korg.history.sessions import RunState, SessionState
from korg.text import one_line, printable

# A package has the first of these states that one of its builders has.
_PACKAGE_STATES: dict[str, PackageState] = {
    "working": "working",
    "finished": "done",
    "interrupted": "interrupted",
}


def contract_of(state: SessionState, run: RunState) -> Contract | None:
    contract, best = run.contract, run.best_candidate
    if contract is None:
        return None
    return Contract(
        contract.event.seq,
        contract.round,
        contract.state,
        printable(contract.feedback),
        [_package(each, _package_state(state, run, each)) for each in contract.packages],
        _criteria(contract.criteria, best.criteria if best else None),
    )


def candidates_of(run: RunState) -> list[Candidate]:
    return [
        Candidate(
            seq,
            one_line(each.name or ""),
            one_line(each.check),
            len(each.changes) if each.files_changed is None else each.files_changed,
            each.lines_added or 0,
            each.lines_removed or 0,
            seq == run.best,
            Opinion(said.score, one_line(said.text, 300)) if (said := each.model_opinion) else None,
        )
        for seq, each in run.candidates.items()
    ]


def question_of(request: ApprovalRequested) -> Question:
    subject, seq = request.subject, request.event.seq
    text, amend = QUESTIONS[subject]
    amend = amend or ""
    if subject == "plan":
        proposed = request.contract
        packages = [_package(each, "pending") for each in proposed.packages] if proposed else []
        criteria = _criteria(proposed.criteria, None) if proposed else []
        plan = Contract(seq, request.round or 0, "proposed", "", packages, criteria)
        return Question(seq, subject, text, "", amend, plan=plan)
    if subject == "command":
        note = one_line(f"{request.worker}: {request.reason}")
        return Question(seq, subject, text, note, amend, command=printable(request.command or ""))
    warnings = (f"Warning: {each}" for each in request.warnings or [])
    note = one_line(" ".join([request.caveat or "The check passes.", *warnings]))
    return Question(seq, subject, text, note, amend, candidate=request.candidate)


def _package(package: PlannedPackage, state: PackageState) -> Package:
    files, after = list(map(one_line, package.files)), list(map(one_line, package.after))
    task, check = printable(package.task), printable(package.check or "")
    return Package(one_line(package.id), task, files, after, check, state)


def _criteria(
    planned: list[PlannedCriterion], measured: list[PlannedCriterion] | None
) -> list[Criterion]:
    met = {each.text: each.met for each in measured or [] if isinstance(each.met, bool)}
    return [
        Criterion(printable(each.text), printable(each.command or ""), met.get(each.text))
        for each in planned
    ]


def _package_state(state: SessionState, run: RunState, package: PlannedPackage) -> PackageState:
    # A builder is not told of a package that only repeats the task.
    prompt = state.latest_prompt
    name = None if prompt and package.task == prompt.text and not package.files else package.id
    states = {state.state_of(each) for (built, _), each in run.builders.items() if built == name}
    found = (shown for stored, shown in _PACKAGE_STATES.items() if stored in states)
    return next(found, "failed" if states else "pending")
