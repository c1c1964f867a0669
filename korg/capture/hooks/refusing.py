"""Answers a hook whose input is beyond a limit, going by the fields found in its two ends."""

import json
import re
from contextlib import suppress
from pathlib import Path

from korg.agents.hooks import Hooks, is_path
from korg.agents.identity import session_name
from korg.capture.hooks.faults import Faults
from korg.capture.hooks.locating import project_for
from korg.errors import KorgError
from korg.history.project import current_folder
from korg.spelling import real_path


class Oversized(KorgError):
    def __init__(self, excess: str) -> None:
        super().__init__(f"The hook's input {excess}, so korg did not read it.")


def refuse(hooks: Hooks, data: bytes, error: Oversized, faults: Faults, everywhere: bool) -> str:
    """Notes the fault and gives the answer. A call that cannot be checked is denied.

    A call's arguments can hold fields of any name, so every one that is found is considered.
    """
    agent = hooks.agent.name
    for found in _texts(data, "rootSessionId|taskId|conversation_id|session_id|sessionId")[:1]:
        faults.session = session_name(agent, found)
    folders: list[Path] = [real_path(each) for each in _texts(data, "cwd")[:8] if is_path(each)]
    # A client starts its hooks in the agent's folder.
    with suppress(KorgError):
        folders.insert(1, current_folder())
    projects = (project_for(agent, each, faults.session, everywhere) for each in folders)
    faults.project = next(filter(None, projects), None)
    if faults.project is None:
        return ""
    faults.note(error.message)
    names = _texts(data, "hook_event_name|hookName")
    events = {hooks.events.get(hooks.aliases.get(name, name)) for name in names}
    if "call_start" in events or not any(events):
        return hooks.answer("deny", f"korg: {error.message} An unchecked call does not run.")
    return hooks.with_message("", f"korg: {error.message} The record has a gap here.")


def _texts(data: bytes, keys: str) -> list[str]:
    """The short texts that members with these names hold, at any depth."""
    texts = []
    for found in re.findall(rb'"(?:%b)"\s*:\s*("(?:[^"\\]|\\.){1,4096}")' % keys.encode(), data):
        with suppress(ValueError):
            texts.append(json.loads(found))
    return texts
