"""From what the user calls a remote to what git is given."""

import os
from pathlib import Path
from urllib.parse import unquote

from korg.errors import KorgError
from korg.history.project.projects import current_folder
from korg.ledger.anchors.remotes import is_path, remote_of
from korg.workspace.git.usergit import Repository, ask_git

_HINT = (
    "Give the name of one of the project's git remotes, the path of a repository, user@host:path, "
    "or an https, http, ssh, git or file URL without credentials."
)


def address_of(word: str, root: Path, *, pushing: bool) -> str:
    """Never an option, and never the project's own repository."""
    repository = Repository.around(root)
    if not word or word.startswith("-") or not word.isprintable():
        raise KorgError("A remote cannot be empty, start with - or hold a control code.", _HINT)
    if repository and (url := _configured(repository, word, pushing)):
        address = url if ":" in url and not is_path(url) else str(repository.top / url)
    elif is_path(word) or os.path.isdir(word):
        address = str(current_folder() / word)
    else:
        address = _typed_url(word)
    if address.startswith("-"):
        raise KorgError(f"The URL of the remote {word} starts with -.", _HINT)
    if address.startswith("/"):
        address = os.path.realpath(address)
    if pushing and repository and _is_own(address, repository):
        raise KorgError(
            "That is the project's own repository, and korg never writes to it.",
            "Make another with `git init --bare DIR`.",
        )
    return address


def _configured(repository: Repository, name: str, pushing: bool) -> str | None:
    config = str(repository.common / "config")
    for key in ["pushurl"] * pushing + ["url"]:
        if url := ask_git("config", "--file", config, "--includes", f"remote.{name}.{key}"):
            return os.path.expanduser(os.fsdecode(url).strip())
    return None


def _typed_url(word: str) -> str:
    # Not quoted, as it may hold a password.
    unknown = KorgError("That is no remote of this project, no folder and no usable URL.", _HINT)
    # Anchors take owner/name for GitHub. Here a mistyped path must not become a host.
    if ":" not in word:
        raise unknown
    try:
        return remote_of(word)
    except KorgError:
        raise unknown from None


def _is_own(address: str, repository: Repository) -> bool:
    path = unquote(address[7:]) if address.startswith("file://") else address
    own = map(os.path.realpath, (repository.top, repository.own, repository.common))
    return path.startswith("/") and os.path.realpath(path) in own
