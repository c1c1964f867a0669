"""Checks the call that a hook reports against the policy."""

import os
from collections.abc import Iterator
from pathlib import Path

from korg.agents.hooks import Hooks, Payload
from korg.policy import Ruling
from korg.policy.rules import HookedRules
from korg.settings import SETTINGS_FILE, Policy
from korg.spelling import real_path


def rule(hooks: Hooks, payload: Payload, policy: Policy, root: Path) -> Ruling:
    """The strictest ruling on the call. Where the client cannot ask, the call is denied."""
    rulings = list(_rulings(hooks, payload, HookedRules(policy, root), root))
    ruling = min(rulings, key=lambda each: ("deny", "ask", "allow").index(each.verdict))
    if ruling.verdict == "ask" and not hooks.can_ask:
        way = (
            "A hook cannot ask here, so this did not run. The user can do it in their own terminal."
        )
        return Ruling("deny", f"{ruling.reason} {way}")
    return ruling


def _rulings(hooks: Hooks, payload: Payload, rules: HookedRules, root: Path) -> Iterator[Ruling]:
    folder = f"{hooks.command_folder(payload)}/".removeprefix(f"{root}/")
    command = payload.command if payload.tool_name in hooks.shells else ""
    yield rules.command(command, folder, powershell=payload.tool_name in hooks.powershells)
    written = hooks.paths_written(payload)
    for path in _spellings(hooks.paths_read(payload) + written, payload.folder, root):
        if reason := rules.against_reading(path):
            yield Ruling("deny", reason)
    for path in _spellings(written, payload.folder, root):
        if reason := rules.against_writing(path):
            yield Ruling("ask" if os.path.basename(path) == SETTINGS_FILE else "deny", reason)


def _spellings(paths: list[str], folder: Path, root: Path) -> Iterator[str]:
    """Each path as it is named, and where its links lead."""
    for path in paths:
        named = os.path.normpath(folder / os.path.expanduser(path))
        for whole in (named, str(real_path(named))):
            yield whole.removeprefix(f"{root}/") + "/" * os.path.isdir(whole)
