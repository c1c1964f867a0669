"""A temporary bare copy of a remote that is not trusted. Nothing is checked out or asked."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from korg.errors import KorgError
from korg.ledger.anchors.remotes import PROTOCOLS
from korg.text import one_line

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "gc.auto=0",
    "maintenance.auto=false",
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


class Mirror:
    """All its commands together get `timeout` seconds."""

    def __init__(self, folder: Path, timeout: float) -> None:
        if shutil.which("git") is None:
            raise KorgError("git is not on the PATH.", "Install it to resolve git-tip anchors.")
        self._folder = folder
        self._deadline = time.monotonic() + timeout
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_KEPT)
        } | {"GIT_DIR": str(folder), **_VARIABLES}

    def fetch(self, remote: str, *, sha256: bool) -> None:
        object_format = "sha256" if sha256 else "sha1"
        self._git("init", "--bare", "--template=", f"--object-format={object_format}")
        refs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        self._git("fetch", "--quiet", "--no-recurse-submodules", "--", remote, *refs)

    def history(self) -> dict[str, list[str]]:
        """The parents of each commit that a branch or tag leads to."""
        lines = self._git("rev-list", "--parents", "--all").splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def file_holding(self, commit: str, text: str) -> str | None:
        found = self._git("grep", "--no-color", "-lzIF", "-e", text, commit, "--", allowed=1)
        return found.split("\0")[0].removeprefix(f"{commit}:") or None

    def date(self, commit: str) -> str:
        return self._git("rev-list", "-1", "--format=%cI", commit, "--").split("\n")[1]

    def _git(self, *args: str, allowed: int = 0) -> str:
        # In a session of its own, git has no terminal to ask on, and its children end with it.
        with subprocess.Popen(
            ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *args],
            cwd=self._folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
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
            reason = one_line(complaint.strip().partition("\n")[0], 200)
            raise KorgError(f"git {args[0]} failed: {reason}")
        return printed
