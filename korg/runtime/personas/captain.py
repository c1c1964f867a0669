"""Captain plans the work packages and the criteria."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePosixPath
from typing import Any

from msgspec.structs import replace

from korg.history.events import CheckResult
from korg.runtime.checks import UNCOUNTED, badness, checks_by_file, failing_tests
from korg.runtime.loop import Brief, Rejected, say
from korg.runtime.personas.advice import Adviser, answer_in, converted, with_lists
from korg.runtime.personas.handover import SHOWN_FILES, feedback_note, found, plan_note, survey_note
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

MAX_PACKAGES = 8
MAX_CRITERIA = 12
_ID_LENGTH = 24


def plan(job: Plan, assignment: Assignment, session: Session) -> Stop:
    if not assignment.has_model:
        return _report(_from_failures(job, assignment.files))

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


def read_contract(reply: str) -> Contract:
    fields = answer_in(reply, "packages", "ask_contract", packages=0, criteria=0)
    fields = with_lists(fields, "packages", "criteria", "approaches")
    fields["packages"] = [_package(each, n) for n, each in enumerate(fields["packages"], 1)]
    fields["criteria"] = [
        {"text": each} if isinstance(each, str) else each for each in fields["criteria"]
    ]
    return normalised(converted(fields, Contract))


def _package(given: object, number: int) -> dict[str, Any]:
    fields = with_lists(given if isinstance(given, dict) else {"task": given}, "files", "after")
    ids = {"id": str(fields.get("id", number)), "after": list(map(str, fields["after"]))}
    return {"task": ""} | fields | ids


def normalised(contract: Contract) -> Contract:
    """The contract with safe, unique ids, and its packages in order. Raises `Rejected`."""
    given = contract.packages
    if not 1 <= len(given) <= MAX_PACKAGES:
        raise Rejected(say("package_count", limit=MAX_PACKAGES))
    ids: list[str] = []
    for name in (_slug(package.id) for package in given):
        choices = (name, *(f"{name}-{number}" for number in range(2, MAX_PACKAGES + 2)))
        ids.append(next(choice for choice in choices if choice not in ids))
    packages = {}
    for name, package in zip(ids, given, strict=True):
        if not package.task.strip():
            raise Rejected(say("plan_no_task", id=name))
        after: list[str] = []
        for other in package.after:
            needed = [i for i, p in zip(ids, given, strict=True) if p.id.lower() == other.lower()]
            if not needed:
                raise Rejected(say("plan_unknown_after", id=name, other=other))
            after += needed
        packages[name] = replace(package, id=name, after=tuple(dict.fromkeys(after)))
    return Contract(_in_order(packages), contract.criteria[:MAX_CRITERIA], contract.approaches)


def _slug(name: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:_ID_LENGTH].rstrip("-") or "package"


def _in_order(packages: dict[str, Package]) -> tuple[Package, ...]:
    order = TopologicalSorter[str](dict.fromkeys(packages, ()))
    for name, package in packages.items():
        order.add(name, *package.after)
    try:
        return tuple(packages[name] for name in order.static_order())
    except CycleError as error:
        raise Rejected(say("package_cycle")) from error
