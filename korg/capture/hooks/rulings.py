"""The policy's ruling on a call, and how each client is told."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from korg.capture.hooks.payloads import Payload
from korg.capture.hooks.tools import command_folder, command_of, paths_read, paths_written
from korg.policy import Ruling
from korg.policy.rules import HookedRules
from korg.settings import SETTINGS_FILE, Policy


def rule(client: str, payload: Payload, policy: Policy, root: Path) -> Ruling:
    """Only Claude Code can be told to ask: Codex would run the call, and Gemini documents none."""
    rulings = list(_rulings(payload, HookedRules(policy, root), root))
    ruling = min(rulings, key=lambda each: ("deny", "ask", "allow").index(each.verdict))
    if ruling.verdict == "ask" and client != "claude":
        way = (
            "A hook cannot ask here, so this did not run. The user can do it in their own terminal."
        )
        return Ruling("deny", f"{ruling.reason} {way}")
    return ruling


def answer(client: str, ruling: Ruling) -> str:
    """Never "allow", which would skip the client's own permission prompt."""
    if ruling.verdict == "allow":
        return ""
    reason = f"korg: {ruling.reason}"
    if client == "gemini":
        return json.dumps({"decision": ruling.verdict, "reason": reason})
    decision = {"permissionDecision": ruling.verdict, "permissionDecisionReason": reason}
    return json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse"} | decision})


def _rulings(payload: Payload, rules: HookedRules, root: Path) -> Iterator[Ruling]:
    folder = f"{command_folder(payload, payload.folder)}/".removeprefix(f"{root}/")
    yield rules.command(command_of(payload) or "", folder)
    for path in _spellings(paths_read(payload) + paths_written(payload), payload.folder, root):
        if reason := rules.against_reading(path):
            yield Ruling("deny", reason)
    for path in _spellings(paths_written(payload), payload.folder, root):
        if reason := rules.against_writing(path):
            yield Ruling("ask" if os.path.basename(path) == SETTINGS_FILE else "deny", reason)


def _spellings(paths: list[str], folder: Path, root: Path) -> Iterator[str]:
    """Each path as it is named, and where its links lead."""
    for path in paths:
        named = os.path.normpath(folder / os.path.expanduser(path))
        for whole in (named, os.path.realpath(named)):
            yield whole.removeprefix(f"{root}/") + "/" * os.path.isdir(whole)
