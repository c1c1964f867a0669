"""The form of a certificate's `change`, the git diff that it covers. See docs/formats.md."""

import re

from korg.ledger.canonical import Json
from korg.ledger.certificates.paths import AGENT, MIXED, NO_AGENT, SIDES, path_of
from korg.ledger.untrusted import as_hex, as_integer, as_object

CHANGE_VERSION = 2

_ID = re.compile("[0-9a-f]{40}")
_MARKS = re.compile("[0-9a-f]*")
_MODES = ("100644", "100755", "120000")
_KEYS = {"path", "by", *SIDES, *(f"{side}_mode" for side in SIDES)}
_KEYS_OF_VERSION = {1: _KEYS, 2: _KEYS | {"patch", "from", "crlf", "lines", "agent_lines", "steps"}}


def change_flaw(change: Json) -> str | None:
    keys = _KEYS_OF_VERSION.get(as_integer(change.get("version")) or 0)
    if keys is None:
        return "version is not 1 or 2"
    if not (_is_id(change.get("base")) and _is_id(change.get("head"))):
        return "base and head are not commit ids"
    if not _is_path(change.get("folder")):
        return "folder is not a path"
    files = change.get("files")
    if not isinstance(files, list):
        return "files is not a list"
    for number, file in enumerate(map(as_object, files), 1):
        if file.keys() != keys or not _is_file(file) or ("patch" in keys and not _is_patched(file)):
            return f"file {number} is malformed"
    if len({path_of(file["path"]) for file in files}) < len(files):
        return "a path is listed twice"
    return None


def credit_flaw(file: Json, writing_calls: set[int]) -> str | None:
    """How a file of version 2 contradicts its own counts, or the calls that changed files."""
    by, by_agents, steps = file["by"], file["agent_lines"], file["steps"]
    if not writing_calls.issuperset(steps):
        return "names a step that is not among the calls which changed files"
    if (by == AGENT and by_agents < file["lines"]) or (by == NO_AGENT and by_agents):
        return f'is labelled "{by}", but agents changed {by_agents} of {file["lines"]} lines'
    if (by == AGENT or by_agents) and not steps:
        return "is credited to agents, but names no step"
    return None


def _is_file(file: Json) -> bool:
    before, after = ((file[side], file[f"{side}_mode"]) for side in SIDES)
    return (
        _is_path(file["path"])
        and file["by"] in (AGENT, MIXED, NO_AGENT)
        and before != after
        and all(_is_side(*side) for side in (before, after))
    )


def _is_patched(file: Json) -> bool:
    """Whether the members that version 2 adds are well formed."""
    return (
        _are_counts([file["lines"], file["agent_lines"]])
        and file["agent_lines"] <= file["lines"]
        and _are_counts(file["steps"])
        and (file["from"] is None or _is_path(file["from"]))
        and (file["crlf"] is None or _is_id(file["crlf"]))
        and (file["patch"] is None or _is_patch(as_object(file["patch"]), file["lines"]))
    )


def _is_patch(patch: Json, lines: int) -> bool:
    match patch:
        case {"base": str(marks), "hunks": list(hunks), "sha256": digest}:
            return (
                bool(_MARKS.fullmatch(marks) and as_hex(digest))
                and all(_are_counts(hunk) and len(hunk) == 3 for hunk in hunks)
                and sum(removed + added for _, removed, added in hunks) == lines
            )
    return False


def _are_counts(values: object) -> bool:
    return isinstance(values, list) and all(type(each) is int and each >= 0 for each in values)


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
