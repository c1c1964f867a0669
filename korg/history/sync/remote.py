"""Keeps korg's own copy of the histories on a git remote."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from korg.durable import Lock, make_folder
from korg.errors import KorgError, Refusal
from korg.history.project import REMOTES
from korg.history.proof import BareGit
from korg.history.sync.parcels import LARGEST_PART, PushParcel, read_parcels
from korg.history.sync.route import REMOTE_NAME, Route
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


class Remote:
    def __init__(self, route: Route, folder: Path, timeout: float) -> None:
        self._route = route
        self.timeout = timeout
        self.store = Store.create(folder / "copy.git")
        # Emptied before and after each use.
        self.scratch = folder / "scratch"

    def refs(self, ledger_id: str = "") -> list[str]:
        listed = self._reach("ls-remote", "--refs", "--", REMOTE_NAME, f"{PREFIX}{ledger_id}*")
        refs = sorted(filter(_REF.fullmatch, listed.split()))
        if len(refs) > MOST_HISTORIES:
            raise KorgError(f"The remote holds more than {MOST_HISTORIES:,} histories, the limit.")
        return refs

    def fetch(self, refs: Collection[str]) -> dict[str, str]:
        """Fetches refs and returns their commits. It follows a forced ref, so check them."""
        if not refs:
            return {}
        flags = "--quiet", "--no-tags", "--no-recurse-submodules"
        self._reach("fetch", *flags, "--", REMOTE_NAME, *(f"+{ref}:{ref}" for ref in refs))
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
            if not size.isdigit() or int(size) > LARGEST_PART:
                raise Refusal(f"It holds a file of more than {LARGEST_PART >> 20} MiB, the limit.")
        return read_parcels(self.store, commit)

    def push(self, ref: str, commit: str) -> None:
        """Pushes a commit to a ref, and only ever as a fast-forward."""
        flags = "--quiet", "--no-verify", "--no-signed", "--no-follow-tags"
        hint = f"Check that you may write to {PREFIX}* there, and run the command again."
        target = REMOTE_NAME, f"{commit}:{ref}"
        self._reach("push", *flags, "--recurse-submodules=no", "--", *target, hint=hint)
        # So that the next fetch does not bring it back.
        self._git("update-ref", ref, commit)

    def _reach(self, *args: str, hint: str | None = None) -> str:
        git = BareGit(self.store.path, self.timeout, self._route.settings, self._route.folder)
        try:
            return git.run(*args)
        except KorgError as error:
            raise KorgError(error.message, hint or error.hint or _UNREACHED) from error

    def _git(self, *args: str) -> str:
        return BareGit(self.store.path, self.timeout).run(*args)


@contextmanager
def open_remote(home: Path, route: Route, timeout: float) -> Iterator[Remote]:
    """Opens korg's copy of a remote. One sync runs at a time, so leftovers are a killed one's."""
    make_folder(home / REMOTES)
    with Lock(home / REMOTES).held():
        folder = home / REMOTES / hashlib.sha256(os.fsencode(route.shown)).hexdigest()[:16]
        remote = Remote(route, folder, timeout)
        for pattern in ("*.lock", "refs/korg/*.lock", "objects/pack/tmp_*"):
            for leftover in list(remote.store.path.glob(pattern)):
                leftover.unlink(missing_ok=True)
        shutil.rmtree(remote.scratch, ignore_errors=True)
        make_folder(remote.scratch)
        try:
            yield remote
        finally:
            shutil.rmtree(remote.scratch, ignore_errors=True)
