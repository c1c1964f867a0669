"""Puts what one persona found into words for the next persona's prompt."""

from collections.abc import Iterable, Sequence

import msgspec

from korg.runtime.loop import say
from korg.runtime.protocol import Contract, Criterion, Stop, Survey

SHOWN_FILES = 5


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
