"""Finds a git remote's address, and keeps korg's own copy of the histories on it."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from korg.durable import Lock, make_folder
from korg.errors import KorgError, Refusal
from korg.history.project import REMOTES, current_folder
from korg.history.proof import BareGit
from korg.history.sync.parcels import PART_BYTES, PushParcel, read_parcels
from korg.ledger.anchors import is_path, remote_of
from korg.workspace.git import Repository, ask_git
from korg.workspace.objects import Store

MOST_HISTORIES = 1000
PREFIX = "refs/korg/"

# A ledger's id. A copy of that ledger that went its own way adds the start of an event's hash.
_REF = re.compile(
    rf"{PREFIX}[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}(?:_[0-9a-f]{{12}})?"
)
_UNREACHED = (
    "korg runs git without a terminal. Check that `git ls-remote` reaches the remote without "
    "asking for a password, and run the command again."
)
_ADDRESS_HINT = (
    "Give the name of one of the project's git remotes, the path of a repository, user@host:path, "
    "or an https, http, ssh, git or file URL without credentials."
)


class Remote:
    def __init__(self, address: str, folder: Path, timeout: float) -> None:
        self._address = address
        self.timeout = timeout
        self.store = Store.create(folder / "copy.git")
        # Emptied before and after each use.
        self.scratch = folder / "scratch"

    def refs(self, ledger_id: str = "") -> list[str]:
        listed = self._reach("ls-remote", "--refs", "--", self._address, f"{PREFIX}{ledger_id}*")
        refs = sorted(filter(_REF.fullmatch, listed.split()))
        if len(refs) > MOST_HISTORIES:
            raise KorgError(f"The remote holds more than {MOST_HISTORIES:,} histories, the limit.")
        return refs

    def fetch(self, refs: Collection[str]) -> dict[str, str]:
        """Fetches refs and returns their commits. It follows a forced ref, so check them."""
        if not refs:
            return {}
        flags = "--quiet", "--no-tags", "--no-recurse-submodules"
        self._reach("fetch", *flags, "--", self._address, *(f"+{ref}:{ref}" for ref in refs))
        rows = self._git("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
        commits = dict(row.split() for row in rows)
        return {ref: commits[ref] for ref in refs}

    def parcels(self, commit: str) -> list[PushParcel]:
        """The pushes in a commit. No file is read before its size is checked against the limit."""
        try:
            sizes = self._git("ls-tree", "-r", "-l", commit)
        except KorgError as error:
            raise Refusal(f"It is not a korg history: {error.message}") from error
        for row in sizes.splitlines():
            size = row.split()[3]
            if not size.isdigit() or int(size) > PART_BYTES:
                raise Refusal(f"It holds a file of more than {PART_BYTES >> 20} MiB, the limit.")
        return read_parcels(self.store, commit)

    def push(self, ref: str, commit: str) -> None:
        """Pushes a commit to a ref, and only ever as a fast-forward."""
        flags = "--quiet", "--no-verify", "--no-signed", "--no-follow-tags"
        hint = f"Check that you may write to {PREFIX}* there, and run the command again."
        target = self._address, f"{commit}:{ref}"
        self._reach("push", *flags, "--recurse-submodules=no", "--", *target, hint=hint)
        # So that the next fetch does not bring it back.
        self._git("update-ref", ref, commit)

    def _reach(self, *args: str, hint: str | None = None) -> str:
        try:
            return self._git(*args)
        except KorgError as error:
            raise KorgError(error.message, hint or error.hint or _UNREACHED) from error

    def _git(self, *args: str) -> str:
        return BareGit(self.store.path, self.timeout).run(*args)


@contextmanager
def open_remote(home: Path, address: str, timeout: float) -> Iterator[Remote]:
    """Opens korg's copy of a remote. One sync runs at a time, so leftovers are a killed one's."""
    make_folder(home / REMOTES)
    with Lock(home / REMOTES).held():
        folder = home / REMOTES / hashlib.sha256(os.fsencode(address)).hexdigest()[:16]
        remote = Remote(address, folder, timeout)
        for pattern in ("*.lock", "refs/korg/*.lock", "objects/pack/tmp_*"):
            for leftover in list(remote.store.path.glob(pattern)):
                leftover.unlink(missing_ok=True)
        shutil.rmtree(remote.scratch, ignore_errors=True)
        make_folder(remote.scratch)
        try:
            yield remote
        finally:
            shutil.rmtree(remote.scratch, ignore_errors=True)


def address_of(word: str, root: Path, *, pushing: bool) -> str:
    """What git is given for the user's `word`: never an option, or the project's own repository."""
    repository = Repository.around(root)
    if not word or word.startswith("-") or not word.isprintable():
        raise KorgError(
            "A remote cannot be empty, start with - or hold a control code.", _ADDRESS_HINT
        )
    if repository and (url := _configured(repository, word, pushing)):
        address = url if ":" in url and not is_path(url) else str(repository.top / url)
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
    return address


def _configured(repository: Repository, name: str, pushing: bool) -> str | None:
    config = str(repository.common / "config")
    for key in ["pushurl"] * pushing + ["url"]:
        if url := ask_git("config", "--file", config, "--includes", f"remote.{name}.{key}"):
            return os.path.expanduser(os.fsdecode(url).strip())
    return None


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
    own = map(os.path.realpath, (repository.top, repository.own, repository.common))
    return path.startswith("/") and os.path.realpath(path) in own
