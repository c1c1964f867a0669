"""A disk that ignores letter case and Unicode form but keeps both, as a Mac's does.

Run as a program, it serves one through FUSE, with its files in a plain folder.
"""

import errno
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from ctypes.util import find_library
from unicodedata import normalize

import pytest


@contextmanager
def mac_disk(base):
    """A folder on such a disk: `base` itself where it is on one, and else one that is mounted."""
    (base / "files").mkdir()
    (place := base / "disk").mkdir()
    if (base / "DISK").exists():
        yield place
        return
    if os.geteuid() or not (find_library("fuse3") and os.access("/dev/fuse", os.W_OK)):
        pytest.skip("mounting a disk that ignores case needs root, /dev/fuse and libfuse 3")
    command = [sys.executable, "-P", __file__, base / "files", place]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            while not os.path.ismount(place):
                if server.poll() is not None:
                    if "fuse: " not in (said := server.stderr.read()):
                        pytest.fail(said)
                    pytest.skip(f"FUSE cannot mount here: {said}")
                time.sleep(0.02)
            yield place
        finally:
            server.terminate()


def _key(name):
    return normalize("NFD", normalize("NFD", name).casefold())


class Folding:
    """The operations of the file system. Each finds its path among the names that are there."""

    use_ns = True

    def __init__(self, files):
        self._files = files

    def _found(self, path):
        found = self._files
        for name in filter(None, path.split("/")):
            if not os.path.lexists(f"{found}/{name}"):
                name = next((each for each in os.listdir(found) if _key(each) == _key(name)), name)
            found = f"{found}/{name}"
        return found

    def _new(self, path):
        try:
            path.encode()
        except UnicodeEncodeError:
            raise OSError(errno.EILSEQ, "not UTF-8") from None
        return self._found(path)

    def init_with_config(self, connection, config):
        # The kernel takes each spelling for a file of its own, so it may remember none.
        config.entry_timeout = config.attr_timeout = config.negative_timeout = 0
        config.use_ino = config.hard_remove = 1

    def getattr(self, path, fh=None):
        status = os.fstat(fh) if fh else os.lstat(self._found(path))
        times = {f"st_{x}time": getattr(status, f"st_{x}time_ns") for x in "amc"}
        names = "st_mode", "st_ino", "st_nlink", "st_uid", "st_gid", "st_size"
        return times | {name: getattr(status, name) for name in names}

    def statfs(self, path):
        status = os.statvfs(self._files)
        return {name: getattr(status, name) for name in dir(status) if name.startswith("f_")}

    def readdir(self, path, fh):
        # The C library skips an entry without an inode.
        return [(each.name, {"st_ino": each.inode()}, 0) for each in os.scandir(self._found(path))]

    def rename(self, old, new):
        source, target = self._found(old), self._new(new)
        if source == target:
            target = f"{os.path.dirname(target)}/{os.path.basename(new)}"
        os.rename(source, target)

    def create(self, path, mode, flags):
        return os.open(self._new(path), flags, mode)

    def open(self, path, flags):
        return os.open(self._found(path), flags)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def release(self, path, fh):
        os.close(fh)

    def truncate(self, path, length, fh=None):
        os.truncate(fh or self._found(path), length)

    def mkdir(self, path, mode):
        os.mkdir(self._new(path), mode)

    def rmdir(self, path):
        os.rmdir(self._found(path))

    def unlink(self, path):
        os.unlink(self._found(path))

    def symlink(self, path, target):
        os.symlink(target, self._new(path))

    def link(self, path, source):
        os.link(self._found(source), self._new(path))

    def readlink(self, path):
        return os.readlink(self._found(path))

    def chmod(self, path, mode):
        os.chmod(self._found(path), mode)

    def utimens(self, path, times=None):
        os.utime(self._found(path), ns=times or (time.time_ns(),) * 2, follow_symlinks=False)

    def chown(self, path, uid, gid):
        os.lchown(self._found(path), uid, gid)


if __name__ == "__main__":
    os.environ["FUSE_LIBRARY_NAME"] = "fuse3"
    from mfusepy import FUSE

    os.umask(0)
    FUSE(Folding(sys.argv[1]), sys.argv[2], foreground=True, nothreads=True)
