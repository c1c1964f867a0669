"""Confirm that the commit of a git-tip anchor introduces its hash."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from korg.errors import KorgError
from korg.history.proof.bare_git import BareGit
from korg.ledger.anchors import GIT_TIP, commit_of, remote_of
from korg.ledger.canonical import Json

MAX_REMOTES = 20


@dataclass
class Resolution:
    seq_id: int
    entry_hash: str
    repo: str | None
    commit: str | None
    witnessed: bool = False
    problem: str | None = None
    path: str | None = None
    # Whoever commits chooses it.
    unproven_date: str | None = None


class _RemoteCopy(BareGit):
    """A temporary bare copy of a remote that is not trusted. Nothing is checked out."""

    def fetch(self, remote: str, *, sha256: bool) -> None:
        object_format = "sha256" if sha256 else "sha1"
        self.run("init", "--bare", "--template=", f"--object-format={object_format}")
        refs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        self.run("fetch", "--quiet", "--no-recurse-submodules", "--", remote, *refs)

    def history(self) -> dict[str, list[str]]:
        """The parents of each commit that a branch or tag leads to."""
        lines = self.run("rev-list", "--parents", "--all").splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def file_holding(self, commit: str, text: str) -> str | None:
        found = self.run("grep", "--no-color", "-lzIF", "-e", text, commit, "--", allowed=1)
        return found.split("\0")[0].removeprefix(f"{commit}:") or None


def resolve_anchors(
    anchors: Sequence[Json], timeout: float, announce: Callable[[str], None]
) -> list[Resolution]:
    """Checks a verdict's git-tip anchors. Each remote is announced, then fetched once."""
    resolutions = [
        Resolution(anchor["seq_id"], anchor["entry_hash"], anchor["repo"], anchor["commit"])
        for anchor in anchors
        if anchor["kind"] == GIT_TIP
    ]
    by_remote = defaultdict(list)
    for resolution in resolutions:
        try:
            resolution.commit = commit_of(resolution.commit)
            by_remote[remote_of(resolution.repo)].append(resolution)
        except KorgError as error:
            resolution.problem = error.message
    if len(by_remote) > MAX_REMOTES:
        raise KorgError(f"The anchors name more than {MAX_REMOTES} repositories, korg's limit.")
    for remote, waiting in by_remote.items():
        announce(remote)
        with TemporaryDirectory(prefix="korg-resolve-") as folder:
            _resolve_in(_RemoteCopy(Path(folder), timeout), remote, waiting)
    return resolutions


def _resolve_in(copy: _RemoteCopy, remote: str, waiting: list[Resolution]) -> None:
    try:
        copy.fetch(remote, sha256=any(len(each.commit or "") == 64 for each in waiting))
        history = copy.history()
        for resolution in waiting:
            resolution.problem = _examine(copy, history, resolution)
            resolution.witnessed = resolution.problem is None
    except KorgError as error:
        for resolution in waiting:
            if not resolution.witnessed:
                resolution.problem = resolution.problem or error.message


def _examine(
    copy: _RemoteCopy, history: dict[str, list[str]], resolution: Resolution
) -> str | None:
    """Why the commit does not add the hash. None if its files hold it and no parent's do.

    The commit must be on a branch or under a tag: a host may also serve, by their ids, commits
    of forks and ones that nobody ever saw.
    """
    commits = [each for each in history if each.startswith(str(resolution.commit))]
    if not commits:
        return "No branch or tag of the repository leads to this commit."
    if len(commits) > 1:
        return "Several commits start with these digits."
    [commit] = commits
    path = copy.file_holding(commit, resolution.entry_hash)
    if path is None:
        return "No text file of this commit holds the hash."
    for parent in history[commit]:
        if copy.file_holding(parent, resolution.entry_hash):
            return f"The commit does not introduce the hash: its parent {parent[:12]} holds it."
    date = copy.run("rev-list", "-1", "--format=%cI", commit, "--").split("\n")[1]
    resolution.path, resolution.unproven_date = path, date
    return None
