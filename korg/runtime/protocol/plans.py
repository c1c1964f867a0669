"""What the personas hand to each other. Each is the `findings` of one worker's stop."""

import re

from msgspec import Struct


class Survey(Struct, frozen=True):
    """Harper's report."""

    files: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    notes: str = ""


class Package(Struct, frozen=True):
    # One word of letters, digits and hyphens: it names a worktree.
    id: str
    task: str
    files: tuple[str, ...] = ()
    # The packages whose work it needs. They stand earlier in the contract.
    after: tuple[str, ...] = ()
    # A command that passes once this package alone is done.
    check: str | None = None


class Criterion(Struct, frozen=True):
    text: str
    # Exit code 0 meets it. Without a command, only a model's opinion can speak to it.
    command: str | None = None


class Contract(Struct, frozen=True):
    """Captain's plan."""

    packages: tuple[Package, ...]
    criteria: tuple[Criterion, ...] = ()
    # Different ways to go about it, one for each rival.
    approaches: tuple[str, ...] = ()


class Review(Struct, frozen=True):
    """The Evaluator's answer to a contract."""

    accept: bool
    feedback: str = ""


class Opinion(Struct, frozen=True):
    """What a model thinks of a candidate. It is not a measurement."""

    # From 0 to 10.
    score: int
    text: str = ""


class Integration(Struct, frozen=True):
    """Lucas's report: the paths that conflicted, and those that still do."""

    conflicts: tuple[str, ...] = ()
    unresolved: tuple[str, ...] = ()


def only_for(task: str, path: str) -> str:
    """The task of a package that takes one test file."""
    return f"{task} (only for {path})"


def without_only_for(task: str) -> str:
    return re.sub(r" \(only for \S+\)$", "", task)
