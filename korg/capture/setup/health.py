"""Whether a client's hooks will record. No client is started to find out."""

import json
import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from korg.capture.hooks import EVENTS
from korg.capture.hooks.faults import recent_faults
from korg.capture.setup.clients import Client, known_clients
from korg.capture.setup.edits import read_text
from korg.capture.setup.entries import (
    HookEntry,
    is_of_this_installation,
    korg_entries,
    missing_interpreter,
    parse,
    require_readable,
)
from korg.capture.setup.receipts import read_receipt
from korg.capture.setup.trust import Trust
from korg.errors import KorgError
from korg.history.project.enrolment import is_enrolled
from korg.history.project.projects import Project
from korg.text import count, some

State = Literal["ok", "missing", "untrusted", "failing"]

_PROBE_SECONDS = 60


@dataclass(frozen=True)
class Health:
    client: str
    state: State
    detail: str


def hooks_of(root: Path, project: Project | None) -> list[Health]:
    """For each client that is meant to record `root`."""
    found = []
    for client in known_clients():
        if (project and is_enrolled(project, client.name)) or read_receipt(client).everywhere:
            health = check(client, root, probing=False)
            if project and health.state == "ok" and (faults := recent_faults(project)):
                detail = f"{count(len(faults), 'fault')} since a hook last worked: {faults[-1]}"
                health = Health(client.name, "failing", detail)
            found.append(health)
    return found


def check(client: Client, root: Path, *, probing: bool) -> Health:
    """A hook that another installation of korg runs is probed in any case."""
    try:
        return Health(client.name, *_judge(client, root, probing))
    except KorgError as error:
        return Health(client.name, "failing", error.message.removesuffix("."))


def _judge(client: Client, root: Path, probing: bool) -> tuple[State, str]:
    settings = parse(client, read_text(client.settings))
    entries = korg_entries(client, settings)
    if not entries:
        return "missing", f"korg's hooks are not in {client.settings}"
    if absent := sorted(set(EVENTS[client.name]) - {entry.event for entry in entries}):
        return "missing", f"{client.settings} has no korg hook for {some(absent)}"
    require_readable(client, settings)
    for command in {entry.command for entry in entries}:
        if probing or not is_of_this_installation(command):
            _probe(command, root)
    if switch := _switched_off(client, settings.value, entries):
        return "failing", f"`{switch}` in {client.settings} switches them off"
    if client.name == "codex":
        trust = Trust(client, read_receipt(client))
        if _at(trust.config, "features", "hooks") is False:
            return "failing", f"`features.hooks` in {trust.path} switches them off"
        if off := [entry.event for entry in entries if not trust.is_enabled(entry)]:
            return "failing", f"`enabled = false` in {trust.path} switches off {some(off)}"
        if not all(map(trust.is_trusted, entries)):
            return "untrusted", "Codex skips hooks that are not trusted, or have changed since"
    everywhere = all(entry.is_global for entry in entries)
    return "ok", "records every project" if everywhere else "records this project"


def _switched_off(client: Client, settings: dict[str, Any], entries: list[HookEntry]) -> str | None:
    if client.name == "claude" and settings.get("disableAllHooks"):
        return "disableAllHooks"
    if client.name == "gemini":
        if _at(settings, "hooksConfig", "enabled") is False:
            return "hooksConfig.enabled"
        disabled = _at(settings, "hooksConfig", "disabled")
        if isinstance(disabled, list) and any(entry.command in disabled for entry in entries):
            return "hooksConfig.disabled"
    return None


def _at(settings: dict[str, Any], table: str, key: str) -> Any:
    return settings[table].get(key) if isinstance(settings.get(table), dict) else None


def _probe(command: str, root: Path) -> None:
    """Run the hook as a client does: through a shell, with JSON on its input."""
    try:
        done = subprocess.run(
            command,
            shell=True,
            cwd=root if root.is_dir() else root.anchor,
            env={name: value for name, value in os.environ.items() if name != "KORG_NO_CAPTURE"},
            input=json.dumps({"hook_event_name": "KorgProbe", "cwd": str(root)}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise KorgError(f"`{command}` gave no answer in {_PROBE_SECONDS} seconds") from error
    if done.returncode or done.stdout.strip() != json.dumps({"korg": "ok"}):
        with suppress(ValueError, KeyError, TypeError):
            # korg itself answered, so its command line is not at fault.
            if (fault := json.loads(done.stdout)["korg"]) != "ok":
                raise KorgError(f"the hook does not work: {fault}")
        said = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
        if not said and (program := missing_interpreter(command)):
            said = f"{program} is gone"
        raise KorgError(f"`{command}` does not work: {said or 'it gave no answer'}")
