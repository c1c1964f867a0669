"""What a client's sandbox has that a command's has not: the network, and the client's settings."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from korg.runtime.environment.borrowing import make_room
from korg.runtime.headless.clients import CLIENTS, Client

# Where a confined client finds its settings.
HOME = Path("/run/client")


def copy_settings(client: Client, home: Path) -> None:
    """Copies, so that no command can plant a hook which the user's next session would run."""
    folder = home / client.below
    sources = [client.folder / name for name in client.settings]
    if client.program == "claude" and not os.environ.get(client.variable):
        sources.append(Path.home() / ".claude.json")
    for source in sources:
        if source.is_dir():
            shutil.copytree(
                source, folder / source.name, ignore_dangling_symlinks=True, dirs_exist_ok=True
            )
        elif source.is_file():
            shutil.copyfile(source, folder / source.name)


def client_options(client: Client, program: Path, home: Path) -> list[str]:
    """Options of bwrap, to follow a command's, that show `home` as the client's settings."""
    options: list[str | Path] = ["--share-net", "--bind", home, HOME]
    if client.program == "codex" and os.getuid() == 0:
        # It starts a sandbox of its own inside ours, which root without capabilities cannot.
        options += ["--uid", "1000", "--gid", "1000"]
    for name in client.logins:
        # The real file: a renewed token that was lost with a copy would log the user out.
        if (login := client.folder / name).is_file():
            options += ["--bind", login, HOME / client.below / name]
    for folder in (each.folder.resolve() for each in CLIENTS.values() if each.folder.is_dir()):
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
    """Meanwhile `paths` are not in the worktree. For a client that no sandbox hides them from."""
    for number, path in enumerate(paths):
        shutil.move(worktree / path, place / str(number))
    try:
        yield
    finally:
        for number, path in enumerate(paths):
            if make_room(worktree, path):
                shutil.move(place / str(number), worktree / path)
