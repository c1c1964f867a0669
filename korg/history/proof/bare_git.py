"""Runs the user's git in a bare repository of korg's own, where it cannot ask for input."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from korg.errors import KorgError
from korg.ledger.anchors import PROTOCOLS
from korg.ledger.redaction import redact_text
from korg.text import one_line

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "gc.auto=0",
    "maintenance.auto=false",
    "pack.writeReverseIndex=false",
)
_VARIABLES = {
    "GIT_ALLOW_PROTOCOL": ":".join(PROTOCOLS),
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "LC_ALL": "C",
}
# The user's way to reach a host stays. The rest, such as a hook's GIT_DIR, is about another repo.
_KEPT = ("GIT_SSH", "GIT_SSL", "GIT_CONFIG_", "GIT_EXEC_PATH")


class BareGit:
    """Runs git commands in one bare repository. All of them together get `timeout` seconds."""

    def __init__(self, folder: Path, timeout: float) -> None:
        if shutil.which("git") is None:
            raise KorgError(
                "git is not on the PATH.", "Install it: korg reaches remotes through it."
            )
        self._folder = folder
        self._deadline = time.monotonic() + timeout
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_KEPT)
        } | {"GIT_DIR": str(folder), **_VARIABLES}

    def run(self, *args: str, allowed: int = 0, stdin: IO[bytes] | None = None) -> str:
        # In a session of its own, git has no terminal to ask on, and its children end with it.
        with subprocess.Popen(
            ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *args],
            cwd=self._folder,
            env=self._environment,
            stdin=stdin or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as git:
            try:
                printed, complaint = git.communicate(timeout=self._deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                raise KorgError(f"git {args[0]} ran out of time; --timeout gives more.") from None
            finally:
                if git.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(git.pid, signal.SIGKILL)
        if git.returncode not in (0, allowed):
            # A push begins by naming the remote, which says nothing of the cause.
            lines = (line.strip() for line in complaint.strip().split("\n"))
            first = next((line for line in lines if not line.startswith("To ")), "")
            reason = one_line(redact_text(first), 200)
            raise KorgError(f"git {args[0]} failed: {reason}")
        return printed
