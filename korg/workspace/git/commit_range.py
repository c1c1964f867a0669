"""Reads the diff of BASE..HEAD in the user's git, with plumbing that runs and writes nothing."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from korg.errors import KorgError
from korg.spelling import as_on_disk, real_path
from korg.text import one_line
from korg.workspace.content import MOST_IN_MEMORY, PART, Content, stand_in
from korg.workspace.disk import read_optional
from korg.workspace.git.usergit import Repository
from korg.workspace.objects import BadObject, TreeEntry, object_id
from korg.workspace.trees import Change, change_of

SUBMODULE = "160000"
LIST_RENAMES = "diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status"

_UNSHALLOW = "Run `git fetch --unshallow`; in GitHub Actions, check out with `fetch-depth: 0`."
_SEALED_OFF = {
    # A replacement or a graft would show other contents or parents than the commits have.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": f"{os.devnull}/none",
    # A partial clone would fetch what it lacks into the user's .git.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    # Even reading a split index touches its files. Git takes an empty name for a missing file.
    "GIT_INDEX_FILE": "",
    "GIT_LITERAL_PATHSPECS": "1",
}


@dataclass(frozen=True)
class CommitRange:
    """A merge base and a head. Paths start at the repository's top; a rename is two changes."""

    repository: Repository
    base: str
    head: str

    def changes(self) -> list[Change]:
        flags = "-r", "-z", "--no-renames", "--ignore-submodules=none"
        listed = _ask(self.repository, "diff-tree", *flags, self.base, self.head)
        return sorted(listed_changes(listed), key=lambda change: change.path)

    def renames(self) -> dict[str, str]:
        """The old path of each added file that git takes for a renamed one."""
        listed = _ask(self.repository, *LIST_RENAMES, self.base, self.head)
        return listed_renames(os.fsdecode(listed))

    def path_of(self, file: Path) -> str | None:
        """What git calls `file`, if that is in the repository."""
        place = Path(as_on_disk(real_path(file.parent) / file.name))
        top = self.repository.top
        return place.relative_to(top).as_posix() if place.is_relative_to(top) else None

    def folder_of(self, folder: Path) -> str:
        """What git calls a folder of the repository. The top is ""."""
        return "/".join(real_path(folder).relative_to(self.repository.top).parts)

    def blobs(self, oids: Iterable[str], *, whole: bool = True) -> Iterator[tuple[str, bytes]]:
        """Yields each id with its bytes, one at a time. Unless `whole`, a `stand_in` if large."""
        wanted = sorted(set(oids))
        if not wanted:
            return
        with tempfile.TemporaryFile() as output:
            given = "".join(f"{oid}\n" for oid in wanted).encode()
            _run(self.repository, "cat-file", "--batch", given=given, output=output)
            output.seek(0)
            for oid in wanted:
                about = output.readline().split()
                if about[1:2] != [b"blob"]:
                    raise KorgError(
                        f"This clone lacks the blob {oid}, which the comparison needs.",
                        "Use a clone made without --filter.",
                    )
                size = int(about[2])
                end = output.tell() + size + 1
                yield oid, output.read(size) if whole or size <= MOST_IN_MEMORY else stand_in(oid)
                output.seek(end)

    def crlf_ids(self, oids: Iterable[str]) -> dict[str, str]:
        """For each blob of text, the id that it has with CRLF line ends, if that is another."""
        return {
            oid: object_id("blob", data.replace(b"\n", b"\r\n"))
            for oid, data in self.blobs(oids)
            # Git converts neither binary files nor those that it stores with a CR.
            if b"\n" in data and b"\r" not in data and b"\0" not in data
        }


def read_commit_range(folder: Path, text: str) -> CommitRange:
    """Resolves BASE..HEAD. As in git, a side that is left out is HEAD."""
    base, dots, head = text.partition("..." if "..." in text else "..")
    if not dots or not (base or head):
        raise KorgError(
            f'--against takes BASE..HEAD, not "{one_line(text, 80)}".',
            "Name both ends, as in `--against main..HEAD`.",
        )
    repository = Repository.around(real_path(folder)) if folder.is_dir() else None
    if repository is None:
        raise KorgError(
            f"{folder} is not in a git repository.",
            "Run this in a clone, or name one with --repo DIR.",
        )
    first, last = _commit(repository, base or "HEAD"), _commit(repository, head or "HEAD")
    return CommitRange(repository, _merge_base(repository, first, last, one_line(text, 80)), last)


def _commit(repository: Repository, name: str) -> str:
    verify = "rev-parse", "--verify", "--quiet", "--end-of-options"
    found = _ask(repository, *verify, f"{name}^{{commit}}", may_say_no=True).decode().strip()
    if not found.isalnum():
        raise KorgError(
            f'This clone has no commit "{one_line(name, 80)}".',
            f"It is shallow. {_UNSHALLOW}"
            if _cut_at(repository)
            else "Check the name, or fetch it; a remote's branch is named like origin/main.",
        )
    if len(found) != 40:
        raise KorgError("This repository names files by SHA-256, and certificates do by SHA-1.")
    return found


def _merge_base(repository: Repository, first: str, last: str, text: str) -> str:
    found = _ask(repository, "merge-base", first, last, may_say_no=True).decode().split()
    # Behind a cut that lies after the common commit, a nearer one may hide.
    if cut := _cut_at(repository):
        since = _ask(repository, "rev-list", first, last, "--not", *found, "--").decode().split()
        if not cut.isdisjoint(since):
            raise KorgError(
                f"This clone is too shallow to find the merge base of {text}.", _UNSHALLOW
            )
    if not found:
        raise KorgError(
            f"The two ends of {text} have no commit in common.",
            "Name the branch that the work started from as BASE.",
        )
    return found[0]


def _cut_at(repository: Repository) -> set[str]:
    return set(os.fsdecode(read_optional(repository.common / "shallow")).split())


def listed_changes(listed: bytes) -> Iterator[Change]:
    fields = listed.split(b"\0")[:-1]
    for about, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = about.decode().removeprefix(":").split()
        before = TreeEntry(old_mode, old) if int(old_mode) else None
        after = TreeEntry(new_mode, new) if int(new_mode) else None
        yield change_of(os.fsdecode(path), before, after)


def listed_renames(listed: str) -> dict[str, str]:
    """The old path for each new one in the output of `LIST_RENAMES`."""
    fields = listed.split("\0")[:-1]
    return dict(zip(fields[2::3], fields[1::3], strict=True))


def ask_sealed(repository: Repository, *args: str, given: str = "") -> str | None:
    """What git prints for the lines `given`, or None if it fails or is not installed."""
    try:
        return os.fsdecode(_ask(repository, *args, given=os.fsencode(f"{given}\n"))).strip()
    except KorgError:
        return None


def open_blob(repository: Repository, oid: str) -> Content:
    """A blob as git reads it. Its parts raise `BadObject` if git cannot."""

    def parts() -> Iterator[bytes]:
        with tempfile.TemporaryFile() as output:
            if _run(repository, "cat-file", "blob", oid, given=b"", output=output).returncode:
                raise BadObject(oid, "is missing")
            output.seek(0)
            while part := output.read(PART):
                yield part

    try:
        return Content(int(_ask(repository, "cat-file", "-s", oid)), parts)
    except KorgError:
        raise BadObject(oid, "is missing") from None


def _ask(repository: Repository, *args: str, given: bytes = b"", may_say_no: bool = False) -> bytes:
    done = _run(repository, *args, given=given)
    said_no = may_say_no and (done.returncode == 1 or not done.stderr)
    if done.returncode and not said_no:
        reason = one_line(os.fsdecode(done.stderr).strip().rpartition("\n")[2], 200)
        raise KorgError(
            f"git cannot read {repository.top} ({reason}).",
            "Check the two names, and that the clone is complete.",
        )
    return done.stdout


def _run(
    repository: Repository, *args: str, given: bytes, output: IO[bytes] | int = subprocess.PIPE
) -> subprocess.CompletedProcess[bytes]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        return subprocess.run(
            ["git", "-c", "core.fsmonitor=", f"--git-dir={repository.own}", *args],
            cwd=repository.top,
            env=inherited | _SEALED_OFF,
            input=given,
            stdout=output,
            stderr=subprocess.PIPE,
        )
    except FileNotFoundError:
        raise KorgError("--against needs git, which is not on PATH.", "Install git.") from None
