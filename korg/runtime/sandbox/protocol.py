"""What a confined command may do, and what a back end that enforces it must offer."""

import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

Access = Literal["read", "write", "hide"]
# Build tools must write to these, even where the packages beside them are read-only.
IN_NODE_MODULES = (".cache", ".tmp", ".vite", ".vite-temp")


@dataclass(frozen=True)
class Request:
    """What a command may do. A path stands for all below it, and the deepest one decides.

    What lies below none of them may be read and not written.
    """

    # Where the command starts. It may write there.
    folder: Path
    # The path by which it knows `folder`: the project's if the back end `mounts`, or else one
    # that leads to `folder`.
    seen_at: Path
    # korg's folder for these commands. Its `tmp` is their TMPDIR.
    scratch: Path
    # Readable and not writable, even inside a hidden or a writable folder.
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    hide: tuple[Path, ...] = ()
    network: bool = False
    # Read-only folders where tools keep caches. A back end may allow writes that do not last.
    caches: tuple[Path, ...] = ()
    # Only if the back end `mounts`: pairs of a path and another at which it appears, writable.
    moved: tuple[tuple[Path, Path], ...] = ()
    # Only if the back end `mounts`: the command starts a sandbox of its own.
    nests: bool = False
    # Unless the back end `runs_programs`: the folders with the packages of `python`, and those
    # that PYTHONPATH names.
    sites: tuple[str, ...] = ()
    python_path: str = ""

    def access(self) -> dict[Path, Access]:
        """Each path, outermost first. If one is named twice, hiding wins, and then writing."""
        access: dict[Path, Access] = dict.fromkeys(self.read, "read")
        access |= dict.fromkeys((self.folder, *self.write), "write")
        access |= dict.fromkeys(self.hide, "hide")
        return {path: access[path] for path in sorted(access, key=lambda p: (len(p.parts), p))}

    def hiding(self, paths: Iterable[Path]) -> Self:
        """This request with `paths` hidden whole, even what it showed below them."""
        hidden = set(paths)

        def outside(named: Iterable[Path]) -> tuple[Path, ...]:
            return tuple(path for path in named if hidden.isdisjoint((path, *path.parents)))

        outermost = sorted(path for path in hidden if hidden.isdisjoint(path.parents))
        return replace(
            self,
            read=outside(self.read),
            write=outside(self.write),
            caches=outside(self.caches),
            hide=(*outside(self.hide), *outermost),
        )

    def online(self) -> Self:
        """This request with the network."""
        # With systemd, the list of name servers lies in /run, which is hidden.
        servers = Path(os.path.realpath("/etc/resolv.conf"))
        needed = [servers] if servers.is_relative_to("/run") and servers.exists() else []
        return replace(self, network=True, read=(*self.read, *needed))


class Obstacle(NamedTuple):
    """Why a back end does not work here, and what to do about it. Each is whole sentences."""

    reason: str
    fix: str


class Backend(ABC):
    """One way to enforce a `Request`."""

    # Its value of `[policy] sandbox`.
    name: str
    # Whether it can show a folder at another path, such as a worktree at the project's.
    mounts = False
    # Whether each sandbox has a loopback of its own, so that none meets another's servers.
    has_own_loopback = False
    # Whether it runs this machine's programs. If not, there is no shell and nothing stays running.
    runs_programs = True

    @abstractmethod
    def obstacle(self) -> Obstacle | None:
        """What a real trial on this machine ran into. The trial is made once."""

    def gaps(self) -> list[str]:
        """What it cannot enforce on this machine, a sentence each."""
        return []

    def cannot_run(self, project: Path, check: str | None) -> str | None:
        """Why `auto` must pass it over for `project`. `check` is None if it is not known."""
        return None

    def tool_variables(self, scratch: Path, variables: Mapping[str, str]) -> dict[str, str]:
        """What to add to `variables` so that this system's tools write only in `scratch`."""
        return {}

    def ready(self) -> None:  # noqa: B027
        """Do what is slow and needed only once, where the user can watch."""

    def prepare(self, request: Request) -> Request:
        """Get ready for a folder's commands, or raise `KorgError`. Returns the request to use."""
        return request

    def finish(self, scratch: Path) -> None:  # noqa: B027
        """Clean up after the last command of a request, before its `scratch` is removed."""

    @abstractmethod
    def wrap(self, request: Request, argv: Sequence[str]) -> list[str]:
        """The arguments that run `argv` confined. They are started in `request.folder`.

        Unless it `runs_programs`, `argv` is a shell, `-c` and a line for it to interpret itself.
        """


def failure_of(argv: Sequence[str]) -> str | None:
    """Run a trial. Returns what it said if it failed."""
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    said = done.stderr.decode(errors="replace").strip()
    return (said or "no reason given") if done.returncode else None
