"""A write through mmap is stored, though it raises no event and leaves the file's times alone."""

import mmap
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from korg.workspace.scan.folder import Folder
from korg.workspace.scan.mapped import mapped_files
from tests.support.folders import write
from tests.workspace.scan.watching import Watched

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")


def opened(kind, space):
    return kind(space.root, space.store, space.settings, space.cache, restorable=True)


def settle():
    """Until a file has settled, each snapshot reads it whatever its times."""
    time.sleep(0.1)


def test_only_what_can_be_written_through_a_mapping_is_found(tmp_path):
    write(tmp_path, dict.fromkeys(["in/a b\nc", "in/read", "in/log", "inner"], "0"))
    with (
        open(tmp_path / "in/a b\nc", "r+b"),
        open(tmp_path / "inner", "r+b"),
        open(tmp_path / "in/log", "ab"),
        open(tmp_path / "in/read", "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ),
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY),
    ):
        assert mapped_files(bytes(tmp_path) + b"/in/") == {b"a b\nc"}


def test_a_full_scan_reads_a_file_while_it_is_mapped_and_once_after(space):
    def stored():
        settle()
        return space.store.read_file(opened(Folder, space).snapshot().tree, "d/a")

    write(space.root, {"d/a": "0"})
    assert stored() == b"0"
    with open(space.root / "d/a", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        for text in (b"1", b"2"):
            memory[:] = text
            assert stored() == text
        memory[:] = b"3"
    assert stored() == b"3"


@pytest.mark.parametrize("found_by", ["check", "close"])
def test_a_watcher_finds_a_write_to_a_page_that_was_dirty(space, found_by):
    write(space.root, {"d/a": "0"})
    with closing(opened(Watched, space)) as watched:
        watched.snapshot()
        with open(space.root / "d/a", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            memory[:] = b"1"
            settle()
            write(space.root, {"d/b": ""})
            assert space.store.read_file(watched.snapshot().tree, "d/a") == b"1"
            memory[:] = b"2"
            if found_by == "check":
                watched.begin_check(7)
                assert watched.finish_check() == 7
            else:
                memory.close()
                file.close()
            assert space.store.read_file(watched.snapshot().tree, "d/a") == b"2"
        assert not watched.full


def test_a_database_is_not_read_again_for_being_open(space):
    with closing(sqlite3.connect(space.root / "a.db")) as database:
        database.execute("create table t (a)")
        settle()
        opened(Folder, space).snapshot()
        read = []
        opened(Folder, space).snapshot(lambda *counts: read.append(counts))
    assert not read
