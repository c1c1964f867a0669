"""What a hook tells the user when korg is set up and cannot record. Each is told once a session.

It imports little, as it also runs where nothing is recorded and in a broken installation.
"""

import errno
import json
import os
import time
from contextlib import suppress
from pathlib import Path

from korg.agents.identity import fingerprint
from korg.errors import KorgError
from korg.home import korg_home
from korg.spelling import real_path

_KEPT_SECONDS = 7 * 86400


def is_news(session: str, subject: str) -> bool:
    """Whether the session has yet to be told of `subject`. From here on it counts as told."""
    name = f"told-{fingerprint([str(korg_home()), session, subject])}"
    # A full disk mostly lets an empty file be made. If not, the temporary folder may.
    spare = Path(os.environ.get("TMPDIR") or "/tmp", f"korg-{os.getuid()}-{name}")
    for mark in (korg_home() / "cache" / name, spare):
        if os.path.lexists(mark) or os.path.lexists(spare):
            return False
        with suppress(OSError):
            if mark != spare:
                korg_home().mkdir(mode=0o700, exist_ok=True)
                mark.parent.mkdir(mode=0o700, exist_ok=True)
                for old in mark.parent.glob("told-*"):
                    if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                        old.unlink()
            mark.touch(mode=0o600, exist_ok=False)
            break
    return True


def remedy(error: Exception, client: str) -> str:
    """How to mend what stopped a hook, with a command."""
    if isinstance(error, ImportError | SyntaxError):
        return f"Install korg again, then run `korg setup {client}`."
    cause = error if isinstance(error, OSError) else error.__cause__
    if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"Free some space on the disk of {korg_home()}; `korg gc` drops old snapshots."
    hint = (error.hint or "") if isinstance(error, KorgError) else ""
    return hint if "`korg " in hint else f"{hint} `korg doctor` says how to mend it.".strip()


def is_opening(data: bytes) -> bool:
    """Whether a delivery starts a session or a prompt, going by its fields alone."""
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        fields = json.loads(data)
        is_prompt = "prompt" in fields and "stop_hook_active" not in fields
        return is_prompt or fields["hook_event_name"] == "SessionStart"
    return False


def is_chat_command(data: bytes) -> bool:
    """Whether a delivery is `korg undo` or `korg redo` as a prompt, going by its fields alone."""
    if b"korg " not in data or not is_opening(data):
        return False
    fields = json.loads(data)
    is_command = str(fields.get("prompt")).strip() in ("korg undo", "korg redo")
    return is_command and not fields.get("agent_id")


def broken_installation(client: str, data: bytes, error: Exception) -> str:
    """The answer of a hook that cannot load korg's code, or the agent's own part of it."""
    fields = json.loads(data)
    if is_chat_command(data):
        reason = f"korg: Nothing was changed: {error}. {remedy(ImportError(), client)}"
        return json.dumps({"decision": "block", "reason": reason})
    is_shown = is_opening(data) or ("tool_input" in fields and "tool_response" not in fields)
    if not (is_shown and is_news(fields["session_id"], "installation")):
        return ""
    message = f"korg: Nothing is being recorded: {error}. {remedy(ImportError(), client)}"
    return json.dumps({"systemMessage": message})


def may_have_lost_history(client: str, data: bytes) -> bool:
    """Whether a delivery that has no project needs the full hook all the same. This is quick."""
    from korg.history.project import attached_projects, is_enrolled, was_set_up

    if not is_opening(data):
        return False
    folder = real_path(json.loads(data)["cwd"])
    enrolled = [each for each in attached_projects().values() if is_enrolled(each, client)]
    gone = [each for each in enrolled if not os.path.lexists(each.root)]
    return (
        not enrolled
        or bool(was_set_up(folder, client))
        or not all(_unlike(each.path, folder).exists() for each in gone)
    )


def lost_history(client: str, folder: Path) -> str | None:
    """Why a folder has no history although korg was set up for it, and what to do."""
    from korg.agents.registry import agent_named
    from korg.capture.setup import read_receipt
    from korg.history.project import (
        attached_projects,
        is_enrolled,
        may_be_project,
        root_around,
        was_set_up,
    )
    from korg.history.read import attach_command, left_behind, moved_from

    root = root_around(folder)
    enrolled = [each for each in attached_projects().values() if is_enrolled(each, client)]
    if (former := left_behind(root)) and is_enrolled(former, client):
        return f"{moved_from(former)} To go on with it: {attach_command(former, root)}"
    set_up, agent = was_set_up(folder, client), agent_named(client, "setup")
    if set_up in {each.root for each in enrolled}:
        set_up = None
    # Hooks that no project uses are what a deleted KORG_HOME leaves, or one that is not set here.
    if set_up or (
        not enrolled
        and may_be_project(root, korg_home())
        and agent.setup.inspect(read_receipt(agent)).commands
    ):
        return (
            f"{set_up or root} has no history in {korg_home()} for its hooks. `korg projects` "
            f"lists the histories; `korg setup {client}` records again, and `--remove` ends this."
        )
    for each in enrolled:
        if not os.path.lexists(each.root):
            with suppress(OSError):
                _unlike(each.path, folder).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                _unlike(each.path, folder).touch(mode=0o600)
    return None


def _unlike(store: Path, folder: Path) -> Path:
    """Marks a folder as compared with a store whose own is gone, which is too slow to repeat."""
    status = folder.stat()
    return store / "cache/unlike" / fingerprint([str(folder), status.st_ino, status.st_mtime_ns])
