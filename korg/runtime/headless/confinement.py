"""What a client's sandbox has that a command's has not: the network, and the client's settings."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from korg.agents.headless import CONFINED_HOME
from korg.agents.protocol import Agent
from korg.agents.registry import all_agents
from korg.runtime.environment import make_room


def copy_settings(agent: Agent, home: Path) -> None:
    """Copies the user's settings to `home`, so that no command plants a hook in the real ones."""
    folder = home / agent.below
    for source in agent.headless.settings_paths():
        if source.is_dir():
            shutil.copytree(
                source, folder / source.name, ignore_dangling_symlinks=True, dirs_exist_ok=True
            )
        elif source.is_file():
            shutil.copyfile(source, folder / source.name)


def client_options(agent: Agent, program: Path, home: Path) -> list[str]:
    """Options of bwrap, to follow a command's, that show `home` as the client's settings."""
    options: list[str | Path] = ["--share-net", "--bind", home, CONFINED_HOME]
    if agent.headless.has_own_sandbox and os.getuid() == 0:
        # It starts a sandbox of its own inside ours, which root without capabilities cannot.
        options += ["--uid", "1000", "--gid", "1000"]
    for name in agent.headless.logins:
        # The real file: a renewed token that was lost with a copy would log the user out.
        if (login := agent.folder / name).is_file():
            options += ["--bind", login, CONFINED_HOME / agent.below / name]
    for folder in (each.folder.resolve() for each in all_agents() if each.folder.is_dir()):
        options += ["--tmpfs", folder]
        # Some installers put the program in its settings folder.
        if (real := program.resolve()).is_relative_to(folder):
            installed = folder / real.relative_to(folder).parts[0]
            options += ["--ro-bind", installed, installed]
    resolver = Path("/etc/resolv.conf").resolve()
    if resolver.is_relative_to("/run") and resolver.exists():
        options += ["--ro-bind", resolver, resolver]
    return list(map(str, options))


@contextmanager
def set_aside(worktree: Path, paths: Sequence[str], place: Path) -> Iterator[None]:
    """Moves `paths` out of the worktree for a while, where no sandbox hides them from a client."""
    for number, path in enumerate(paths):
        shutil.move(worktree / path, place / str(number))
    try:
        yield
    finally:
        for number, path in enumerate(paths):
            if make_room(worktree, path):
                shutil.move(place / str(number), worktree / path)
