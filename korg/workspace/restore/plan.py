"""What a restore will do, worked out in full before anything changes."""

import hashlib
import os
from dataclasses import dataclass, field

from korg.durable import TEMP_PREFIX
from korg.errors import Refusal
from korg.text import one_line
from korg.workspace.paths import join, split
from korg.workspace.restore.repositories import LostRepository
from korg.workspace.scan import Copy
from korg.workspace.trees import Change, File, Snapshot

# How a plan names the folder itself.
ROOT = "./"


@dataclass
class Work:
    """The changes that a restore makes on disk. `Writer` carries them out."""

    # For each path to write or remove: what is there now, and what will be.
    files: dict[str, tuple[File | None, File | None]] = field(default_factory=dict)
    # Removed without a copy: stale bytecode, korg's own temporary files, and sidecar files whose
    # rows were stored with their database.
    litter: set[str] = field(default_factory=set)
    # The SQLite databases among `files`, and those whose sidecar files are in `litter`.
    databases: set[str] = field(default_factory=set)
    in_use: set[str] = field(default_factory=set)
    old_folders: set[str] = field(default_factory=set)
    new_folders: set[str] = field(default_factory=set)
    # Those new folders that are there already in another spelling, each with that path. Something
    # stays in them, so they are renamed.
    respelled: dict[str, str] = field(default_factory=dict)
    # The folder itself is gone, and is made again.
    new_root: bool = False
    # The permissions to give each folder that is new or has others now.
    folder_permissions: dict[str, int] = field(default_factory=dict)

    def touched_folders(self) -> set[str]:
        """The folders in which a name comes, goes or is replaced."""
        paths = (*self.files, *self.litter, *self.old_folders, *self.new_folders)
        return {split(path)[0] for path in paths}

    def altered_folders(self) -> set[str]:
        """Those, and the folders that get other permissions."""
        return self.touched_folders() | self.folder_permissions.keys()


@dataclass
class NamedPlan:
    """What a restore does to the paths that file tools named, and that no snapshot holds."""

    # For each path that changes: what is there now, and what will be.
    present: dict[str, Copy] = field(default_factory=dict)
    target: dict[str, Copy] = field(default_factory=dict)
    # Paths in which later edits stay.
    merged: list[str] = field(default_factory=list)
    # Each path that stays as it is, with the reason, and those for which that is a later edit.
    unrestored: dict[str, str] = field(default_factory=dict)
    clashes: dict[str, str] = field(default_factory=dict)
    # All of its paths are absolute.
    work: Work = field(default_factory=Work, repr=False)


@dataclass(frozen=True)
class RestorePlan:
    """What a restore will change. In `adjusted`, `kept` and `vanished`, folders end in "/"."""

    # The present, with a private copy of each ignored or oversized file that will be replaced.
    present: Snapshot
    target: Snapshot
    changes: list[Change]
    # Private paths to write or remove.
    private: list[str]
    # Paths where only permissions or an empty folder change.
    adjusted: list[str]
    # Paths that the target lacks, but that stay because either snapshot left them out.
    kept: list[str]
    # Paths that the target left out, and that are gone now.
    vanished: list[str]
    work: Work = field(repr=False)
    # Paths that stay as they are, because `korg forget` erased the version that they need.
    forgotten: list[str] = field(default_factory=list)
    # Paths to restore that no snapshot holds, each with the reason why none does.
    lost: dict[str, str] = field(default_factory=dict)
    # The target's files that are not written, under the worktree that stands in their place.
    in_worktrees: dict[str, list[str]] = field(default_factory=dict)
    # The target's paths that are not written, as this disk takes each for another, with the reason.
    collisions: dict[str, str] = field(default_factory=dict)
    named: NamedPlan = field(default_factory=NamedPlan)
    repositories: list[LostRepository] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        """Every path that changes."""
        tracked = (change.path for change in self.changes)
        git = (lost.place for lost in self.repositories if lost.place)
        return sorted({*tracked, *self.private, *self.adjusted, *self.named.target, *git})

    def deletes(self, path: str) -> bool:
        return path in self.work.files and self.work.files[path][1] is None


def temp_path(path: str) -> str:
    """Where `path` is staged. The name is fixed, so a later plan finds it in ignored folders."""
    folder, name = split(path)
    return join(folder, TEMP_PREFIX + hashlib.sha1(os.fsencode(name)).hexdigest()[:16])


def refusal(path: str, problem: str, hint: str) -> Refusal:
    return Refusal(f"Cannot restore {one_line(path or '.')}: {problem}.", hint)


def taken_for(other: str) -> str:
    return f"this disk takes its name for {one_line(other)}"


class Outdated(Refusal):
    """The file at `path` is not as the present snapshot has it."""

    def __init__(self, path: str) -> None:
        error = refusal(path, "it changed just now", "Stop whatever writes to it, and try again.")
        super().__init__(error.message, error.hint)
        self.path = path
