"""The folder as it is on disk, seen without passing through a symlink."""

import os
import stat
from pathlib import Path

from korg.workspace.disk import GONE
from korg.workspace.objects.formats import git_mode, object_id
from korg.workspace.paths import join, parents
from korg.workspace.trees.view import File


class DiskView:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._statuses: dict[str, os.stat_result | None] = {}
        self._children: dict[str, list[str]] = {}

    def status(self, path: str) -> os.stat_result | None:
        if path not in self._statuses:
            try:
                reachable = all(map(self.is_folder, parents(path)))
                self._statuses[path] = os.lstat(self.root / path) if reachable else None
            except GONE:
                self._statuses[path] = None
        return self._statuses[path]

    def is_folder(self, path: str) -> bool:
        return self.folder_permissions(path) is not None

    def is_file(self, path: str) -> bool:
        """Whether anything but a folder is there."""
        return self.status(path) is not None and not self.is_folder(path)

    def folder_permissions(self, path: str) -> int | None:
        status = self.status(path)
        return stat.S_IMODE(status.st_mode) if status and stat.S_ISDIR(status.st_mode) else None

    def children(self, path: str) -> list[str]:
        if path not in self._children:
            names = os.listdir(self.root / path) if self.is_folder(path) else []
            self._children[path] = [join(path, name) for name in sorted(names)]
        return self._children[path]


def file_of(data: bytes, status: os.stat_result) -> File:
    permissions = 0 if stat.S_ISLNK(status.st_mode) else stat.S_IMODE(status.st_mode)
    return File(git_mode(status.st_mode), object_id("blob", data), permissions)
