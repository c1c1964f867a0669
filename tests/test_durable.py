"""On macOS a sync leaves data in the drive's cache, where only `F_FULLFSYNC` makes it last."""

import errno
import fcntl
import os
import stat

import pytest

from korg import durable
from korg.history.project import open_project
from korg.ledger import journal
from korg.workspace.restore import restore
from tests.support.hooking import Agent
from tests.workspace.support import Space

FULL = 51


class Drive:
    """Follows what a Mac's drive would have in its cache, and fails a pointer to any of that."""

    def __init__(self, patch):
        self.cached, self.flushes, self.renames, self.lines = set(), 0, 0, 0
        self._fcntl, self._replace, self._append = fcntl.fcntl, os.replace, journal.append_line
        self._lasting = set()
        patch.setattr(durable, "_FLUSH", FULL)
        patch.setattr(os, "fsync", lambda fd: self.cached.add(os.fstat(fd).st_ino))
        patch.setattr(os, "fdatasync", os.fsync, raising=False)
        patch.setattr(fcntl, "fcntl", self.fcntl)
        patch.setattr(os, "replace", self.replace)
        patch.setattr(journal, "append_line", self.append_line)

    def fcntl(self, fd, command, *rest):
        if command != FULL:
            return self._fcntl(fd, command, *rest)
        self._lasting |= {*self.cached, os.fstat(fd).st_ino}
        self.cached.clear()
        self.flushes += 1
        return 0

    def replace(self, old, new, **folders):
        status = os.lstat(old, dir_fd=folders.get("src_dir_fd"))
        if stat.S_ISREG(status.st_mode):
            assert status.st_ino in self._lasting - self.cached, new
            self.renames += 1
        self._replace(old, new, **folders)

    def append_line(self, fd, *rest):
        assert not self.cached
        offset = self._append(fd, *rest)
        assert os.fstat(fd).st_ino in self._lasting - self.cached
        self.lines += 1
        return offset


def test_a_step_is_flushed_before_its_event_and_the_event_before_the_answer(repo, monkeypatch):
    agent, drive = Agent(repo), Drive(monkeypatch)
    agent.step({f"{number}.txt": str(number) for number in range(10)})
    with open_project(repo) as project:
        assert project.ledger.last().seq >= drive.lines >= 2
    assert drive.renames > 10
    assert not drive.cached


def test_a_restore_flushes_once_before_its_renames_and_once_after(tmp_path, monkeypatch):
    space = Space(tmp_path)
    first = space.snapshot({f"{number}/a": "old" for number in range(20)})
    space.snapshot({f"{number}/a": "new" for number in range(20)})
    plan, drive = space.plan(first), Drive(monkeypatch)
    restore(space.folder, plan)
    assert (drive.renames, drive.flushes, drive.cached) == (20, 2, set())


def test_many_files_take_two_flushes(tmp_path, monkeypatch):
    drive = Drive(monkeypatch)
    durable.replace_files({tmp_path / f"{number}/a": b"new" for number in range(20)})
    assert (drive.renames, drive.flushes, drive.cached) == (20, 2, set())


@pytest.mark.parametrize("number", [errno.ENOTSUP, errno.ENOTTY, errno.EINVAL, errno.EIO])
def test_a_disk_that_refuses_the_flush_is_synced_and_one_that_fails_it_is_not_trusted(
    tmp_path, monkeypatch, number
):
    def refuse(*_):
        raise OSError(number, "refused")

    drive, path = Drive(monkeypatch), tmp_path / "a"
    monkeypatch.setattr(fcntl, "fcntl", refuse)
    if number == errno.EIO:
        with pytest.raises(OSError, match="refused"):
            durable.create_file(path, b"")
        assert not path.exists()
    else:
        durable.create_file(path, b"")
        assert drive.cached == {path.stat().st_ino, tmp_path.stat().st_ino}
