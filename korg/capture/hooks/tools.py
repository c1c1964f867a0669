"""What korg knows of the clients' own tools. One that it does not know may write anywhere."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

from korg.capture.hooks.payloads import ToolUse
from korg.ledger.untrusted import as_list

PATH_ARGS = ("path", "file_path", "notebook_path", "dir_path")

_SHELLS = ("Bash", "run_shell_command")
_READERS = (
    *("Read", "Glob", "Grep", "LS", "view_image"),
    *("read_file", "read_many_files", "list_directory", "glob", "grep_search"),
)
_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit", "replace", "write_file")
# A sub-agent's calls are steps of their own, so the call that runs or awaits it is none.
_HANDS_OFF = (
    *("Agent", "Task", "invoke_agent", "complete_task"),
    *("collaborationspawn_agent", "collaborationwait_agent", "spawn_agent", "wait_agent"),
    *("WebFetch", "WebSearch", "web_fetch", "google_web_search"),
    *("ToolSearch", "TodoWrite", "AskUserQuestion", "update_plan", "write_todos", "ask_user"),
)
_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.MULTILINE)


def may_write(use: ToolUse) -> bool:
    return use.tool_name not in _READERS + _HANDS_OFF


def is_shell(use: ToolUse) -> bool:
    return use.tool_name in _SHELLS


def command_of(use: ToolUse) -> str | None:
    return _command(use) if is_shell(use) else None


def command_folder(use: ToolUse, folder: Path) -> Path:
    """Where a command runs. Gemini's shell tool can name a folder other than the agent's."""
    named = _arg(use, "dir_path")
    return Path(os.path.realpath(folder / named)) if _is_path(named) else folder


def paths_read(use: ToolUse) -> list[str]:
    return _named(use) if use.tool_name in _READERS else []


def paths_written(use: ToolUse) -> list[str]:
    if use.tool_name in _EDITORS:
        return _named(use)
    # Codex also applies a patch that a shell command hands to `apply_patch`.
    patches = use.tool_name == "apply_patch" or "apply_patch" in (command_of(use) or "")
    return [path.strip() for path in _PATCHED.findall(_command(use))] if patches else []


def recorded_args(use: ToolUse, folder: Path, root: Path) -> Any:
    """The call's input, with each path that lies in the project given from its root."""
    if not isinstance(use.tool_input, dict):
        return {} if use.tool_input is None else use.tool_input
    # What an unknown tool means by a relative path is its own affair.
    known = use.tool_name in _READERS + _EDITORS
    return use.tool_input | {
        name: _from_root(folder / path, root) or path
        for name, path in use.tool_input.items()
        if name in PATH_ARGS and _is_path(path) and (known or os.path.isabs(path))
    }


def _from_root(path: Path, root: Path) -> str | None:
    # The project may be reached through a link. A file that is a link keeps its own name.
    for whole in (Path(os.path.normpath(path)), Path(os.path.realpath(path))):
        if whole.is_relative_to(root):
            return str(whole.relative_to(root))
    return None


def _arg(use: ToolUse, name: str) -> Any:
    return use.tool_input.get(name) if isinstance(use.tool_input, dict) else None


def _command(use: ToolUse) -> str:
    command = _arg(use, "command") or ""
    return shlex.join(map(str, command)) if isinstance(command, list) else str(command)


def _named(use: ToolUse) -> list[str]:
    several = _arg(use, "include") if use.tool_name == "read_many_files" else None
    named = [_arg(use, name) for name in PATH_ARGS] + as_list(several)
    return list(filter(_is_path, named))


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value
