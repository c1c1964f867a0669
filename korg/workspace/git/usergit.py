"""Reads the user's git. Nothing here writes, locks or runs what a repository configures."""

import errno
import hashlib
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from korg.checkouts import git_folder_of
from korg.workspace.disk import read_optional, stamp_at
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
# An index ends in its own checksum.
_TAIL = 32
_LOG_TAIL = 8192
_MARKS = (
    *("MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD", "REVERT_HEAD"),
    *("FETCH_HEAD", "ORIG_HEAD", "AUTO_MERGE"),
)
_MARKED = 16
_APPLES_GIT = "/Library/Developer/CommandLineTools/usr/bin/git"
_KEYS = r"^(core\.(excludesfile|ignorecase)|include\.path|includeif\..*\.path)$"


class Repository(Struct, frozen=True):
    top: Path
    # `own` has this checkout's HEAD and index; `common` has what linked worktrees share.
    own: Path
    common: Path

    @classmethod
    def at(cls, top: Path) -> "Repository | None":
        own = Path(git_folder_of(top))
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
        log = os.fsdecode(read_optional(self.common / "logs/refs/stash")).split("\n")
        stash = [commit for line in reversed(log) for commit in line.split(" ")[1:2]]
        return Refs(
            _line(self.own / "HEAD").removeprefix("ref:").strip() or None,
            _read_refs(self.common, "refs/heads/"),
            tuple(commit for commit in stash if commit.isalnum()),
            _read_tags(self.common, self._tags_state()),
            (*reflog_moves(read_optional(self.own / "logs/HEAD", last=_LOG_TAIL)), *self._marks()),
        )

    def _marks(self) -> list[str]:
        """What the files say that a merge, a pick or a fetch leaves beside HEAD."""
        marks = []
        for name in _MARKS:
            if (status := stamp_at(path := os.fsencode(f"{self.own}/{name}"))) is None:
                continue
            # A fetch that brings nothing, as editors run them, must not change the snapshot.
            when = "" if name == "FETCH_HEAD" else f" {zlib.crc32(repr(status).encode()):x}"
            lines = read_optional(path).split(b"\n", _MARKED)[:_MARKED]
            ids = (line.partition(b"\t")[0] for line in lines)
            marks += [f"{name} {each.decode()}{when}" for each in ids if each.isalnum()]
        return marks

    def wrote_index(self, since_ms: int) -> bool:
        """Whether git has written the index since then, as it does when it checks a file out."""
        with suppress(OSError):
            # The clock of a file system lags by up to a tick.
            return os.stat(self.own / "index").st_mtime_ns // 10**6 >= since_ms - 4
        return False

    def _tags_state(self) -> object:
        """What differs once a tag has changed, as git writes each by renaming a file."""
        folders = os.walk(os.fsencode(self.common / "refs/tags"), onerror=_raise_io_error)
        loose = [(stamp_at(folder), *names) for folder, _, names in folders]
        return stamp_at(os.fsencode(self.common / "packed-refs")), *loose

    def _refs_by_git(self) -> Refs:
        def ask(*args: str) -> bytes:
            return ask_git(f"--git-dir={self.own}", *args) or b""

        head = ask("symbolic-ref", "HEAD") or ask("rev-parse", "HEAD")
        stash = ask("rev-list", "--walk-reflogs", "refs/stash", "--").decode().split()
        listing = ask("show-ref")
        branches, tags = (_listed(listing, kind) for kind in ("refs/heads/", "refs/tags/"))
        return Refs(os.fsdecode(head).strip() or None, branches, tuple(stash), tags)


@lru_cache(maxsize=4)
def reflog_moves(log: bytes) -> tuple[str, ...]:
    """The entries of a reflog that took HEAD to another commit, without names and messages."""
    moves = []
    for line in log.split(b"\n"):
        about, _, message = line.partition(b"\t")
        words, action = about.split(b" "), message.partition(b":")[0]
        # The first line may be cut.
        if len(words) < 5 or not 40 <= len(words[0]) == len(words[1]) or words[0] == words[1]:
            continue
        if action.endswith((b"(merge)", b"(cherry-pick)", b"(continue)")):
            kind = b"resolve"
        else:
            first = action.partition(b" ")[0]
            kind = first if first in (b"commit", b"reset") else b"move"
        moves.append(os.fsdecode(b" ".join((kind, words[1], words[-2]))))
    return tuple(moves)


def has_git() -> bool:
    """Whether git is installed. A Mac without developer tools has a stub that opens a dialog."""
    program = shutil.which("git")
    if sys.platform == "darwin" and program == "/usr/bin/git" and not os.path.exists(_APPLES_GIT):
        asked = subprocess.run(["/usr/bin/xcode-select", "--print-path"], capture_output=True)
        return asked.returncode == 0
    return program is not None


def ask_git(*args: str, **variables: str) -> bytes | None:
    """What git prints, or None if it fails or is not installed."""
    if not has_git():
        return None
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


def _raise_io_error(error: OSError) -> None:
    """Refs that a failing disk withholds must not pass for deleted ones."""
    if error.errno == errno.EIO:
        raise error


def _read_refs(common: Path, kind: str) -> dict[str, str]:
    # Loose refs are read first, as `git pack-refs` removes them last.
    loose = {
        str(Path(folder, name).relative_to(common / kind)): _line(Path(folder, name))
        for folder, _, names in os.walk(common / kind, onerror=_raise_io_error)
        for name in names
        if not name.endswith(".lock")
    }
    found = _listed(read_optional(common / "packed-refs"), kind) | loose
    return {name: oid for name, oid in found.items() if oid.isalnum()}


@lru_cache(maxsize=4)
def _read_tags(common: Path, state: object) -> Mapping[str, str]:
    """There may be thousands of tags, so they are read again only for a new `state`."""
    return _read_refs(common, "refs/tags/")


def _listed(listing: bytes, kind: str) -> dict[str, str]:
    rows = (line.partition(f" {kind}") for line in os.fsdecode(listing).split("\n"))
    return {name: oid for oid, _, name in rows if name}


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


class Indexes:
    """Lists the paths that git tracks, and reads an index again only once it has changed."""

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
        # `core.ignoreCase` as of the last `read`. None without git or a repository.
        self.ignores_case: bool | None = None

    def forget(self) -> None:
        self._asked_with = None

    def read(self, repository: Repository | None) -> bytes:
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        self._sources |= {f"{config}/git/config", os.path.expanduser("~/.gitconfig")}
        if repository:
            # An include may depend on the branch.
            own, common = repository.own, repository.common
            self._sources |= {f"{common}/config", f"{own}/config.worktree", f"{own}/HEAD"}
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
        flags = "--null", "--show-origin", "--path", "--get-regexp"
        listed = ask_git(where, "config", *flags, _KEYS)
        self.ignores_case = False if repository and has_git() else None
        fields, named = os.fsdecode(listed or b"").split("\0"), None
        for origin, row in zip(fields[::2], fields[1::2], strict=False):
            source = os.path.join("/", origin.removeprefix("file:"))
            key, _, value = row.partition("\n")
            self._sources.add(source)
            if key == "core.excludesfile":
                named = value
            elif key == "core.ignorecase":
                is_off = value.lower() in ("false", "no", "off", "0")
                self.ignores_case = not is_off if repository else None
            else:
                self._sources.add(os.path.join(os.path.dirname(source), value))
        return named
