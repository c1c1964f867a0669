"""Which paths the file tools may touch."""

import os
from pathlib import Path

from korg.policy import Rules
from korg.runtime.loop.persona import say


class Rejected(Exception):
    """What a model asked for was not done. The message tells it why."""


class Denied(Rejected):
    """What a model asked for is not allowed."""


class Guard:
    def __init__(self, root: Path, rules: Rules) -> None:
        self._rules = rules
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
        against = self._rules.against_writing if write else self._rules.against_reading
        for name in dict.fromkeys((given, real)):
            relative = name.removeprefix(self._prefix)
            if reason := against(relative if os.path.isdir(real) else relative.removesuffix("/")):
                raise Denied(reason.removesuffix("."))
        return real.removeprefix(self._prefix).removesuffix("/") or "."
