"""Which paths the file tools may touch."""

import os
from pathlib import Path

from korg.runtime.agent.persona import say
from korg.settings import SETTINGS_FILE


class Rejected(Exception):
    """What a model asked for was not done. The message tells it why."""


class Denied(Rejected):
    """What a model asked for is not allowed."""


class Guard:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        # Plain strings: a search resolves every file, and pathlib is several times slower.
        self._prefix = f"{self.root}/"

    def resolve(self, path: str, *, write: bool = False) -> str:
        """The project-relative path that `path` really leads to. Raises `Denied`."""
        given = os.path.normpath(os.path.join(self._prefix, path)) + "/"
        real = os.path.realpath(os.path.join(self._prefix, path)) + "/"
        # At a symlink loop `realpath` stops resolving, and ".." can then lead past it.
        settled = os.path.realpath(real) + "/" == real
        if not (settled and real.startswith(self._prefix)):
            raise Denied(say("outside", path=path))
        for name in (given, real):
            if rule := self._rule_against(name.removeprefix(self._prefix), write):
                raise Denied(say(rule, path=path))
        return real.removeprefix(self._prefix).removesuffix("/") or "."

    def _rule_against(self, path: str, write: bool) -> str | None:
        # Some file systems ignore case.
        parts = path.casefold().split("/")
        if ".git" in parts:
            return "git"
        if any(part == ".env" or part.startswith(".env.") for part in parts):
            return "private"
        if write and SETTINGS_FILE in parts:
            return "settings"
        return None
