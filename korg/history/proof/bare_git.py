"""Runs the user's git in a bare repository of korg's own, where it cannot ask for input."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from korg.errors import KorgError
from korg.ledger.anchors import PROTOCOLS
from korg.ledger.redaction import redact_text
from korg.text import one_line
from korg.workspace.git import has_git

# A key of git's config as `git config --list` spells it, and its value.
GitSetting = tuple[str, str]

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "gc.auto=0",
    "maintenance.auto=false",
    # So that git streams a push's parts, and never has more than a few in memory.
    "core.bigFileThreshold=1m",
    "core.packedGitWindowSize=4m",
    "core.packedGitLimit=16m",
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
_KEPT = ("GIT_SSH", "GIT_SSL", "GIT_HTTP_", "GIT_PROXY_", "GIT_CONFIG_", "GIT_EXEC_PATH")
_LINES_SHOWN = 10
# Git prints these whatever the cause.
_FILLER = ("To ", "hint:", "Please make sure you have", "and the repository exists")


class BareGit:
    """Runs git commands in one bare repository. All of them together get `timeout` seconds."""

    def __init__(
        self,
        folder: Path,
        timeout: float,
        settings: Sequence[GitSetting] = (),
        cwd: Path | None = None,
    ) -> None:
        if not has_git():
            raise KorgError(
                "git is not on the PATH.", "Install it: korg reaches remotes through it."
            )
        self._cwd = cwd or folder
        self._settings = settings
        self._deadline = time.monotonic() + timeout
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_KEPT)
        } | {"GIT_DIR": str(folder), **_VARIABLES}
        if settings:
            # This is where `git -c` puts them. Unlike a command line, other users cannot read it.
            given = [os.environ.get("GIT_CONFIG_PARAMETERS", ""), *map(_parameter, settings)]
            self._environment["GIT_CONFIG_PARAMETERS"] = " ".join(given).strip()

    def run(self, *args: str, allowed: int = 0, stdin: IO[bytes] | None = None) -> str:
        # In a session of its own, git has no terminal to ask on, and its children end with it.
        with subprocess.Popen(
            ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *args],
            cwd=self._cwd,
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
            raise KorgError(f"git {args[0]} failed: {self._reason(complaint)}")
        return printed

    def _reason(self, complaint: str) -> str:
        """Git's message without secrets. Warnings and banners come first, so its end is kept."""
        for secret in sorted(_secrets(self._settings), key=len, reverse=True):
            complaint = complaint.replace(secret, "[hidden]")
        lines = map(str.strip, redact_text(without_credentials(complaint)).split("\n"))
        telling = [line for line in lines if line and not line.startswith(_FILLER)]
        return " | ".join(one_line(line, 300) for line in telling[-_LINES_SHOWN:])


def without_credentials(text: str) -> str:
    """`text` without the passwords in its URLs, or the user names over HTTP, often tokens."""
    return re.sub(r"(?:(?<=http://)|(?<=https://)|(?<=://)(?=[^/\s@]*:))[^/\s]*@", "", text)


def _secrets(settings: Sequence[GitSetting]) -> Iterator[str]:
    """The parts of settings that may be secret, and that a shell or a server may repeat."""
    for key, value in settings:
        yield from re.findall(r":([^/\s]{4,})@", f"{key} {value}")
        if key.endswith(".extraheader"):
            yield from (word for word in value.partition(":")[2].split() if len(word) > 6)
        elif key.endswith((".username", ".login")):
            yield from re.findall(r"\S{7,}", value.removeprefix("password="))
        elif key.endswith((".sshcommand", ".helper")) and " " in value.strip():
            yield value.removeprefix("!")


def _parameter(setting: GitSetting) -> str:
    key, value = (part.replace("'", r"'\''") for part in setting)
    # Git before 2.31 reads only the second form, in which the key ends at the first =.
    return f"'{key}'='{value}'" if "=" in key else f"'{key}={value}'"
