"""Finds a remote's address, and the git settings with which the user's repository reaches it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from korg.errors import KorgError
from korg.history.project import current_folder
from korg.history.proof import GitSetting, without_credentials
from korg.ledger.anchors import is_path, remote_of
from korg.spelling import real_path
from korg.workspace.git import Repository, ask_git

# What git's command line calls the remote, because the address may hold a password.
REMOTE_NAME = "korg-sync-remote"

_TRANSPORT = re.compile(r"core\.(sshcommand|gitproxy)$|(ssh|http|credential|protocol)\.")
_OF_A_REMOTE = ("proxy", "proxyauthmethod", "uploadpack", "receivepack")
_ADDRESS_HINT = (
    "Give the name of one of the project's git remotes, the path of a repository, user@host:path, "
    "or an https, http, ssh, git or file URL without credentials."
)


@dataclass(frozen=True)
class Route:
    """How to reach a remote. Only `shown` may be printed or stored."""

    address: str = field(repr=False)
    transport: Sequence[GitSetting] = field(default=(), repr=False)
    # Where relative paths in the settings start.
    folder: Path | None = None

    @property
    def shown(self) -> str:
        return without_credentials(self.address)

    @property
    def settings(self) -> list[GitSetting]:
        # Git rewrites a URL once, so by this alias the address is not rewritten a second time.
        alias = f"{REMOTE_NAME}:"
        address, login = _split_login(self.address)
        named = (f"remote.{REMOTE_NAME}.url", alias), (f"url.{address}.insteadof", alias)
        return [*self.transport, *named, *login]


def _split_login(address: str) -> tuple[str, list[GitSetting]]:
    """Moves a URL's credentials into settings, as git puts the URL on its helper's command line."""
    if not (found := re.fullmatch(r"(https?://)([^/]*)@([^/]*)(.*)", address)):
        return address, []
    scheme, login, host, path = found.groups()
    user, has_password, password = map(unquote, login.partition(":"))
    scope = f"credential.{scheme}{host}"
    return scheme + host + path, [
        (f"{scope}.username", user),
        ("korg.login", f"password={password}"),
        # The URL's password outranks the user's helpers. Without one, they are asked first.
        *([(f"{scope}.helper", "")] if has_password else []),
        (f"{scope}.helper", "!git config korg.login #"),
    ]


def route_to(word: str, root: Path, *, pushing: bool) -> Route:
    """The route for the user's `word`. It is never an option, or the project's own repository."""
    if not word or word.startswith("-") or not word.isprintable():
        raise KorgError(
            "A remote cannot be empty, start with - or hold a control code.", _ADDRESS_HINT
        )
    repository = Repository.around(root)
    everywhere = _listed("config")
    # Git finds the repository itself, so that it ignores the commands in one of another owner.
    here = _listed("-C", str(repository.top), "config") if repository else everywhere
    own = _listed("config", "--file", str(repository.common / "config")) if repository else []
    remotes = dict(own + here)
    push_url = remotes.get(f"remote.{word}.pushurl") if pushing else None
    url = push_url or remotes.get(f"remote.{word}.url")
    if url := _rewritten(url or word, here, pushing and not push_url) or url:
        url, start = os.path.expanduser(url), repository.top if repository else current_folder()
        address = url if ":" in url and not is_path(url) else str(start / url)
    elif is_path(word) or os.path.isdir(word):
        address = str(current_folder() / word)
    else:
        address = _typed_url(word)
    if address.startswith("-"):
        raise KorgError(f"The URL of the remote {word} starts with -.", _ADDRESS_HINT)
    if address.startswith("/"):
        address = os.path.realpath(address)
    if pushing and repository and _is_own(address, repository):
        raise KorgError(
            "That is the project's own repository, and korg never writes to it.",
            "Make another with `git init --bare DIR`.",
        )
    folder = repository.top if repository else None
    return Route(address, _transport(word, here, everywhere), folder)


def _listed(*command: str) -> list[GitSetting]:
    chosen = {name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG_")}
    listed = os.fsdecode(ask_git(*command, "--list", "--includes", "-z", **chosen) or b"")
    rows = (row.partition("\n") for row in listed.split("\0")[:-1])
    return [(key, value if has_value else "true") for key, has_value, value in rows]


def _rewritten(url: str, settings: list[GitSetting], pushing: bool) -> str | None:
    """`url` after the longest `url.*.insteadOf` that matches it, if one does."""
    for rule in [".pushinsteadof"] * pushing + [".insteadof"]:
        matches = [
            (start, key.removeprefix("url.").removesuffix(rule))
            for key, start in settings
            if key.startswith("url.") and key.endswith(rule) and url.startswith(start)
        ]
        if matches:
            start, base = max(matches, key=lambda match: len(match[0]))
            return base + url.removeprefix(start)
    return None


def _transport(name: str, here: list[GitSetting], everywhere: list[GitSetting]) -> list[GitSetting]:
    """The settings for reaching a host that git would not read in korg's own repository."""
    renamed = {f"remote.{name}.{key}": f"remote.{REMOTE_NAME}.{key}" for key in _OF_A_REMOTE}
    unmatched, found = list(everywhere), list[GitSetting]()
    for key, value in here:
        if key in renamed:
            found.append((renamed[key], value))
        # Git reads this one itself. It is repeated only to override one that was found before it.
        elif (key, value) in unmatched and key not in dict(found):
            unmatched.remove((key, value))
        elif _TRANSPORT.match(key):
            found.append((key, value))
    return found


def _typed_url(word: str) -> str:
    # Anchors take owner/name for GitHub. Here a mistyped path must not become a host.
    if ":" in word:
        with suppress(KorgError):
            return remote_of(word)
    # Not quoted, as it may hold a password.
    raise KorgError(
        "That is no remote of this project, no folder and no usable URL.", _ADDRESS_HINT
    )


def _is_own(address: str, repository: Repository) -> bool:
    path = unquote(address[7:]) if address.startswith("file://") else address
    own = map(real_path, (repository.top, repository.own, repository.common))
    return path.startswith("/") and real_path(path) in own
