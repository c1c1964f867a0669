"""A system call that waits for the broker's answer, and the process that made it."""

import _thread
import ctypes
import errno
import os
import struct

from .kernel import failure, syscall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

AT_FDCWD = -100
# Where `Call.pin` puts a file. No path of a command resolves to this.
PINNED = b"/proc/self/fd/"
_RECEIVE, _SEND, _ADD_FILE = 0xC0502100, 0xC0182101, 0x40182103
_PATH_MAX = 4096
# What `ps` and tests for a container read of other processes.
_PUBLIC = (b"stat", b"statm", b"status", b"comm", b"cgroup")


class Call:
    """The next call to arrive at `listener`. The caller stands still until it is answered."""

    def __init__(self, listener: int) -> None:
        notice = ctypes.create_string_buffer(80)
        syscall("ioctl", listener, _RECEIVE, notice)
        self._id, self.thread, self.number, *self.arguments = struct.unpack("QI4xi12x6q", notice)
        self._listener = listener
        self._held: list[int] = []

    def serve(self, handler: "Callable[[], object]") -> None:
        """Answer with what `handler` raises, or else with success, unless it has answered."""
        try:
            later = handler()
        except OSError as error:
            self._answer(error.errno or errno.EIO)
        except (ValueError, OverflowError, struct.error):
            self._answer(errno.EINVAL)
        else:
            if callable(later):  # It may block, which must not hold up other calls.
                _thread.start_new_thread(self.serve, (later,))
                return
            self._answer(0)
        for file in self._held:
            os.close(file)

    def proceed(self) -> None:
        """Let the kernel make the call. It reads the caller's memory again, which may differ."""
        self._answer(0, flags=1)

    def give(self, file: int, flags: int) -> None:
        """Answer with the open `file`."""
        request = struct.pack("QIIII", self._id, 2, self.hold(file), 0, flags & os.O_CLOEXEC)
        syscall("ioctl", self._listener, _ADD_FILE, request)
        self._listener = -1

    def _answer(self, error: int, flags: int = 0) -> None:
        listener, self._listener = self._listener, -1
        if listener >= 0:
            try:
                syscall("ioctl", listener, _SEND, struct.pack("QqiI", self._id, 0, -error, flags))
            except OSError:  # The caller was killed.
                return

    def hold(self, file: int) -> int:
        """Keep `file` open until the call is answered."""
        self._held.append(file)
        return file

    def pin(self, path: bytes) -> bytes:
        """A path that leads to the file now at `path`, whatever happens to that name."""
        return PINNED + b"%d" % self.hold(os.open(path, os.O_PATH))

    def read(self, address: int, size: int) -> bytes:
        if address <= 0:
            raise failure(errno.EFAULT)
        memory = self.hold(os.open(b"/proc/%d/mem" % self.thread, os.O_RDONLY))
        return os.pread(memory, size, address & (1 << 56) - 1)  # Arm keeps a tag in the top byte.

    def text(self, address: int) -> bytes:
        text, end, _ = self.read(address, _PATH_MAX).partition(b"\0")
        if not end:
            raise failure(errno.ENAMETOOLONG)
        return text

    def masked(self, mode: int) -> int:
        return mode & 0xFFFF & ~int(status(self.thread, b"Umask"), 8)

    def resolve(self, folder: int, path: bytes, *, follow: bool = True) -> bytes:
        """`path` as the caller means it, from its open `folder`, with no link left in it."""
        if not path:
            raise failure(errno.ENOENT)
        if not path.startswith(b"/"):
            start = b"cwd" if signed(folder) == AT_FDCWD else b"fd/%d" % signed(folder)
            path = b"/proc/%d/%s/%s" % (self.thread, start, path)
        real, left, links = b"", path.split(b"/")[::-1], 0
        while left:
            name = left.pop()
            if name in (b"", b".", b".."):
                real = real.rpartition(b"/")[0] if name == b".." else real
                continue
            if real == b"/proc":
                name = self._in_proc(name, left)
            step = real + b"/" + name
            try:
                target = os.readlink(step) if left or follow else None
            except OSError as error:
                if error.errno != errno.EINVAL and any(left):
                    raise
                target = None
            if target is None:
                real = step
            elif real.startswith(b"/proc/") and not left and _is_nameless(target):
                # Asked again, as the caller may have put another file at that number.
                if not _is_nameless(os.readlink(pinned := self.pin(step))):
                    raise failure(errno.EACCES)
                return pinned
            elif (links := links + 1) > 40:
                raise failure(errno.ELOOP)
            else:
                real = b"" if target.startswith(b"/") else real
                left += target.split(b"/")[::-1]
        return real or b"/"

    def _in_proc(self, name: bytes, left: list[bytes]) -> bytes:
        if name in (b"self", b"thread-self"):
            return status(self.thread, b"Tgid") if name == b"self" else b"%d" % self.thread
        is_other = name.isdigit() and int(name) != self.thread and not is_inside(int(name))
        if is_other and any(left) and not (len(left) == 1 and left[0] in _PUBLIC):
            raise failure(errno.EACCES)
        return name


def _is_nameless(target: bytes) -> bool:
    """Whether a link in /proc leads to a pipe, or to a file that no folder holds."""
    deleted = target.endswith(b" (deleted)") and not os.path.lexists(target)
    return deleted or target.startswith((b"pipe:", b"socket:"))


def signed(argument: int) -> int:
    """The C `int` in a register."""
    return ctypes.c_int(argument).value


def status(process: int, field: bytes) -> bytes:
    with open(b"/proc/%d/status" % process, "rb", buffering=0) as file:
        return file.read(4096).partition(b"\n%s:\t" % field)[2].partition(b"\n")[0]


def is_inside(process: int) -> bool:
    """Whether the command started `process`. Orphans become the broker's, so they count."""
    while process > 1:
        if (process := int(status(process, b"PPid"))) == os.getpid():
            return True
    return False
