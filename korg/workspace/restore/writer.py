"""Carries out the steps of a restore. Every path is reached without following a symlink."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from korg.durable import sync_folder, syncing
from korg.errors import KorgError, Refusal
from korg.text import one_line
from korg.workspace.content import Content
from korg.workspace.disk import GONE, open_below, read_entry
from korg.workspace.objects import LINK, file_id
from korg.workspace.paths import split
from korg.workspace.restore.disk_view import DiskView, file_of
from korg.workspace.restore.plan import NamedPlan, Outdated, RestorePlan, Work, temp_path
from korg.workspace.restore.repositories import discard_unfinished_repositories, restore_repository
from korg.workspace.scan import Folder
from korg.workspace.trees import File

# So many files are staged before they take their places, which takes one flush of the drive.
_STAGED_AT_ONCE = 64


def restore(folder: Folder, plan: RestorePlan, written: set[str] | None = None) -> None:
    """Carries `plan` out, durably. It writes the folder's files, named paths, then lost `.git`s.

    `written` gets each of the first kind that changes; folders end in "/". After an error or a
    crash, each file is whole, old or new, and `plan_recovery` finishes or undoes the work.
    """
    Writer(folder, plan.work, set() if written is None else written).run()
    restore_named(folder, plan.named)
    discard_unfinished_repositories(folder)
    # Last, as no rollback deletes a repository.
    for lost in plan.repositories:
        restore_repository(folder, lost)


def restore_named(folder: Folder, plan: NamedPlan) -> None:
    """Writes the paths that file tools named. They are absolute, so the writer's root is `/`."""
    Writer(Folder(Path("/"), folder.store, folder.settings), plan.work, set()).run()


class Writer:
    """Makes the changes in a `Work`. A Refusal from `run` means that it changed nothing."""

    def __init__(self, folder: Folder, work: Work, written: set[str]) -> None:
        self._root, self._store, self._work = folder.root, folder.store, work
        self._written = written
        # A named path has its folders as they were spelled when it was recorded.
        self._any_folder = folder.root == Path("/")
        # The permissions of folders, as this writer found or set them. Others are the user's.
        self._expected: dict[str, int | None] = {}
        self._unlocked: dict[str, int] = {}

    def run(self) -> None:
        self._check_unchanged()
        try:
            try:
                if self._work.new_root:
                    self._make_root()
                self._unlock_folders()
                self._remove()
                self._write()
            finally:
                self._lock_folders()
        except Refusal as error:
            raise KorgError(error.message, error.hint) from error

    def _check_unchanged(self) -> None:
        disk = DiskView(self._root, any_folder=self._any_folder)
        self._expected = {p: disk.folder_permissions(p) for p in self._work.folder_permissions}
        for path, (old, _) in self._work.files.items():
            try:
                stays = disk.is_file(path) and path not in self._work.litter
                found = file_of(*read_entry(self._root / path, file_id)) if stays else None
            except OSError as error:
                raise Outdated(path) from error
            if found != old:
                raise Outdated(path)

    def _make_root(self) -> None:
        """Makes the folder private, as no snapshot holds the permissions that hid its files."""
        self._root.parent.mkdir(parents=True, exist_ok=True)
        self._root.mkdir(0o700)
        with self._opened("") as fd:
            _take_owner(fd, self._root.parent.stat())
        sync_folder(self._root.parent)

    def _unlock_folders(self) -> None:
        for path in sorted(self._work.touched_folders() - self._work.new_folders - {""}):
            with self._opened(path) as fd:
                if not os.access(".", os.W_OK, dir_fd=fd):
                    permissions = stat.S_IMODE(os.fstat(fd).st_mode)
                    self._unlocked[path] = permissions
                    self._expected[path] = permissions | stat.S_IRWXU
                    with self._changing(f"{path}/"):
                        os.fchmod(fd, permissions | stat.S_IRWXU)

    def _remove(self) -> None:
        # A database first takes in its log, so that a crash finds its rows whole, old or new.
        for path in sorted(self._work.in_use):
            if old := self._work.files[path][0]:
                self._discard({temp_path(path)} & self._work.litter)
                self._write_files({path: (old, old)})
        self._discard(self._work.litter)
        for path, (old, new) in self._work.files.items():
            if new is None:
                with self._beside(path) as (fd, name):
                    _expect(old, fd, path)
                    with self._changing(path):
                        os.unlink(name, dir_fd=fd)
        for path in sorted(self._work.old_folders, reverse=True):
            with self._beside(path) as (fd, name), self._changing(f"{path}/"):
                os.rmdir(name, dir_fd=fd)

    def _discard(self, paths: Iterable[str]) -> None:
        for path in paths:
            with self._beside(path) as (fd, name), suppress(FileNotFoundError):
                os.unlink(name, dir_fd=fd)

    def _write(self) -> None:
        for path in sorted(self._work.new_folders):
            with self._beside(path) as (fd, name), self._changing(f"{path}/"):
                if other := self._work.respelled.get(path):
                    owner = os.lstat(name, dir_fd=fd)
                    with self._changing(f"{other}/"):
                        os.rename(split(other)[1], name, src_dir_fd=fd, dst_dir_fd=fd)
                else:
                    os.mkdir(name, 0o700, dir_fd=fd)
                    owner = os.fstat(fd)
            with self._opened(path) as fd:
                _take_owner(fd, owner)
                self._expected[path] = stat.S_IMODE(os.fstat(fd).st_mode)
        # Ignore rules change last, so that they shield what they did for as long as possible.
        files = [(path, (old, new)) for path, (old, new) in self._work.files.items() if new]
        files.sort(key=lambda each: split(each[0])[1] == ".gitignore")
        for start in range(0, len(files), _STAGED_AT_ONCE):
            self._write_files(dict(files[start : start + _STAGED_AT_ONCE]))

    def _write_files(self, files: dict[str, tuple[File | None, File]]) -> None:
        """Writes each file beside its place, and renames them once they are all durable."""
        staged: list[str] = []
        try:
            with syncing() as sync:
                for path, (old, new) in files.items():
                    data, temp = self._store.content(new.oid), split(temp_path(path))[1]
                    with self._beside(path) as (fd, name):
                        staged.append(path)
                        if new.mode == LINK:
                            os.symlink(data.whole(), temp, dir_fd=fd)
                        else:
                            owner = os.lstat(name, dir_fd=fd) if old else os.fstat(fd)
                            _stage(fd, temp, data, new.permissions, owner, sync)
            for path, (old, new) in files.items():
                self._replace(path, old, new)
                staged.remove(path)
        finally:
            self._discard(map(temp_path, staged))

    def _replace(self, path: str, old: File | None, new: File) -> None:
        with self._beside(path) as (fd, name):
            _expect(old, fd, path)
            with self._changing(path):
                os.replace(split(temp_path(path))[1], name, src_dir_fd=fd, dst_dir_fd=fd)
            if file_of(*read_entry(name, file_id, fd, raw=True)).oid != new.oid:
                raise KorgError(
                    f"{one_line(path)} does not hold what korg just wrote to it.",
                    "Stop whatever else writes to it, and try again.",
                )

    def _lock_folders(self) -> None:
        """Give each folder its permissions, and make its new entries durable."""
        disk = DiskView(self._root, any_folder=self._any_folder)
        permissions = self._unlocked | self._work.folder_permissions
        paths = sorted(self._work.touched_folders() | permissions.keys(), reverse=True)
        with syncing() as sync:
            for path in filter(disk.is_folder, paths):
                with self._opened(path) as fd:
                    if disk.folder_permissions(path) == self._expected.get(path):
                        self._written.add(f"{path}/")
                        os.fchmod(fd, permissions[path])
                    sync(fd)

    @contextmanager
    def _changing(self, path: str) -> Iterator[None]:
        """Notes `path` before the system call, as Ctrl-C may come just after it."""
        self._written.add(path)
        try:
            yield
        except OSError:
            self._written.remove(path)
            raise

    @contextmanager
    def _beside(self, path: str) -> Iterator[tuple[int, str]]:
        folder, name = split(path)
        with self._opened(folder, about=path) as fd:
            yield fd, name

    @contextmanager
    def _opened(self, folder: str, about: str | None = None) -> Iterator[int]:
        try:
            with open_below(self._root, folder) as fd:
                yield fd
        except OSError as error:
            raise KorgError(
                f"Cannot restore {one_line(about or folder or '.')}: {error.strerror or error}.",
                "Check its permissions and the free space on its disk.",
            ) from error


def _stage(
    folder: int,
    name: str,
    content: Content,
    permissions: int,
    owner: os.stat_result,
    sync: Callable[[int], None],
) -> None:
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(fd, "wb") as file:
        file.writelines(content.parts())
        file.flush()
        _take_owner(fd, owner)
        os.fchmod(fd, permissions)
        sync(fd)


def _take_owner(fd: int, owner: os.stat_result) -> None:
    """Gives `fd` to `owner`, so that under sudo what is restored does not become root's."""
    with suppress(OSError):
        os.fchown(fd, owner.st_uid, owner.st_gid)


def _expect(old: File | None, folder: int, path: str) -> None:
    """Refuses unless `path` still holds `old`, as only bytes that the store has may be replaced."""
    try:
        found = file_of(*read_entry(split(path)[1], file_id, folder))
    except GONE:
        found = None
    if found != old:
        raise Outdated(path)
