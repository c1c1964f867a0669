"""Reads git's indexes and its global ignore file, and again only once they have changed."""

import os
from collections.abc import Mapping
from pathlib import Path

from korg.workspace.disk import read_optional, stamp_at
from korg.workspace.git.usergit import Repository, ask_git

# An index ends in its own checksum.
_TAIL = 32
_SETTING = "core.excludesfile"
_KEYS = r"^(core\.excludesfile|include\.path|includeif\..*\.path)$"


class Indexes:
    def __init__(self, root: bytes, known: Mapping[bytes, tuple[bytes, bytes]]) -> None:
        # For each index that was asked for: what identifies its state, and its paths joined by NUL.
        self.states: dict[bytes, tuple[bytes, bytes]] = {}
        self._root, self._known = root, known
        self._lists: dict[bytes, tuple[bytes, list[bytes]]] = {}

    def paths(self, repository: Repository) -> list[bytes] | None:
        """The tracked paths, relative to the project, or None if the index cannot be read.

        While they stay the same, the same list is returned, which makes comparing it free.
        """
        index = os.fsencode(repository.own / "index")
        stamp = stamp_at(index)
        state = repr(stamp).encode() + read_optional(index, last=_TAIL) if stamp else b""
        known_state, joined = self.states.get(index) or self._known.get(index, (b"", b""))
        if state != known_state:
            paths = repository.tracked()
            if paths is None:
                return None
            joined = b"\0".join(paths)
        self.states[index] = state, joined
        top = os.fsencode(repository.top).rstrip(b"/") + b"/"
        listed, paths = self._lists.get(top, (b"", []))
        if joined != listed:
            paths = self._in_project(top, joined.split(b"\0") if joined else [])
        self._lists[top] = joined, paths
        return paths

    def _in_project(self, top: bytes, paths: list[bytes]) -> list[bytes]:
        if top == self._root:
            return paths
        if top.startswith(self._root):
            folder = top.removeprefix(self._root)
            return [folder + path for path in paths]
        prefix = self._root.removeprefix(top)
        return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]


class GlobalExcludes:
    """Reads the global ignore file. Git is asked for its name only after a setting changed."""

    def __init__(self) -> None:
        self._sources: set[str] = {"/etc/gitconfig"}
        self._asked_with: object = None
        self._named: str | None = None

    def forget(self) -> None:
        self._asked_with = None

    def read(self, repository: Repository | None) -> bytes:
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        self._sources |= {f"{config}/git/config", os.path.expanduser("~/.gitconfig")}
        if repository:
            # An include may depend on the branch.
            own = repository.own
            self._sources |= {
                f"{repository.common}/config",
                f"{own}/config.worktree",
                f"{own}/HEAD",
            }
        # Read before git is asked, so that an edit meanwhile makes the next call ask again.
        state = repository, {path: read_optional(path) for path in tuple(self._sources)}
        if state != self._asked_with:
            self._named = self._ask(repository)
            self._asked_with = state
        if self._named is None:
            return read_optional(f"{config}/git/ignore")
        return read_optional(Path(repository.top if repository else "/", self._named))

    def _ask(self, repository: Repository | None) -> str | None:
        where = f"--git-dir={repository.own if repository else os.devnull}"
        listed = ask_git(
            where, "config", "--null", "--show-origin", "--path", "--get-regexp", _KEYS
        )
        fields, named = os.fsdecode(listed or b"").split("\0"), None
        for origin, row in zip(fields[::2], fields[1::2], strict=False):
            source = os.path.join("/", origin.removeprefix("file:"))
            key, _, value = row.partition("\n")
            self._sources.add(source)
            if key == _SETTING:
                named = value
            else:
                self._sources.add(os.path.join(os.path.dirname(source), value))
        return named
