"""Which paths are ignored, and which of those are stored as private all the same."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from korg.workspace.patterns import Patterns, parse


@dataclass(frozen=True)
class Rules:
    """The ignore files that apply in one folder. Paths are relative to the project."""

    # Where the project lies in its repository: b"" or, say, b"packages/web/".
    prefix: bytes = b""
    # Strongest first, each with the length of its folder's path in the repository.
    layers: tuple[tuple[int, Patterns], ...] = field(default=(), compare=False)
    # Equal digests give equal answers.
    digest: bytes = b""

    def plus(self, folder: bytes, text: bytes) -> "Rules":
        """With a stronger file on top. `folder` is b"" or ends in a slash."""
        if not text:
            return self
        start = len(self.prefix + folder)
        digest = hashlib.sha1(b"%d %s %s" % (start, self.digest.hex().encode(), text)).digest()
        return Rules(self.prefix, ((start, parse(text)), *self.layers), digest)

    def inside(self, folder: bytes) -> "Rules":
        """The same rules, for a project at `folder`."""
        return Rules(self.prefix + folder, self.layers, self.digest + folder)

    def ignores(self, path: bytes, is_folder: bool) -> bool:
        """Whether a rule ignores `path` itself, whatever holds for the folders above it."""
        path = self.prefix + path
        for start, patterns in self.layers:
            if (verdict := patterns.verdict(path[start:], is_folder)) is not None:
                return verdict
        return False


class Include:
    """The `[snapshot] include` patterns."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._files = parse(os.fsencode("\n".join(patterns)))
        # Only a pattern with a slash takes a whole folder: `.env` is also a name for virtualenvs.
        self._folders = Patterns([p for p in self._files.patterns if p.anchored or p.folders_only])

    def takes(self, path: bytes, is_folder: bool = False) -> bool:
        patterns = self._folders if is_folder else self._files
        while path:
            if (verdict := patterns.verdict(path, is_folder)) is not None:
                return verdict
            path, patterns, is_folder = path.rpartition(b"/")[0], self._folders, True
        return False

    def enters(self, folder: bytes) -> bool:
        """Whether an ignored folder must be opened for something that is named inside it."""
        return self.takes(folder, is_folder=True) or any(
            pattern.reaches_into(folder) for pattern in self._files.patterns
        )
