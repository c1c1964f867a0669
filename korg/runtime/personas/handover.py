"""Checks what one persona found, and puts it into words for the next persona's prompt."""

import re
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec.structs import replace

from korg.runtime.loop import Rejected, say
from korg.runtime.protocol import Contract, Criterion, Package, Stop, Survey

SHOWN_FILES = 5
MAX_PACKAGES = 8
MAX_CRITERIA = 12
_ID_LENGTH = 24


def found(findings: msgspec.Struct, detail: str) -> Stop:
    return Stop("finished", detail, findings=msgspec.to_builtins(findings))


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def survey_note(survey: Survey | None) -> str:
    if survey is None:
        return ""
    files = say("survey_files", paths=", ".join(survey.files)) if survey.files else ""
    risks = say("survey_risks", risks=bullets(survey.risks)) if survey.risks else ""
    return "\n".join(filter(None, (files, risks, survey.notes)))


def criteria_note(criteria: Sequence[Criterion]) -> str:
    texts = [
        say("criterion_command", text=c.text, command=c.command) if c.command else c.text
        for c in criteria
    ]
    return say("criteria", criteria=bullets(texts)) if texts else ""


def feedback_note(feedback: Sequence[str]) -> str:
    return say("feedback", text="\n\n".join(feedback)) if feedback else ""


def plan_note(key: str, contract: Contract | None) -> str:
    return say(key, plan=msgspec.json.encode(contract).decode()) if contract else ""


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
