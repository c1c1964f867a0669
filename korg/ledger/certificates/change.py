"""A certificate's `change`: the git diff that it covers, and who made each file's part of it.

docs/formats.md has the format.
"""

import re

from korg.ledger.canonical import Json
from korg.ledger.certificates.paths import AGENT, MIXED, NO_AGENT, path_of
from korg.ledger.untrusted import as_integer, as_object

CHANGE_VERSION = 1
SIDES = ("before", "after")

_ID = re.compile("[0-9a-f]{40}")
_PLAIN = "100644"
_MODES = (_PLAIN, "100755", "120000")


def in_repository(folder: str, path: str) -> str:
    return f"{folder}/{path}" if folder else path


def attested_paths(attestation: Json, folder: str) -> dict[str, Json]:
    """The attestation's entries by their paths in a repository that has the project in `folder`."""
    return {in_repository(folder, path_of(entry["path"])): entry for entry in attestation["paths"]}


def label(file: Json, attested: Json | None) -> str:
    """Who made a file's change: `agent` only if agents' steps alone lead from before to after."""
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


def change_flaw(change: Json) -> str | None:
    if as_integer(change.get("version")) != CHANGE_VERSION:
        return f"version is not {CHANGE_VERSION}"
    if not (_is_id(change.get("base")) and _is_id(change.get("head"))):
        return "base and head are not commit ids"
    if not _is_path(change.get("folder")):
        return "folder is not a path"
    files = change.get("files")
    if not isinstance(files, list):
        return "files is not a list"
    for number, file in enumerate(files, 1):
        if not _is_file(as_object(file)):
            return f"file {number} is malformed"
    if len({path_of(file["path"]) for file in files}) < len(files):
        return "a path is listed twice"
    return None


def _is_file(file: Json) -> bool:
    if file.keys() != {"path", "by", *SIDES, *(f"{side}_mode" for side in SIDES)}:
        return False
    before, after = ((file[side], file[f"{side}_mode"]) for side in SIDES)
    return (
        _is_path(file["path"])
        and file["by"] in (AGENT, MIXED, NO_AGENT)
        and before != after
        and all(_is_side(*side) for side in (before, after))
    )


def _is_path(stored: object) -> bool:
    try:
        path_of(stored)
    except ValueError:
        return False
    return True


def _is_side(oid: object, mode: object) -> bool:
    return mode is None if oid is None else _is_id(oid) and mode in _MODES


def _is_id(value: object) -> bool:
    return isinstance(value, str) and bool(_ID.fullmatch(value))
