"""Real file systems that fill up or turn read-only, where this user may mount one."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.faults.scale import LONG, scaled
from tests.faults.victims import Victim
from tests.support.systems import needs_linux

pytestmark = needs_linux("tmpfs")

PAGE = os.sysconf("SC_PAGE_SIZE")
ROOMY = "size=64m,nr_inodes=100000"


def mount(*words):
    return subprocess.run(["mount", *words], capture_output=True, text=True)


@pytest.fixture
def place(place):
    """The folder is on one disk, and korg's home on another."""
    disks = [place, place / "korg"]
    try:
        for disk in disks:
            disk.mkdir()
            if (done := mount("-t", "tmpfs", "-o", ROOMY, "tmpfs", disk)).returncode:
                pytest.skip(f"a tmpfs cannot be mounted: {done.stderr}")
        yield place
    finally:
        for disk in filter(os.path.ismount, reversed(disks)):
            subprocess.run(["umount", "--lazy", disk], check=True)


@contextmanager
def remounted(disk, options):
    assert (done := mount("-o", f"remount,{options}", disk)).returncode == 0, done.stderr
    try:
        yield
    finally:
        for undone in ("bind,rw", ROOMY):
            mount("-o", f"remount,{undone}", disk).check_returncode()


def pages_left(disk, free):
    return f"size={shutil.disk_usage(disk).used + free * PAGE}"


def files_left(disk, free):
    status = os.statvfs(disk)
    return f"nr_inodes={status.f_files - status.f_ffree + free}"


def read_only(disk, _):
    return "bind,ro"


def works_with(operation, disk, limit, free, dice):
    operation.scene.reset()
    # A tmpfs of size 0 has no limit.
    (disk / "ballast").write_bytes(b".")
    with remounted(disk, options := limit(disk, free)):
        outcome = Victim(operation.run).start().outcome()
    with outcome.explaining(f"{options} ({free} free) on {disk}"):
        outcome.assert_clear()
        operation.judge(outcome, dice)
    return outcome.code == 0


def test_a_full_or_read_only_disk_loses_nothing(operation, scene, dice, tally):
    cases = [(scene.home, read_only, 0), (scene.home, pages_left, dice.randrange(40))]
    if LONG:
        cases += [(scene.home, pages_left, free) for free in range(0, 64, 3)]
        cases += [(scene.home, files_left, free) for free in range(8)]
    if operation.changes_files:
        cases += [(scene.place, pages_left, free) for free in range(scaled(1, 4))]
        cases += [(scene.place, files_left, free) for free in range(scaled(0, 4))]
        cases += [(scene.place, read_only, 0)] * LONG
    worked = [works_with(operation, *case, dice) for case in cases]
    tally(f"{len(cases)} disks, of which {worked.count(False)} ended in an error")
