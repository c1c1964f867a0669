"""Captain plans the work packages and the criteria."""

from pathlib import PurePosixPath

from korg.history.events import CheckResult
from korg.runtime.checks import UNCOUNTED, badness, checks_by_file, failing_tests
from korg.runtime.loop import Brief, say
from korg.runtime.personas.handover import (
    MAX_CRITERIA,
    MAX_PACKAGES,
    SHOWN_FILES,
    feedback_note,
    found,
    normalised,
    plan_note,
    survey_note,
)
from korg.runtime.protocol import (
    Assignment,
    Contract,
    Criterion,
    Package,
    Plan,
    Session,
    Stop,
    only_for,
)
from korg.runtime.repair import search_approach
from korg.text import count


def plan(job: Plan, assignment: Assignment, session: Session) -> Stop:
    if not assignment.has_model:
        return _report(_from_failures(job, assignment.files))

    from korg.runtime.personas.advice import Adviser, read_contract

    notes = [
        job.context,
        survey_note(job.survey),
        plan_note("earlier_plan", job.earlier),
        feedback_note(job.feedback),
    ]
    request = say("ask_contract", packages=MAX_PACKAGES, criteria=MAX_CRITERIA)
    if job.approaches:
        request += "\n" + say("ask_approaches", number=job.approaches)
    shown = job.survey.files[:SHOWN_FILES] if job.survey else ()
    brief = Brief(job.task, assignment.files, shown, job.check, notes, request)
    return Adviser(assignment, brief, session, lambda text: _report(read_contract(text))).run()


def _report(contract: Contract) -> Stop:
    criteria = count(len(contract.criteria), "criterion", "criteria")
    return found(contract, f"{count(len(contract.packages), 'package')}, {criteria}.")


def _from_failures(job: Plan, files: list[str]) -> Contract:
    failing = failing_tests(job.check.failing_output)
    # A division that has fallen short once is not tried again.
    may_divide = badness(job.check) < UNCOUNTED and not (job.earlier and job.earlier.packages[1:])
    command = job.check.result_as(CheckResult).command or ""
    checks = checks_by_file(command, failing, files) if may_divide else {}
    if 1 < len(checks) <= MAX_PACKAGES:
        packages = [
            Package(PurePosixPath(path).stem, only_for(job.task, path), check=check)
            for path, check in checks.items()
        ]
        criteria = [
            Criterion(f"The tests in {path} pass.", check) for path, check in checks.items()
        ]
    else:
        # The check itself shows these, so they need no command.
        packages = [Package("task", job.task)]
        criteria = [Criterion(f"{test} passes.") for test in sorted(failing)]
    approaches = tuple(map(search_approach, range(job.approaches)))
    return normalised(Contract(tuple(packages), tuple(criteria), approaches))
