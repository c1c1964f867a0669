"""Makes a command's calls on files for it, where `Places` allows them.

A call is made on the path that was checked. Every change of a name comes through here, one at a
time, so a command cannot swap a link in between.
"""

import errno
import os
import stat
import struct

from .calls import AT_FDCWD, PINNED, Call, signed
from .kernel import failure, syscall
from .places import CACHE, HIDE, SHARED, TEMPORARY, Places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Handlers = dict[str, Callable[..., object]]

DEVICES = (b"/dev/null", b"/dev/zero", b"/dev/full", b"/dev/random", b"/dev/urandom")
TERMINAL_MAKERS = (b"/dev/ptmx", b"/dev/pts/ptmx")
# In the scratch folder: what a hidden folder shows, and the command's copies of shared files.
EMPTY, COPIES = b"/empty", b"/copies"
_NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW, _EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000
_TERMINAL_NUMBER = 0x80045430


class Files:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._devices = {*DEVICES, *TERMINAL_MAKERS}

    def handlers(self) -> "Handlers":
        """For each system call, a function of the `Call` and all six arguments."""
        here, create = AT_FDCWD, os.O_CREAT | os.O_WRONLY | os.O_TRUNC
        return {
            "openat": lambda c, *a: self._open(c, *a[:4]),
            "open": lambda c, *a: self._open(c, here, *a[:3]),
            "creat": lambda c, *a: self._open(c, here, a[0], create, a[1]),
            "mkdirat": lambda c, *a: self._make(c, a[0], a[1], os.mkdir, c.masked(a[2])),
            "mkdir": lambda c, *a: self._make(c, here, a[0], os.mkdir, c.masked(a[1])),
            "mknodat": lambda c, *a: self._make(c, a[0], a[1], os.mknod, c.masked(a[2])),
            "mknod": lambda c, *a: self._make(c, here, a[0], os.mknod, c.masked(a[1])),
            "symlinkat": lambda c, *a: self._make(c, a[1], a[2], _symlink, c.text(a[0])),
            "symlink": lambda c, *a: self._make(c, here, a[1], _symlink, c.text(a[0])),
            "linkat": lambda c, *a: self._link(c, *a[:5]),
            "link": lambda c, *a: self._link(c, here, a[0], here, a[1], 0),
            "unlinkat": lambda c, *a: self._remove(c, *a[:3]),
            "unlink": lambda c, *a: self._remove(c, here, a[0], 0),
            "rmdir": lambda c, *a: self._remove(c, here, a[0], _REMOVE_FOLDER),
            "renameat2": lambda c, *a: self._rename(c, *a[:5]),
            "renameat": lambda c, *a: self._rename(c, a[0], a[1], a[2], a[3], 0),
            "rename": lambda c, *a: self._rename(c, here, a[0], here, a[1], 0),
            "truncate": lambda c, *a: os.truncate(self._own(c, here, a[0]), a[1]),
            "fchmodat": lambda c, *a: os.chmod(self._own(c, *a[:2]), a[2] & 0o7777),
            "chmod": lambda c, *a: os.chmod(self._own(c, here, a[0]), a[1] & 0o7777),
            "fchmod": lambda c, *a: os.chmod(self._own(c, a[0], 0), a[1] & 0o7777),
            "fchownat": lambda c, *a: _chown(self._own(c, a[0], a[1], a[4]), *a[2:4]),
            "chown": lambda c, *a: _chown(self._own(c, here, a[0]), *a[1:3]),
            "lchown": lambda c, *a: _chown(self._own(c, here, a[0], _NO_FOLLOW), *a[1:3]),
            "fchown": lambda c, *a: _chown(self._own(c, a[0], 0), *a[1:3]),
            "utimensat": lambda c, *a: _set_times(c, self._own(c, a[0], a[1], a[3]), a[2]),
        }

    def _open(self, call: Call, folder: int, address: int, flags: int, mode: int) -> object:
        flags, name = signed(flags), call.text(address)
        if flags & os.O_TMPFILE == os.O_TMPFILE:  # It could not be given a name later.
            raise failure(errno.ENOTSUP)
        is_new = flags & os.O_CREAT and flags & os.O_EXCL
        path = call.resolve(folder, name, follow=not (is_new or flags & os.O_NOFOLLOW))
        if path == b"/dev/tty" and flags & os.O_ACCMODE in (os.O_WRONLY, os.O_RDWR):
            call.proceed()  # Landlock lets the command itself write to nothing else.
            return None
        if path.startswith(PINNED):
            call.give(os.open(path, flags, 0), flags)
            return None
        try:
            kind = stat.S_IFMT(os.lstat(path).st_mode)
        except FileNotFoundError:
            if not flags & os.O_CREAT or name.endswith(b"/"):
                raise
            kind = 0
        if is_new and kind:
            raise failure(errno.EEXIST)
        if name.endswith(b"/") and kind != stat.S_IFDIR:
            raise failure(errno.ENOTDIR)
        writes = not kind or bool(flags & (os.O_ACCMODE | os.O_TRUNC))
        path = self._to_open(path, kind, writes=writes)
        if kind == stat.S_IFIFO:
            pinned = call.pin(path)
            return lambda: call.give(os.open(pinned, flags & ~os.O_NOFOLLOW), flags)
        mode = 0 if kind else call.masked(mode)
        file = os.open(path, flags | os.O_NOFOLLOW | os.O_NOCTTY, mode)
        if path in TERMINAL_MAKERS:
            import fcntl

            number = fcntl.ioctl(file, _TERMINAL_NUMBER, bytes(4))
            self._devices.add(b"/dev/pts/%d" % struct.unpack("I", number)[0])
        call.give(file, flags)
        return None

    def _to_open(self, path: bytes, kind: int, *, writes: bool) -> bytes:
        """`path`, or what stands in for it. What is hidden is empty, so that tools carry on."""
        places = self._places
        rule, root = places.find(path)
        if kind in (stat.S_IFCHR, stat.S_IFBLK):
            if path not in self._devices:
                raise failure(errno.ENXIO if path == b"/dev/tty" else errno.EACCES)
            return path
        if writes and path.startswith(b"/proc/") and path.endswith((b"/oom_score_adj", b"/comm")):
            return b"/dev/null"  # Programs set these for themselves, and some stop if they cannot.
        is_foreign = rule in SHARED and path != root and not places.is_own(path)
        if is_foreign and kind == stat.S_IFREG:
            # The user's own run of the same tool may have left it. The command gets another.
            copy = places.scratch + COPIES + path
            may_copy = rule == CACHE or os.path.dirname(path) == root
            if writes and may_copy and not os.path.exists(copy):
                _start_copy(copy, path if rule == CACHE else None)
            if os.path.isfile(copy):
                return copy
        is_hidden = rule == HIDE or (rule == TEMPORARY and is_foreign)
        if is_hidden and not writes and not places.leads_to_rule(path):
            if path != root:
                raise failure(errno.ENOENT)
            return places.scratch + EMPTY if kind == stat.S_IFDIR else b"/dev/null"
        if writes and not places.claim(path):
            raise failure(errno.EROFS)
        return path

    def _own(self, call: Call, folder: int, address: int, flags: int = 0) -> bytes:
        """The file to change. Without a path, it is the open file `folder` itself."""
        name = call.text(address) if address else b""
        if not address or (not name and flags & _EMPTY_PATH):
            path = call.resolve(AT_FDCWD, b"/proc/%d/fd/%d" % (call.thread, signed(folder)))
        else:
            path = call.resolve(folder, name, follow=not flags & _NO_FOLLOW)
        is_private = path.startswith((PINNED, self._places.scratch + COPIES + b"/"))
        if not (is_private or self._places.is_own(path)):
            os.lstat(path)
            raise failure(errno.EROFS)
        return path

    def _entry(self, call: Call, folder: int, address: int) -> tuple[bytes, bytes]:
        """A name in a folder, and the ending that the kernel must see, as it may refuse that."""
        name = call.text(address)
        bare = name.rstrip(b"/") or name
        ending = b"/." if os.path.basename(bare) in (b".", b"..") else name[len(bare) :]
        return call.resolve(folder, bare, follow=False), ending

    def _make(
        self, call: Call, folder: int, address: int, make: "Callable[..., None]", detail: object
    ) -> None:
        path, ending = self._entry(call, folder, address)
        if not self._places.claim(path):
            raise failure(errno.EEXIST if os.path.lexists(path) else errno.EROFS)
        try:
            make(path + ending, detail)
        finally:
            self._places.release(path)

    def _link(self, call: Call, folder: int, old: int, to: int, new: int, flags: int) -> None:
        source = call.resolve(folder, call.text(old), follow=bool(flags & _FOLLOW))
        if not self._places.is_own(source):
            os.lstat(source)
            raise failure(errno.EXDEV)  # Tools then make a copy.
        self._make(call, to, new, _hard_link, source)

    def _remove(self, call: Call, folder: int, address: int, flags: int) -> None:
        path, ending = self._entry(call, folder, address)
        self._check_movable(path)
        (os.rmdir if flags & _REMOVE_FOLDER else os.unlink)(path + ending)
        self._places.release(path)

    def _rename(self, call: Call, folder: int, old: int, to: int, new: int, flags: int) -> None:
        (source, ending), (target, end) = self._entry(call, folder, old), self._entry(call, to, new)
        os.lstat(source)
        self._check_movable(source)
        try:
            self._places.claim(target)
            self._check_movable(target)
            syscall("renameat2", AT_FDCWD, source + ending, AT_FDCWD, target + end, flags)
        finally:
            self._places.release(source)
            self._places.release(target)

    def _check_movable(self, path: bytes) -> None:
        if not self._places.is_own(path):
            os.lstat(path)
            raise failure(errno.EROFS)
        # The rules go by path, so what they name stays where it is.
        if path in self._places.kinds or self._places.leads_to_rule(path):
            raise failure(errno.EBUSY)


def _start_copy(copy: bytes, source: bytes | None) -> None:
    import shutil

    os.makedirs(os.path.dirname(copy), exist_ok=True)
    shutil.copyfile(source or b"/dev/null", copy)


def _symlink(path: bytes, target: bytes) -> None:
    os.symlink(target, path)


def _hard_link(path: bytes, source: bytes) -> None:
    os.link(source, path, follow_symlinks=False)


def _chown(path: bytes, user: int, group: int) -> None:
    os.chown(path, signed(user), signed(group), follow_symlinks=path.startswith(PINNED))


def _set_times(call: Call, path: bytes, address: int) -> None:
    times = call.read(address, 32).ljust(32, b"\0") if address else None
    syscall("utimensat", AT_FDCWD, path, times, 0 if path.startswith(PINNED) else _NO_FOLLOW)
