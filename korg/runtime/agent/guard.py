"""Which paths the file tools may touch."""

import os
from pathlib import Path, PurePath

from korg.runtime.agent.persona import say
from korg.settings import SETTINGS_FILE


class Rejected(Exception):
    """What a model asked for was not done. The message tells it why."""


class Denied(Rejected):
    """What a model asked for is not allowed."""


class Guard:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def resolve(self, path: str, *, write: bool = False) -> str:
        """The project-relative path that `path` really leads to. Raises `Denied`."""
        real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root):
            raise Denied(say("outside", path=path))
        relative = real.relative_to(self.root)
        for name in (PurePath(os.path.relpath(self.root / path, self.root)), relative):
            if rule := self._rule_against(name, write):
                raise Denied(say(rule, path=path))
        return str(relative)

    def _rule_against(self, path: PurePath, write: bool) -> str | None:
        # Some file systems ignore case.
        parts = [part.casefold() for part in path.parts]
        if ".git" in parts:
            return "git"
        if any(part == ".env" or part.startswith(".env.") for part in parts):
            return "private"
        if write and SETTINGS_FILE in parts:
            return "settings"
        return None
