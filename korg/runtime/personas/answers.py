"""Reading an adviser's reply. Each reader forgives what it can, and else raises `Rejected`."""

import posixpath
import re
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec

from korg.runtime.loop.guard import Rejected
from korg.runtime.loop.persona import say
from korg.runtime.loop.replies import json_objects
from korg.runtime.personas.contracts import normalised
from korg.runtime.protocol.plans import Contract, Opinion, Review, Survey
from korg.text import well_formed

T = TypeVar("T")

MAX_FILES = 12
MAX_RISKS = 8
MAX_TEXT = 4000
_DEPTH = 6


def read_survey(files: Collection[str], reply: str) -> Survey:
    survey = _converted(_listed(_answer(reply, "files", "ask_survey"), "files", "risks"), Survey)
    named = dict.fromkeys(map(posixpath.normpath, survey.files))
    existing = tuple(path for path in named if path in files)
    if named and not existing:
        raise Rejected(say("no_survey"))
    return Survey(existing[:MAX_FILES], survey.risks[:MAX_RISKS], survey.notes)


def read_contract(reply: str) -> Contract:
    fields = _answer(reply, "packages", "ask_contract", packages=0, criteria=0)
    fields = _listed(fields, "packages", "criteria", "approaches")
    fields["packages"] = [_package(each, n) for n, each in enumerate(fields["packages"], 1)]
    fields["criteria"] = [
        {"text": each} if isinstance(each, str) else each for each in fields["criteria"]
    ]
    return normalised(_converted(fields, Contract))


def read_review(reply: str) -> Review:
    return _converted(_answer(reply, "accept", "ask_review"), Review)


def read_opinion(reply: str) -> Opinion:
    fields = _answer(reply, "score", "ask_opinion")
    score = _converted(fields["score"], float)
    if not 0 <= score <= 10:
        raise Rejected(say("bad_field", error="`score` is not from 0 to 10"))
    return _converted(fields | {"score": round(score)}, Opinion)


def _package(given: object, number: int) -> dict[str, Any]:
    fields = _listed(given if isinstance(given, dict) else {"task": given}, "files", "after")
    ids = {"id": str(fields.get("id", number)), "after": list(map(str, fields["after"]))}
    return {"task": ""} | fields | ids


def _answer(reply: str, field: str, request: str, **values: object) -> dict[str, Any]:
    """The last object with `field`, as a model may think aloud before it answers."""
    objects = [each for each in json_objects(reply) if field in each]
    if not objects:
        raise Rejected(say("no_object", field=field))
    # Models often drop the brackets from what they copy. A single word may be meant, though.
    example = re.findall(r"<[^<>]+>", say(request, **values))
    placeholders = {*example, *(each[1:-1] for each in example if " " in each)}
    fields: dict[str, Any] = _tidied(objects[-1], placeholders, _DEPTH)
    return {field: None} | fields


def _tidied(value: Any, placeholders: set[str], depth: int) -> Any:
    """Without nulls and blanks, which models send for what they mean to leave out."""
    if isinstance(value, str):
        if value.strip(" .").lower() in placeholders:
            raise Rejected(say("copied"))
        return well_formed(value).strip()[:MAX_TEXT] or None
    if isinstance(value, list) and depth:
        items = (_tidied(item, placeholders, depth - 1) for item in value)
        return [item for item in items if item is not None]
    if isinstance(value, dict) and depth:
        pairs = ((key, _tidied(item, placeholders, depth - 1)) for key, item in value.items())
        return {key: item for key, item in pairs if item is not None}
    return value


def _listed(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    values = {name: fields.get(name) or [] for name in names}
    return fields | {k: v if isinstance(v, list) else [v] for k, v in values.items()}


def _converted(fields: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(fields, shape, strict=False)
    except msgspec.ValidationError as error:
        raise Rejected(say("bad_field", error=error)) from error
