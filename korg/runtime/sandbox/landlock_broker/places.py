"""Says what a command may do at a real path."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

READ, WRITE, HIDE = "r", "w", "h"
# A command may add names to these folders, and change what it added. What others keep there is
# hidden in the first kind, and can be read in the second.
SHARED = TEMPORARY, CACHE = "t", "c"
# In the scratch folder: an empty file for each name so added, at the same path below this.
# Its time is when a command last used the name.
ADDED = "added"


class Places:
    """`kinds` holds for each path and all beneath it. The innermost path decides."""

    def __init__(self, kinds: dict[bytes, str], scratch: bytes) -> None:
        self.kinds, self.scratch = kinds, scratch
        # On some file systems `.ENV` is `.env`.
        self._guarded = {path.lower(): kind for path, kind in kinds.items() if kind in (READ, HIDE)}
        self._above = {parent.lower() for path in kinds for parent in _parents(path)}

    def find(self, path: bytes) -> tuple[str, bytes]:
        """The kind of `path`, and the path that has it from `kinds`."""
        while path:
            if kind := self.kinds.get(path) or self._guarded.get(path.lower()):
                return kind, path
            path = path.rpartition(b"/")[0]
        return READ, b"/"

    def leads_to_rule(self, path: bytes) -> bool:
        return path.lower() in self._above

    def is_own(self, path: bytes) -> bool:
        """Whether a command may change what is at `path`."""
        kind, root = self.find(path)
        if kind in SHARED and path != root:
            entry = _entry(root, path)
            # Parallel jobs run the same tests, which may all use one folder in /tmp.
            is_own = os.path.isfile(self._note(entry)) or is_added_in_run(self.scratch, entry)
            if is_own:
                self._mark(entry)
            return is_own
        return kind == WRITE

    def claim(self, path: bytes) -> bool:
        """Whether a command may make `path`. A free name in a shared folder becomes its own."""
        kind, root = self.find(path)
        if kind in SHARED and os.path.dirname(path) == root and not os.path.lexists(path):
            self._mark(path)
        return self.is_own(path)

    def release(self, path: bytes) -> None:
        """Give up the claim to `path` if nothing is there, as someone else may use the name."""
        if not os.path.lexists(path) and os.path.isfile(self._note(path)):
            os.unlink(self._note(path))

    def _note(self, path: bytes) -> bytes:
        return _note(self.scratch, path)

    def _mark(self, path: bytes) -> None:
        os.makedirs(os.path.dirname(self._note(path)), 0o700, exist_ok=True)
        os.close(os.open(self._note(path), os.O_CREAT | os.O_WRONLY | os.O_TRUNC, 0o600))

    def readable(self) -> "Iterator[bytes]":
        """Paths that cover all but the hidden ones, as Landlock can only allow whole trees."""
        hidden = {path for path, kind in self.kinds.items() if kind == HIDE}
        split = {b"/", *(parent for path in hidden for parent in _parents(path))}
        yield from self.kinds.keys() - hidden - split
        for folder in split:
            kind, _ = self.find(folder)
            # These get new files while the command runs, so the broker alone hides what is in them.
            if kind in (WRITE, *SHARED) or folder == self.scratch:
                yield folder
            elif kind == READ and os.access(folder, os.R_OK) and os.path.isdir(folder):
                entries = {os.path.join(folder, name) for name in os.listdir(folder)}
                yield from entries - hidden - split


def is_added_in_run(scratch: bytes, path: bytes) -> bool:
    """Whether a job of the same run holds `path`. Their scratch folders are `korg-RUN-JOB`."""
    folder, name = os.path.split(scratch)
    if name.count(b"-") != 2:
        return False
    run = name.rpartition(b"-")[0] + b"-"
    for job in (each for each in os.listdir(folder) if each.startswith(run)):
        other = os.path.join(folder, job)
        try:
            if os.lstat(other).st_uid == os.getuid() and os.path.isfile(_note(other, path)):
                return True
        except FileNotFoundError:  # That job has just ended.
            continue
    return False


def _note(scratch: bytes, path: bytes) -> bytes:
    return b"%s/%s%s" % (scratch, ADDED.encode(), path)


def _entry(folder: bytes, path: bytes) -> bytes:
    """The entry of `folder` that is `path` or holds it."""
    return folder + b"/" + path[len(folder) + 1 :].partition(b"/")[0]


def _parents(path: bytes) -> "Iterator[bytes]":
    while path != b"/":
        yield (path := os.path.dirname(path))
