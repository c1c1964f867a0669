"""Starts a new history when the user has put an unrelated repository in a project's folder.

Only git's objects and the files decide. Whenever there is doubt, the history goes on.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from korg.durable import Lock, replace_file
from korg.errors import KorgError, Refusal
from korg.history.events import AnyEvent, StepStarted
from korg.history.project.enrolment import enrol, enrolled_clients
from korg.history.project.origins import fork_origin
from korg.history.project.projects import (
    FORMER,
    Project,
    note_repository,
    store_paths,
    up_to_date,
    write_record,
)
from korg.history.project.stores import detach_store, new_project
from korg.workspace.disk import read_optional
from korg.workspace.git import GitCopies, Repository, ask_git, held_objects, list_files
from korg.workspace.objects import EMPTY_FILE, FOLDER
from korg.workspace.trees import Snapshot, read_meta

_SNAPSHOTS = 100
_FILES = 200
_COMMITS = 2000
_BYTES = 1 << 16
# Files that unrelated projects have alike.
_COMMON = re.compile(r"(?:^|/)(?:\.|licen[cs]e|copying|code_of_conduct|korg\.toml$)", re.IGNORECASE)


def successor(project: Project) -> Project:
    """The project that the folder belongs to, now that its `.git` is not the one last seen."""
    # What cannot be read decides nothing.
    with suppress(KorgError, OSError), project:
        related = _made_by_step(project) or fork_origin(project) or _is_related(project)
        if related:
            note_repository(project.path, project.root)
        elif related is False:
            return _hand_over(project)
    return project


def require_same_repository(project: Project) -> None:
    """Refuses a caller that has held the project open since before its folder got a new history."""
    now = Project(project.path)
    if project.attached and not (now.attached and up_to_date(now) is now):
        raise Refusal(
            f"{project.root} has another history than {project.name} now, so nothing was changed.",
            "`korg projects` lists the histories; `korg status` shows the folder's own.",
        )


def is_continued_in(project: Project, folder: Path, *, has_its_git: bool) -> bool:
    """Whether `folder` has the commits, and most of the files, of the latest snapshot."""
    if not ((snapshot := next(_snapshots(project), None)) and (last := project.ledger.last())):
        return has_its_git
    old = _sample(project, snapshot)
    alike = [
        folder / path
        for path, oid in old.items()
        if _is_alike(project.store.head(oid, _BYTES), folder / path)
    ]
    if not has_its_git:
        # A move keeps the times of files, and a look-alike that was made since has later ones.
        kept = sum(path.stat().st_mtime_ns // 10**6 <= last.recorded_ms for path in alike)
        return 2 * kept > len(old)
    tips = set(read_meta(project.store, snapshot).refs.branches.values())
    return 2 * len(alike) >= len(old) and held_objects(folder / ".git/objects", tips) == tips


def _made_by_step(project: Project) -> bool:
    """Whether a step has run, or still runs, that no snapshot has shown the end of."""
    ledger = project.ledger
    last = ledger.last(snapshot_of=ledger.id)
    return (
        last is None
        or any(not start.speculative for start in ledger.open_steps())
        or any(ledger.find(type=StepStarted.TYPE, branch=ledger.id, after=last.seq))
    )


def _is_related(project: Project) -> bool | None:
    """Whether the folder's repository is that of this history. None if that cannot be told yet."""
    root, repository = project.root, Repository.at(project.root)
    if repository is None:
        return None
    snapshots = list(islice(_snapshots(project), _SNAPSHOTS))
    if _shares_git(project, repository, snapshots):
        return True
    own = [name for name in os.listdir(root) if not _COMMON.search(name)]
    old = next(filter(None, (_sample(project, snapshot) for snapshot in snapshots)), None)
    if not old:
        return True
    if not own:
        return None
    alike = sum(
        _is_alike(project.store.head(oid, _BYTES), root / path) for path, oid in old.items()
    )
    named = sum(os.path.lexists(root / path) for path in old)
    fewest = min(len(old), max(len(repository.tracked() or ()), len(own)))
    return 3 * alike >= fewest or 2 * named > max(len(old), 20)


def _snapshots(project: Project) -> Iterator[Snapshot]:
    """The folder's distinct snapshots, newest first."""
    ledger, seen = project.ledger, set()
    for event in ledger.find(snapshot_of=ledger.id, newest_first=True):
        body = AnyEvent.of(event, None)
        if (snapshot := body.after or body.before) and snapshot not in seen:
            seen.add(snapshot)
            yield snapshot


def _shares_git(project: Project, repository: Repository, snapshots: list[Snapshot]) -> bool:
    """Whether it is a `.git` that a snapshot has seen, or has a commit in common with one."""
    copies, objects, names = GitCopies(project.store), repository.common / "objects", set()
    for snapshot in snapshots:
        meta = read_meta(project.store, snapshot)
        if held_objects(objects, meta.refs.branches.values()):
            return True
        names.add(meta.repositories.get(".git", ""))
    known = list(filter(None, map(copies.read, names)))
    found = list_files(project.root / ".git")
    if repository.own == project.root / ".git" and any(copy.is_of(found) for copy in known):
        return True
    # A fresh clone may lack every unpushed tip, and be ahead. It has the same first commits.
    git = f"--git-dir={repository.own}", "rev-list", "--all", "--missing=allow-promisor"
    commits = set(repository.refs().branches.values())
    for which in ("--max-parents=0", f"--max-count={_COMMITS}") if known else ():
        commits.update((ask_git(*git, which) or b"").decode().split())
    return any(copies.has_any(copy, commits) for copy in known)


def _sample(project: Project, snapshot: Snapshot) -> dict[str, str]:
    """Some of the snapshot's files that tell it from other projects, with their ids."""
    files = (
        (path, entry.oid)
        for path, entry in project.store.walk(snapshot.tree)
        if entry.mode != FOLDER and entry.oid != EMPTY_FILE and not _COMMON.search(path)
    )
    return dict(islice(files, _FILES))


def _is_alike(old: bytes, file: Path) -> bool:
    """Whether half of the lines of the shorter one are in the other."""
    new = read_optional(file, first=_BYTES)
    ours, theirs = (
        set(map(bytes.strip, data[:_BYTES].splitlines())) - {b""} for data in (old, new)
    )
    return 2 * len(ours & theirs) >= max(min(len(ours), len(theirs)), 1)


def _hand_over(old: Project) -> Project:
    """Gives the folder another history, with the same hooks. It is never left without any."""
    with Lock(old.path.parent).held():
        new = _waiting(old) or new_project(old.root, old.home, attached=False)
        if Project(old.path).attached:
            for client in enrolled_clients(old):
                enrol(new, client)
            replace_file(new.path / FORMER, old.name.encode())
            note_repository(new.path, old.root)
            write_record(new.path, old.root, attached=True)
            detach_store(old)
    return Project(new.path)


def _waiting(old: Project) -> Project | None:
    """The history that another process has begun, or an earlier one whose repository is back."""
    others: list[Project] = []
    formers = set()
    for path in store_paths(old.home):
        with suppress(KorgError, OSError):
            if path != old.path and (other := Project(path)).root == old.root:
                others.append(other)
        formers.add(os.fsdecode(read_optional(path / FORMER)))
    for other in sorted(others, key=lambda other: not other.attached):
        with suppress(KorgError, OSError), other:
            if other.attached or (other.name in formers and _is_back(other)):
                return other
    return None


def _is_back(project: Project) -> bool:
    repository, snapshots = Repository.at(project.root), islice(_snapshots(project), _SNAPSHOTS)
    return repository is not None and _shares_git(project, repository, list(snapshots))
