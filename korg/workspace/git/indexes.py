"""The paths in git's indexes. An index is read again only when it has changed."""

import os
from collections.abc import Mapping

from korg.workspace.disk import read_optional, stamp_at
from korg.workspace.git.usergit import Repository

# An index ends in its own checksum.
_TAIL = 32


class Indexes:
    def __init__(self, root: bytes, known: Mapping[bytes, tuple[bytes, bytes]]) -> None:
        # For each index that was asked for: what identifies its state, and its paths joined by NUL.
        self.states: dict[bytes, tuple[bytes, bytes]] = {}
        self._root, self._known = root, known
        self._lists: dict[bytes, tuple[bytes, list[bytes]]] = {}

    def paths(self, repository: Repository) -> list[bytes] | None:
        """Those in the project, relative to it, or None if the index cannot be read.

        While they stay the same, so does the list, which makes comparing it free.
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
