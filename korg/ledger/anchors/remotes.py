"""Checks the repository and commit of a git-tip anchor. A stranger may have written both."""

import re
from pathlib import Path

from korg.errors import KorgError
from korg.text import one_line

PROTOCOLS = ("https", "http", "ssh", "git", "file")

_NAME = r"\w[\w.-]*"
_GITHUB = re.compile(
    r"(?:(?:https://)?(?:www\.)?github\.com/)?([A-Za-z0-9][\w-]*/[\w.-]+?)(?:\.git)?/?", re.ASCII
)
_HOST = rf"(?:{_NAME}|\[[0-9a-fA-F:.]+\])"
_URL = re.compile(
    rf"(?:https?|git)://{_HOST}(?::\d+)?(?:/\S*)?"
    rf"|ssh://(?:{_NAME}@)?{_HOST}(?::\d+)?/\S*"
    rf"|(?:{_NAME}@)?{_NAME}:(?![:-]|//)\S+"
    r"|file:///.*",
    re.ASCII,
)
_PATH = re.compile(r"\.\.?|\.{0,2}/.*")
_COMMIT = re.compile("[0-9a-fA-F]{7,64}")
_MAX_LENGTH = 2000


def remote_of(repo: object) -> str:
    """What git is to fetch from. Never an option, a helper's transport, or a URL with a secret."""
    if isinstance(repo, str) and len(repo) <= _MAX_LENGTH and repo.isprintable():
        if is_path(repo):
            return str(Path(repo).resolve())
        if found := _GITHUB.fullmatch(repo):
            return f"https://github.com/{found[1]}.git"
        if _URL.fullmatch(repo):
            return repo
    # Not quoted, as it may hold a password.
    raise KorgError(
        "The repository is not in a form that korg accepts.",
        "Give an https, http, ssh, git or file URL without credentials, user@host:path, "
        "a path that starts with / or ./, or owner/name for GitHub.",
    )


def is_path(repo: str) -> bool:
    return bool(_PATH.fullmatch(repo))


def commit_of(commit: object) -> str:
    if isinstance(commit, str) and _COMMIT.fullmatch(commit):
        return commit.lower()
    raise KorgError(
        f'The commit "{one_line(str(commit), 70)}" is not 7 to 64 hex digits.',
        "`git rev-parse HEAD` prints the id of the last commit.",
    )
