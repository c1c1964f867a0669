"""Which paths may be read and written. This looks at names only, and follows no link."""

import os
from collections.abc import Iterable
from pathlib import Path

from korg.home import korg_home, user_config_dir
from korg.settings import SETTINGS_FILE, Policy
from korg.workspace.ignore import parse_patterns


class PathRules:
    """Decides on paths. A relative one starts at the project's folder, `root` if that is given."""

    # First in the list, so that the user's `!.env.example` can take a file out again.
    _private: tuple[str, ...] = (".env*",)
    _hides_git = True

    def __init__(self, policy: Policy, root: Path | None = None) -> None:
        self._root = f"{root.resolve()}/" if root else None
        self._korgs_own = tuple(f"{path.resolve()}/" for path in (korg_home(), user_config_dir()))
        self._unreadable = _Patterns(map(self.anchored, [*self._private, *policy.deny_read]))
        self._unwritable = _Patterns(map(self.anchored, policy.deny_write))

    def against_reading(self, path: str) -> str | None:
        """Why `path` may not be read, or None. A folder's path ends in a slash."""
        if self._is_korgs_own(path):
            return f"{path} is part of korg's own store or settings."
        names = self._names(path)
        if self._hides_git and ".git" in names:
            return f"{path} is git's own data."
        if self._unreadable.cover(names, path.endswith("/")):
            return f"The policy keeps {path} private."
        return None

    def against_writing(self, path: str) -> str | None:
        """Why `path` may not be changed, or None. What cannot be read cannot be written."""
        if reason := self.against_reading(path):
            return reason
        names = self._names(path)
        if SETTINGS_FILE in names:
            return f"{path} holds korg's settings, which only the user changes."
        if self._unwritable.cover(names, path.endswith("/")):
            return f"The policy does not let {path} be changed."
        return None

    def anchored(self, pattern: str) -> str:
        """Rewrites `./a`, `~/a` and a full path, which git would never match, as the user meant."""
        if pattern.startswith("~/"):
            pattern = os.path.expanduser(pattern)
        for start in filter(None, ("./", self._root)):
            if pattern.startswith(start):
                return "/" + pattern.removeprefix(start)
        return pattern

    def _whole(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._root or "", path)) + "/"

    def _is_korgs_own(self, path: str) -> bool:
        whole = self._whole(path)
        # A worktree may lie in korg's store, and its files are still the project's.
        root = self._root if self._root and whole.startswith(self._root) else ""
        return any(whole.startswith(own) and not root.startswith(own) for own in self._korgs_own)

    def _names(self, path: str) -> list[str]:
        # Some file systems ignore case.
        relative = self._whole(path).removeprefix(self._root or "").casefold()
        return [name for name in relative.split("/") if name not in ("", ".")]


class _Patterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = parse_patterns(_encoded("\n".join(patterns).casefold()))

    def cover(self, names: list[str], is_folder: bool) -> bool:
        """Whether the path or a folder above it matches. As in git, no `!` undoes the latter."""
        return any(
            self._patterns.verdict(_encoded("/".join(names[:end])), is_folder or end < len(names))
            for end in range(1, len(names) + 1)
        )


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
