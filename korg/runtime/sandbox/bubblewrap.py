"""The bubblewrap back end: Linux namespaces, with the worktree mounted at the project's path."""

import functools
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from korg.errors import KorgError
from korg.runtime.sandbox.protocol import Backend, Obstacle, Request, failure_of
from korg.runtime.sandbox.requests import git_folders
from korg.text import one_line

_ISOLATION = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
)
_NOTHING = ("/bin/sh", "-c", ":")
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_FIX = (
    "Load Ubuntu's profile for it: `sudo apt install apparmor-profiles && sudo install -m 644 "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`."
)

# Options of bwrap. The last word is where the mount appears.
Mount = tuple[str | Path, ...]


class Bubblewrap(Backend):
    name = "bubblewrap"
    mounts = True
    has_own_loopback = True

    def obstacle(self) -> Obstacle | None:
        if bwrap := shutil.which("bwrap"):
            return _trial(bwrap)
        return Obstacle("bubblewrap is not installed.", "Install the package `bubblewrap`.")

    def gaps(self) -> list[str]:
        return ["Commands can connect to Unix sockets among the files that they can read."]

    def prepare(self, request: Request) -> Request:
        (request.scratch / "blank").touch()
        if git := git_folders(request.folder):
            (request.scratch / "gitdir").write_bytes(b"gitdir: %s\n" % os.fsencode(git[0]))
        # Overlays need a recent bubblewrap, and a file system that allows them.
        for attempt in (request, replace(request, caches=())):
            if (failure := failure_of(self.wrap(attempt, _NOTHING))) is None:
                return attempt
        raise KorgError(*_explained(failure or ""))

    def wrap(self, request: Request, argv: Sequence[str]) -> list[str]:
        mounts = sorted(_mounts(request), key=lambda mount: len(Path(mount[-1]).parts))
        options = [word for mount in mounts for word in mount]
        for kind, *_, path in mounts:
            # A write to a hidden folder of the project must fail, and not seem to work.
            if kind == "--tmpfs" and Path(path).is_relative_to(request.seen_at):
                options += ["--remount-ro", path]
        if request.network:
            options.append("--share-net")
        if request.nests and os.getuid() == 0:
            # Root without capabilities cannot start a sandbox.
            options += ["--uid", "1000", "--gid", "1000"]
        options += ["--chdir", request.seen_at]
        return [shutil.which("bwrap") or "bwrap", *_ISOLATION, *map(str, options), *argv]


BACKEND = Bubblewrap()


def _mounts(request: Request) -> Iterator[Mount]:
    folder, seen_at, scratch = request.folder, request.seen_at, request.scratch
    for path, access in request.access().items():
        is_own = path.is_relative_to(folder)
        seen = seen_at / path.relative_to(folder) if is_own else path
        if not is_own and (path == seen_at or (access == "hide" and seen_at in path.parents)):
            continue  # The worktree covers it.
        if access == "write":
            yield "--bind", path, seen
        elif access == "read":
            # The worktree's own pointer may be relative, which would not hold at another path.
            is_pointer = path == folder / ".git" and folder != seen_at
            yield "--ro-bind", scratch / "gitdir" if is_pointer else path, seen
        elif path == Path("/tmp").resolve():
            yield "--bind", scratch / "tmp", path
        elif path.is_dir():
            yield "--tmpfs", seen
        elif path.exists():
            yield "--ro-bind", scratch / "blank", seen
    yield from (("--overlay-src", path, "--tmp-overlay", path) for path in request.caches)
    yield from (("--bind", path, seen) for path, seen in request.moved)


@functools.cache
def _trial(bwrap: str) -> Obstacle | None:
    failure = failure_of([bwrap, *_ISOLATION, *_NOTHING])
    return _explained(failure) if failure else None


def _explained(failure: str) -> Obstacle:
    said = one_line(failure, 300).rstrip(".")
    with suppress(OSError):
        # AppArmor lets it make the namespaces, and then denies it the first use of them.
        is_denied = "RTM_NEWADDR" in failure or "uid map" in failure
        if is_denied and _APPARMOR_SWITCH.read_text().strip() == "1":
            return Obstacle(f"AppArmor stops bubblewrap: {said}.", _APPARMOR_FIX)
    return Obstacle(
        f"bubblewrap does not start: {said}.", "Check that this system allows user namespaces."
    )
