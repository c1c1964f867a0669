"""Finds the project of a folder. A project is a folder and the store of its history."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from korg.checkouts import MAIN, checkout_at, is_sole_checkout
from korg.durable import Lock, replace_file
from korg.errors import KorgError
from korg.history.project.folders import FIRST, LIST, FolderList
from korg.home import korg_home
from korg.spelling import folding_at, real_path

if TYPE_CHECKING:
    from korg.history.project.secrets import ProjectSecrets
    from korg.ledger.events import Event
    from korg.ledger.ledger import Ledger
    from korg.workspace.objects import Store

RECORD = "project.json"
_SEEN = "cache/repository"
# Names the store that a folder had before an unrelated repository was put there.
FORMER = "former"
# Names the folder that a project has moved from, until the user is told.
MOVED = "moved"
# What a pulled history has beside that, and where sync keeps its copies of remotes.
PULL_RECORD = "pulled.json"
REMOTES = "sync"


class Project:
    """A folder (`root`) and the store that holds its history (`path`).

    The linked worktrees of one repository share a history, and each has a `Project` of its own.
    `Project(path)` is that of the first folder.
    """

    def __init__(self, path: Path) -> None:
        # The folder's id, unless it is the history's first folder.
        self.linked = FIRST
        self._opened = {FIRST: self}
        self.path = path
        self.name = path.name
        self.home = path.parent.parent
        try:
            record = json.loads((path / RECORD).read_bytes())
            self.root = path if self.pulled else Path(record["root"])
            self.first_root = self.root
            self.format_version = int(record["format_version"])
            # A detached store keeps its history, but is no longer its folder's.
            self.attached = bool(record["attached"])
        except (ValueError, KeyError, TypeError) as error:
            raise KorgError(
                f"{path / RECORD} is damaged.",
                f"Write it again with `korg projects attach {path.name} DIR`.",
            ) from error

    @property
    def folder_id(self) -> str:
        """The `branch_id` of the events in this folder."""
        return self.ledger.folder_id

    def folder_list(self) -> FolderList:
        return FolderList(self.path, self.first_root)

    def folders(self) -> "list[Project]":
        """The history opened for each of its folders, the first one first. Some may be gone."""
        listed = self.folder_list().refresh().folders
        return [self.for_folder(name, Path(each.root)) for name, each in listed.items()]

    def folder_of(self, event: "Event") -> "Project":
        """The history opened for the folder that `event` was in, or that its run was started in."""
        if (wanted := self.ledger.folder_of(event)) == self.folder_id:
            return self
        folders = self.folders()
        return next((each for each in folders if each.linked == wanted), folders[0])

    def for_folder(self, linked: str, root: Path) -> "Project":
        """The same history opened for one of its folders. It is closed with this one."""
        if (other := self._opened.get(linked)) is None:
            other = self._opened[linked] = Project(self.path)
            other.linked, other._opened = linked, self._opened
        other.root = root
        return other

    def other_roots(self) -> set[Path]:
        """The repository's other checkouts, recorded or not, and the history's other folders."""
        if is_sole_checkout(self.root) and not os.access(f"{self.path}/{LIST}", os.F_OK):
            return set()
        listed = self.folder_list().refresh()
        tops = map(listed.top_of, listed.checkouts.values())
        nested = (top for top in tops if top.is_relative_to(self.root))
        return {*listed.checkouts.values(), *listed.roots(), *nested} - {self.root}

    @cached_property
    def pulled(self) -> bool:
        """Whether it is another machine's history, which is read-only and has no folder here."""
        return is_pulled(self.path)

    @cached_property
    def ledger(self) -> "Ledger":
        # A hook in a folder that is not recorded only looks projects up.
        from korg.ledger.events import FORMAT_VERSION
        from korg.ledger.keys import key_path
        from korg.ledger.ledger import Ledger

        if self.format_version > FORMAT_VERSION:
            raise KorgError(
                f"A newer korg wrote the store {self.path} (format {self.format_version}).",
                "Upgrade korg to open it.",
            )
        key = None if self.pulled else key_path(self.home)
        return Ledger(
            self.path, key, lambda draft: self.secrets.values(draft), self.upgrade, self.linked
        )

    @cached_property
    def secrets(self) -> "ProjectSecrets":
        from korg.history.project.secrets import ProjectSecrets

        return ProjectSecrets(self)

    def upgrade(self) -> None:
        """Marks an older store as of this format, so that an older korg refuses it."""
        from korg.ledger.events import FORMAT_VERSION

        if (now := Project(self.path)).format_version < FORMAT_VERSION:
            _write_record(self.path, now.root, now.attached, FORMAT_VERSION)

    @cached_property
    def store(self) -> "Store":
        # Importing libgit2 is slow, and commands that only read the ledger do without it.
        from korg.workspace.objects import Store

        return self._opened[FIRST].store if self.linked else Store(self.path / "snapshots.git")

    @cached_property
    def lock(self) -> Lock:
        """Held from a snapshot until its event, so that events and snapshots agree in order."""
        return self._opened[FIRST].lock if self.linked else Lock(self.path / "snapshots.git")

    def disk_bytes(self) -> int:
        return sum(self.file_sizes())

    def file_sizes(self) -> Iterator[int]:
        """The size of each file in the store, found lazily so that a caller can stop early."""
        folders = [str(self.path)]
        while folders:
            # gc removes files and folders meanwhile.
            with suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                        continue
                    with suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        yield 0 if is_shared_with_git(entry.path, status) else status.st_size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for each in self._opened.values():
            if "ledger" in vars(each):
                each.ledger.close()


def is_shared_with_git(path: str, status: os.stat_result) -> bool:
    """Whether a store's file is a hard link to an object of the user's, and so takes no room."""
    return status.st_nlink > 1 and os.path.dirname(path).endswith("/git/files")


def store_paths(home: Path | None = None) -> list[Path]:
    return sorted(record.parent for record in (home or korg_home()).glob(f"projects/*/{RECORD}"))


def is_pulled(path: Path) -> bool:
    return os.path.exists(path / PULL_RECORD)


def _by_root(home: Path | None) -> dict[Path, Project]:
    known = {}
    for path in store_paths(home):
        try:
            project = Project(path)
        except (KorgError, FileNotFoundError):
            # One damaged record must not stop every other project; `korg projects` shows it.
            continue
        if project.attached or project.pulled:
            known[project.root] = project
    return known


def attached_projects(home: Path | None = None) -> dict[Path, Project]:
    """This machine's own histories, by their first folders."""
    return {root: each for root, each in _by_root(home).items() if not each.pulled}


def current_folder() -> Path:
    """The working directory. If it was deleted, the name that the shell knew it by."""
    try:
        return real_path(Path.cwd())
    except FileNotFoundError:
        if os.path.isabs(named := os.environ.get("PWD", "")):
            return real_path(named)
        raise KorgError(
            "The current folder was deleted.",
            "Change to another one, and name the project with --repo DIR.",
        ) from None


def project_root(repo: Path | None, home: Path | None = None) -> Path:
    """`repo`, else the nearest folder upward that korg knows, else git's top level, else here."""
    from korg.history.project.moves import follow_move

    if repo is not None:
        root = real_path(repo if repo.is_absolute() else current_folder() / repo)
        follow_move(root, home)
        # A project's history outlives its folder.
        if not (root.is_dir() or project_at(root, home)):
            if is_pulled(named := (home or korg_home()) / "projects" / repo):
                return named
            fold = folding_at(root) or str
            for known in attached_projects(home):
                if fold(str(known)) == fold(str(root)):
                    return known
            raise KorgError(f"{repo} is not a folder.", "Pass the project's folder to --repo.")
        return root
    follow_move(current_folder(), home)
    return root_around(current_folder(), home)


def _is_top_level(folder: Path) -> bool:
    """Whether `folder` is a git repository's top. An empty `.git`, as sandboxes leave, is not."""
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git/HEAD")


def _upward(here: Path) -> list[Path]:
    # A home folder that is a git repository of dotfiles does not make all below it one project.
    return [here, *(folder for folder in here.parents if not _too_wide(folder))]


def root_around(here: Path, home: Path | None = None) -> Path:
    if project := project_around(here, home):
        return project.root
    return next(filter(_is_top_level, _upward(here)), here)


def project_around(here: Path, home: Path | None = None) -> Project | None:
    """The project of the nearest folder upward that has one."""
    return _nearest(_upward(here), home)


def project_at(root: Path, home: Path | None = None) -> Project | None:
    return _nearest([root], home)


def _nearest(roots: list[Path], home: Path | None) -> Project | None:
    """The project of the first of `roots` that has one. A new worktree joins its repository's."""
    known = _by_root(home)
    if roots[0] in known:
        return known[roots[0]]
    seen = list(filter(None, map(checkout_at, _upward(roots[0]))))
    shared = {each.common for each in seen if os.path.isdir(each.common / "worktrees")}
    names, related = set(map(str, roots)), []
    for project in known.values():
        listed = project.folder_list()
        has_one = any(name and each.root in names for name, each in listed.folders.items())
        if not project.pulled and (has_one or (shared and listed.repository() in shared)):
            related.append((project, listed.refresh(seen)))
            if (moved := Path(listed.folders[FIRST].root)) != project.root and moved not in known:
                write_record(project.path, moved, attached=True)
                return _nearest(roots, home)
    # Where worktrees have histories of their own, a new one joins that of the main checkout.
    related.sort(key=lambda pair: pair[1].folders[FIRST].key != MAIN)
    for root in roots:
        if root in known:
            return known[root]
        for project, listed in sorted(related, key=lambda pair: root not in pair[1].roots()):
            if root not in listed.roots() and root in listed.checkouts.values():
                listed.refresh(seen, joining=root)
            if linked := listed.roots().get(root):
                return project.for_folder(linked, root)
    return None


def current_project(root: Path, home: Path | None = None) -> Project | None:
    """`project_at`, but an unrelated repository that stands there now gets a history of its own."""
    project = project_at(root, home)
    return project and up_to_date(project)


def up_to_date(project: Project) -> Project:
    """`project`, or the one that follows it if its folder holds an unrelated repository now."""
    if project.linked:
        return project
    with suppress(OSError):
        if (project.path / _SEEN).read_text() == _repository_stamp(project.root):
            return project
    if project.pulled or not _is_top_level(project.root):
        return project
    from korg.history.project.succession import successor

    return successor(project)


def note_repository(path: Path, root: Path) -> None:
    """Takes the `.git` in `root` for that of the store at `path`, until another replaces it."""
    FolderList(path, root).refresh()
    with suppress(OSError):
        (path / _SEEN).parent.mkdir(mode=0o700, exist_ok=True)
        (path / _SEEN).touch(mode=0o600)
        (path / _SEEN).write_text(_repository_stamp(root))


def former_history(project: Project, *, once: bool) -> str | None:
    """Words on a move, once, or on the history that `project` took over from, while detached."""
    with suppress(OSError):
        old = os.fsdecode((project.path / MOVED).read_bytes())
        (project.path / MOVED).unlink()
        if old != str(root := project.first_root):
            return f"The project has moved from {old} to {root}, and its history has followed."
    told = project.path / "cache/told-former"
    with suppress(OSError, KorgError):
        name = (project.path / FORMER).read_text()
        if not (Project(project.path.with_name(name)).attached or (once and told.exists())):
            with suppress(OSError):
                told.touch(mode=0o600)
            return (
                f"{project.root} holds an unrelated repository now, so it has a new history. "
                f"The old one is kept as {name}. To use it in another folder: "
                f"korg projects attach {name} DIR"
            )
    return None


def _repository_stamp(root: Path) -> str:
    """It differs for each `.git` that is made. An inode would not, as those are used again."""
    for name in (".git/description", ".git/config", ".git"):
        with suppress(OSError):
            status = os.stat(f"{root}/{name}")
            return f"{status.st_ino} {status.st_ctime_ns}"
    return ""


def find_project(repo: Path | None) -> Project:
    """The project of a command that reads. Nothing is created."""
    root = project_root(repo)
    project = current_project(root)
    if project is None or project.ledger.extent() == (0, None):
        raise KorgError(
            f"korg has recorded nothing in {root}.",
            "Start with `korg exec -- CMD` or `korg --goal TASK`; "
            "if the folder has moved, see `korg projects`.",
        )
    return project


def write_record(path: Path, root: Path, *, attached: bool) -> None:
    from korg.ledger.events import FORMAT_VERSION

    try:
        version = Project(path).format_version
    except (KorgError, FileNotFoundError):
        version = FORMAT_VERSION
    _write_record(path, root, attached, version)


def _write_record(path: Path, root: Path, attached: bool, version: int) -> None:
    record = {"format_version": version, "root": str(root), "attached": attached}
    replace_file(path / RECORD, json.dumps(record, indent=2).encode() + b"\n")


def _too_wide(folder: Path) -> bool:
    return folder in (real_path(Path.home()), Path(folder.anchor))


def may_be_project(root: Path, home: Path) -> bool:
    return not (_too_wide(root) or root.is_relative_to(home))
