"""Reads the user's git. Nothing here writes, locks or runs what a repository configures."""

import hashlib
import os
import re
import shutil
import struct
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from korg.workspace.disk import read_optional
from korg.workspace.trees import Refs

_SHA256 = re.compile(rb'(?:^|\])\s*objectformat\s*=\s*"?sha256', re.IGNORECASE | re.MULTILINE)
_STAY_SPARSE = (
    *("-c", "core.sparseCheckout=true", "-c", "core.sparseCheckoutCone=true"),
    *("-c", "index.sparse=true", "-c", "sparse.expectFilesOutsideOfPatterns=true"),
)
_HASH = 20
# An entry's times, inode, mode, owner, size and object id.
_BEFORE_FLAGS = 40 + _HASH
_EXTENDED = 0x40


@dataclass(frozen=True)
class Repository:
    top: Path
    # `own` has this checkout's HEAD and index; `common` has what linked worktrees share.
    own: Path
    common: Path

    @classmethod
    def at(cls, top: Path) -> "Repository | None":
        own = top / ".git"
        if (pointer := _line(own)).startswith("gitdir:"):
            own = top / pointer.removeprefix("gitdir:").strip()
        if not os.path.isfile(own / "HEAD"):
            return None
        return cls(top, own, own / _line(own / "commondir"))

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        return next(filter(None, map(cls.at, (folder, *folder.parents))), None)

    def excludes(self) -> bytes:
        return read_optional(self.common / "info/exclude")

    def tracked(self) -> list[bytes] | None:
        """The paths in the index, in order, or None if it cannot be read."""
        if not os.path.isfile(self.own / "index"):
            return []
        sha256 = bool(_SHA256.search(read_optional(self.common / "config")))
        paths = None if sha256 else index_paths(read_optional(self.own / "index"))
        return self._tracked_by_git(sha256) if paths is None else paths

    def _tracked_by_git(self, sha256: bool) -> list[bytes] | None:
        """Has git list a split, sparse or SHA-256 index. It gets a copy, without settings."""
        with suppress(OSError), tempfile.TemporaryDirectory(prefix="korg-") as scratch:
            ask_git("init", "--template=", *["--object-format=sha256"] * sha256, scratch)
            copy = Path(scratch, ".git")
            for index in (self.own / "index", *self.own.glob("sharedindex.*")):
                shutil.copyfile(index, copy / index.name)
            (copy / "info").mkdir()
            (copy / "info/sparse-checkout").write_text("/*\n!/*/\n")
            # Without the user's objects: git touches those when it expands a sparse index.
            command = "-C", scratch, *_STAY_SPARSE, "ls-files", "-z", "--stage"
            listed = ask_git(*command, "--sparse") or ask_git(*command)
            if listed is not None:
                rows = listed.split(b"\0")[:-1]
                return sorted(path for row in rows for path in self._expanded(row, scratch))
        return None

    def _expanded(self, row: bytes, scratch: str) -> list[bytes]:
        """The paths of an index row. In a sparse index, one row can stand for a whole folder."""
        about, _, path = row.partition(b"\t")
        if not (path.endswith(b"/") and os.path.isdir(self.top / os.fsdecode(path))):
            return [path]
        command = "-C", scratch, "ls-tree", "-rz", "--name-only", about.split()[1].decode()
        listed = ask_git(*command, GIT_OBJECT_DIRECTORY=str(self.common / "objects")) or b""
        return [path + name for name in listed.split(b"\0")[:-1]]

    def refs(self) -> Refs:
        if os.path.isdir(self.common / "reftable"):
            return self._refs_by_git()
        # Loose refs are read first, as `git pack-refs` removes them last.
        heads = self.common / "refs/heads"
        loose = {
            str(Path(folder, name).relative_to(heads)): _line(Path(folder, name))
            for folder, _, names in os.walk(heads)
            for name in names
            if not name.endswith(".lock")
        }
        branches = _branches(read_optional(self.common / "packed-refs")) | loose
        log = os.fsdecode(read_optional(self.common / "logs/refs/stash")).split("\n")
        stash = [commit for line in reversed(log) for commit in line.split(" ")[1:2]]
        return Refs(
            _line(self.own / "HEAD").removeprefix("ref:").strip() or None,
            {name: commit for name, commit in branches.items() if commit.isalnum()},
            tuple(commit for commit in stash if commit.isalnum()),
        )

    def _refs_by_git(self) -> Refs:
        def ask(*args: str) -> bytes:
            return ask_git(f"--git-dir={self.own}", *args) or b""

        head = ask("symbolic-ref", "HEAD") or ask("rev-parse", "HEAD")
        stash = ask("rev-list", "--walk-reflogs", "refs/stash", "--").decode().split()
        return Refs(os.fsdecode(head).strip() or None, _branches(ask("show-ref")), tuple(stash))


def ask_git(*args: str, **variables: str) -> bytes | None:
    """What git prints, or None if it fails or is not installed."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            ["git", "-c", "core.fsmonitor=", *args],
            cwd="/",
            env=inherited | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=60,
        ).stdout
    return None


def _line(path: Path) -> str:
    return os.fsdecode(read_optional(path).partition(b"\0")[0]).strip()


def _branches(listing: bytes) -> dict[str, str]:
    rows = (line.partition(" refs/heads/") for line in os.fsdecode(listing).split("\n"))
    return {name: commit for commit, _, name in rows if name}


def index_paths(data: bytes) -> list[bytes] | None:
    """The paths in a sound SHA-1 index (gitformat-index). None for a split or sparse one.

    It is parsed here because libgit2's Python objects take far longer.
    """
    body, checksum = data[:-_HASH], data[-_HASH:]
    # With `index.skipHash`, git writes zeros.
    if any(checksum) and checksum != hashlib.sha1(body).digest():
        return None
    try:
        signature, version, count = struct.unpack_from(">4sII", body)
        if signature != b"DIRC" or version not in (2, 3, 4):
            return None
        paths, at = _entries(body, count, compressed=version == 4)
        while at < len(body):
            name, size = struct.unpack_from(">4sI", body, at)
            if not name[:1].isupper():  # An extension that changes what the entries mean.
                return None
            at += 8 + size
    except (struct.error, IndexError, ValueError):
        return None
    return sorted(paths) if at == len(body) else None


def _entries(body: bytes, count: int, *, compressed: bool) -> tuple[list[bytes], int]:
    """The paths of an index's entries, and the offset at which those end."""
    paths, path, at = [], b"", 12
    for _ in range(count):
        start = at + _BEFORE_FLAGS + (4 if body[at + _BEFORE_FLAGS] & _EXTENDED else 2)
        if compressed:
            dropped = body[start] & 127
            while body[start] & 128:
                start += 1
                dropped = (dropped + 1) << 7 | body[start] & 127
            end = body.index(0, start + 1)
            path, at = path[: len(path) - dropped] + body[start + 1 : end], end + 1
        else:
            end = body.index(0, start)
            path, at = body[start:end], at + ((end - at + 8) & ~7)
        paths.append(path)
    return paths, at
