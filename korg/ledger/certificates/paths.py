"""What became of each file, and who did it: the attestation's `paths`, and the labels from them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from korg.ledger import values
from korg.ledger.canonical import Json
from korg.ledger.events import TOOL_CALL, Event

AGENT = "agent"
SHARED = "shared"
FORK = "fork"
NO_AGENT = "no agent"
MIXED = "mixed"

# Many events can name one blob, so the size of a file does not bound the work.
MAX_CHANGES = 500_000

_REFERENCE = re.compile("sha256:([0-9a-f]{64})")
_ID = re.compile("[0-9a-f]{40}")
_MODE = re.compile("[0-7]{6}")
SIDES = ("before", "after")
_PLAIN = "100644"


class _Side(NamedTuple):
    blob: str | None
    mode: str | None


class _Change(NamedTuple):
    path: str
    before: _Side
    after: _Side


def changes_blob(event: Event) -> str | None:
    """The hash of the blob that `paths` needs for this event, if any."""
    changes = event.body.get("changes")
    if not (_changed_the_project(event) and isinstance(changes, dict)):
        return None
    reference = changes.get("_ref")
    found = _REFERENCE.fullmatch(reference) if isinstance(reference, str) else None
    return found[1] if found else None


def changed_paths(
    events: Iterable[Event], blobs: Mapping[str, str]
) -> tuple[list[Json], list[int]]:
    """An entry for each changed file, and the seqs of the events whose changes cannot be read."""
    stored = {sha256: _from_blob(text) for sha256, text in blobs.items()}
    steps: dict[str, list[tuple[Event, _Change]]] = defaultdict(list)
    unread, room = [], MAX_CHANGES
    for event in events:
        if not _changed_the_project(event):
            continue
        sha256 = changes_blob(event)
        changes = stored.get(sha256) if sha256 else _changes(event.body["changes"])
        if changes is None or len(changes) > room:
            unread.append(event.seq)
            continue
        room -= len(changes)
        for change in changes:
            steps[change.path].append((event, change))
    return [_entry(path, steps[path]) for path in sorted(steps)], unread


def path_of(stored: Any) -> str:
    """A path from its safe form. Raises `ValueError` for anything else."""
    match stored:
        case str():
            return stored
        case {"_str": str(digits)}:
            return bytes.fromhex(digits).decode("utf-8", "surrogatepass")
    raise ValueError("not a path")


def _changed_the_project(event: Event) -> bool:
    """Whether the event changed the project's folder. A candidate only proposes its changes."""
    return not event.speculative and "changes" in event.body and "after" in event.body


def _entry(path: str, steps: list[tuple[Event, _Change]]) -> Json:
    changes = [change for _, change in steps]
    makers = {_maker(event) for event, _ in steps}
    unbroken = all(a.after == b.before for a, b in pairwise(changes))
    before, after = changes[0].before, changes[-1].after
    return {
        "path": values.encode(path),
        "before": before.blob,
        "after": after.blob,
        "before_mode": before.mode,
        "after_mode": after.mode,
        "by": AGENT
        if makers == {AGENT} and unbroken
        else NO_AGENT
        if makers == {NO_AGENT}
        else MIXED,
        "steps": [
            {"seq": e.seq, "before": c.before.blob, "after": c.after.blob, "by": _maker(e)}
            for e, c in steps
        ],
    }


def _maker(event: Event) -> str:
    if event.type != TOOL_CALL:
        return NO_AGENT
    # A fork has its own ledger, so these events do not show who edited it.
    if event.tool == "land" and "fork" in event.args:
        return FORK
    return SHARED if "shared_with" in event.body else AGENT


def _from_blob(text: str) -> list[_Change] | None:
    try:
        return _changes(json.loads(text))
    except (ValueError, RecursionError):
        return None


def _changes(listed: object) -> list[_Change] | None:
    if not (isinstance(listed, list) and all(isinstance(each, dict) for each in listed)):
        return None
    try:
        return [
            _Change(path_of(each.get("path")), _side(each, "before"), _side(each, "after"))
            for each in listed
        ]
    except ValueError:
        return None


def _side(change: Json, name: str) -> _Side:
    match change.get(name), change.get(f"{name}_mode"):
        case None, None:
            return _Side(None, None)
        case str(blob), str(mode) if _ID.fullmatch(blob) and _MODE.fullmatch(mode):
            return _Side(blob, mode)
    raise ValueError("not a side of a change")


def in_repository(folder: str, path: str) -> str:
    return f"{folder}/{path}" if folder else path


def attested_paths(attestation: Json, folder: str) -> dict[str, Json]:
    """The attestation's entries by their paths in a repository that has the project in `folder`."""
    return {in_repository(folder, path_of(entry["path"])): entry for entry in attestation["paths"]}


def label(file: Json, attested: Json | None) -> str:
    """A file's `by` in version 1 of `change`: `agent` if agents' steps alone lead to its end."""
    if attested is None:
        return NO_AGENT
    if _agents_wrote(file, attested["steps"]) and _agents_set_mode(file, attested):
        return AGENT
    return MIXED if any(step["by"] != NO_AGENT for step in _between(file, attested)) else NO_AGENT


def _agents_wrote(file: Json, steps: list[Json]) -> bool:
    reached = {file["before"]}
    for step in steps:
        if step["by"] == AGENT and step["before"] in reached:
            reached.add(step["after"])
    return file["after"] in reached


def _agents_set_mode(file: Json, attested: Json) -> bool:
    """Whether the mode stayed, or agents alone made the whole change. Steps hold no modes."""
    if file["after_mode"] in (None, file["before_mode"] or _PLAIN):
        return True
    same = all(attested[f"{side}_mode"] == file[f"{side}_mode"] for side in SIDES)
    return same and attested["by"] == AGENT


def _between(file: Json, attested: Json) -> list[Json]:
    """The steps after the file reached its state before, until it left its state after."""
    steps: list[Json] = []
    for step in attested["steps"]:
        rewrites = step["before"] != step["after"]
        if rewrites and step["after"] == file["before"]:
            steps.clear()
        elif rewrites and step["before"] == file["after"] and step["before"] is not None:
            break
        else:
            steps.append(step)
    return steps
