"""Hiding from a confined command what the policy does not let a model read."""

from collections.abc import Iterator
from pathlib import Path

from korg.policy import Rules
from korg.runtime.commands.environment import EnvironmentFiles, walk
from korg.runtime.sandbox.bubblewrap import git_folders


def hiding_options(
    project: Path, folder: Path, found: EnvironmentFiles, rules: Rules, blank: Path
) -> list[str]:
    """Options of bwrap, to follow all others, that make each unreadable path empty."""
    unreadable = list(unreadable_paths(folder, found, rules))
    hidden = {(folder / path).resolve() for path in unreadable if (folder / path).exists()}
    if any(path not in found.ignored for path in unreadable):
        # `git show` would print the file all the same.
        hidden.update(_repositories(project, folder, found))
    options: list[str] = []
    for real in sorted(hidden):
        seen = str(project / real.relative_to(folder) if real.is_relative_to(folder) else real)
        if not hidden.intersection(real.parents):
            empty = ("--tmpfs", seen, "--remount-ro") if real.is_dir() else ("--ro-bind", blank)
            options += [*map(str, empty), seen]
    return options


def unreadable_paths(folder: Path, found: EnvironmentFiles, rules: Rules) -> Iterator[str]:
    # The project's environment stays whole, even a virtualenv that is called `.env`.
    closed = set(found.folders)
    for path, entry in walk(folder, closed):
        if entry.name == ".git" or path in closed:
            continue
        if rules.against_reading(path + "/" * entry.is_dir()):
            closed.add(path)
            yield path


def _repositories(project: Path, folder: Path, found: EnvironmentFiles) -> Iterator[Path]:
    """The git folders that a command can see and that may hold the project's files."""
    nested = [(project / path).parent for path in found.git]
    for place in {folder, project, *nested, *project.parents}:
        yield from git_folders(place)
        # A worktree is mounted over the project, and covers the repositories in it.
        covered = folder != project and place.is_relative_to(project)
        if (place / ".git").is_dir() and not covered:
            yield (place / ".git").resolve()
