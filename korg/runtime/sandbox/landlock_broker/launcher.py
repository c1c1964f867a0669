"""Starts one command under Landlock, and stays as its broker until it ends.

Landlock lets the command itself change no file and read no secret. It cannot protect a path inside
a writable folder, nor tell one server from another. So seccomp hands such calls to the broker,
which checks them and makes them in the command's place.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import errno
import os
import sys

from . import kernel
from .calls import Call, is_inside, signed
from .files import COPIES, DEVICES, EMPTY, Files
from .kernel import EVERYTHING, GUARDED, MAKE_SOCKET, OWN, READ_FILE, WRITE_FILE, failure, syscall
from .places import ADDED, SHARED, WRITE, Places
from .sockets import Sockets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .files import Handlers

_SET_LISTENER_FLAGS = 0x40082104


def main() -> None:
    """The arguments are: VERSION NETWORK SCRATCH [KIND+PATH]... -- PROGRAM ARGUMENT..."""
    end = sys.argv.index("--")
    version, network, scratch, *rules = sys.argv[1:end]
    places = Places({os.fsencode(rule[1:]): rule[0] for rule in rules}, os.fsencode(scratch))
    try:
        command = _start(int(version), network, places, sys.argv[end + 1 :])
    except Exception as error:  # A traceback would pass for the command's own failure.
        reason = error.strerror if isinstance(error, OSError) else repr(error)
        os.write(2, f"korg: cannot start the command: {reason}\n".encode())
        os._exit(126)
    while (ended := os.wait())[0] != command:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    os._exit(code if code >= 0 else 128 - code)


def _start(version: int, network: str, places: Places, argv: list[str]) -> int:
    if network == OWN:
        kernel.enter_own_network()
    kernel.drop_privileges()
    syscall("prctl", kernel.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    syscall("prctl", kernel.PR_SET_DUMPABLE, 0, 0, 0, 0)
    kept = [places.scratch + name for name in (EMPTY, COPIES, b"/" + ADDED.encode())]
    for folder in kept:
        os.makedirs(folder, exist_ok=True)
    reads = [(path, READ_FILE) for path in places.readable()]
    writable = [path for path, kind in places.kinds.items() if kind in (WRITE, *SHARED)]
    terminal = (b"/dev/tty", WRITE_FILE)
    if version >= 2:  # Before that, no confined process can move a file to another folder.
        changed = (*writable, *kept, *DEVICES, b"/dev/ptmx", b"/dev/pts")
        kernel.restrict(version, [*reads, terminal, *((path, EVERYTHING) for path in changed)])
    sockets = Sockets(places, any_host=network != GUARDED)
    handlers = Files(places).handlers() | sockets.handlers() | _process_handlers()
    grants = [*reads, terminal, *((path, MAKE_SOCKET) for path in writable)]
    listener, command = _spawn(version, grants, handlers, argv)
    os.umask(0)  # Each call brings its caller's.
    _thread.start_new_thread(_serve, (listener, handlers))
    return command


def _spawn(
    version: int, grants: list[tuple[bytes, int]], handlers: "Handlers", argv: list[str]
) -> tuple[int, int]:
    """Start the command from a thread that confines itself. Returns the listener and the pid."""
    results: list[tuple[int, int] | OSError] = []
    (done := _thread.allocate_lock()).acquire()

    def confined() -> None:
        try:
            kernel.restrict(version, grants)
            listener = kernel.intercept(version, handlers)
            ignored = (_signal.SIGPIPE, _signal.SIGXFSZ)
            command = kernel.spawn(argv, ignored)
            results.append((listener, command))
        except OSError as error:
            results.append(error)
        finally:
            done.release()

    _thread.start_new_thread(confined, ())
    done.acquire()
    if isinstance(results[0], OSError):
        raise results[0]
    return results[0]


def _serve(listener: int, handlers: "Handlers") -> None:
    by_number = {kernel.NUMBERS[name]: handlers[name] for name in handlers.keys() & kernel.NUMBERS}
    try:  # noqa: SIM105
        syscall("ioctl", listener, _SET_LISTENER_FLAGS, 1)
    except OSError:  # From Linux 6.6, caller and broker take turns on one core, which is quicker.
        pass
    try:
        while True:
            try:
                call = Call(listener)
            except (FileNotFoundError, InterruptedError):  # A signal took the call back.
                continue
            call.serve(lambda: by_number[call.number](call, *call.arguments))  # noqa: B023
    except Exception as error:  # The command would wait for ever.
        os.write(2, f"\nkorg: the sandbox failed: {error!r}\n".encode())
        os._exit(126)


def _process_handlers() -> "Handlers":
    names = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", *kernel.TUNING)
    handlers: Handlers = dict.fromkeys(names, lambda c, *a: _reach(c, signed(a[0])))
    return handlers | {
        "fcntl": lambda c, *a: _reach(c, signed(a[2])),
        "setpriority": lambda c, *a: _set_priority(c, signed(a[0]), signed(a[1])),
        "ioprio_set": lambda c, *a: _set_priority(c, signed(a[0]) - 1, signed(a[1])),
    }


def _set_priority(call: Call, scope: int, target: int) -> None:
    if scope == os.PRIO_USER:
        raise failure(errno.EPERM)
    _reach(call, -target if scope == os.PRIO_PGRP else target)


def _reach(call: Call, target: int) -> None:
    """Allow a call on a process, or on the group `-target`, if the command started it."""
    try:
        if target < -1:  # The command has its own session, so a group is wholly inside or not.
            processes = (int(name) for name in os.listdir("/proc") if name.isdigit())
            target = next(each for each in processes if _group(each) == -target)
        if target and not is_inside(target):
            raise failure(errno.EPERM)
    except (FileNotFoundError, StopIteration):
        raise failure(errno.ESRCH) from None
    call.proceed()


def _group(process: int) -> int | None:
    try:
        return os.getpgid(process)
    except ProcessLookupError:
        return None
