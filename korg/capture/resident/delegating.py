"""Has a fork of the residents' parent run this command line, which spares it korg's imports.

Like the hook's client, it imports only what is written in C. `deputy.py` is the other side.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import marshal
import posix
import resource
import sys

from korg.capture.resident import client

STOPS = _signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP
_SECONDS_TO_AGREE = 0.5
# The most that is read from a terminal at once. It fits into a datagram on macOS too.
TYPED_BYTES = 1024
_RIGHTS = _socket.SOL_SOCKET, _socket.SCM_RIGHTS
_LIMITED = "AS", "CPU", "DATA", "FSIZE", "NOFILE", "NPROC"


def run_in_fork(*, may_abandon: bool) -> int | None:
    """The command's exit code. None if no fork began it, and then none ever will.

    Signals are passed on. If `may_abandon`, a second one ends both processes, even a stuck fork.
    The fork is no part of the shell's job, so this process pauses it at Ctrl-Z, and reads for it.
    """
    if not (client.is_wanted(posix.environ) and sys.stdin and sys.stdout and sys.stderr):
        return None
    try:
        line = _line_to_fork()
        descriptors = [0, 1, 2, _lend_keyboard()] if posix.isatty(0) else [0, 1, 2]
        # Not sooner: in the queue of a stuck parent, they would keep this command's pipes open.
        packed = b"".join(fd.to_bytes(4, sys.byteorder) for fd in descriptors)
        line.sendmsg([b"."], [(*_RIGHTS, packed)])
    except (OSError, RuntimeError):
        return None

    def tell(number: int) -> None:
        try:
            line.send(bytes([number]))
        except OSError:
            return

    def pass_on(number: int, _: object) -> None:
        if may_abandon:
            _signal.signal(number, _signal.SIG_DFL)
        tell(number)

    def pause(number: int, _: object) -> None:
        tell(number)
        _signal.signal(number, _signal.SIG_DFL)
        _signal.raise_signal(number)
        _signal.signal(number, pause)
        tell(_signal.SIGCONT)

    for number in (*STOPS, _signal.SIGTSTP):
        if _signal.getsignal(number) != _signal.SIG_IGN:
            _signal.signal(number, pass_on if number in STOPS else pause)
    try:
        return line.recv(1)[0]
    except (OSError, IndexError):
        print("error: The process that ran this command was killed.", file=sys.stderr)
        print("hint: Run it again.", file=sys.stderr)
        return 128 + int(_signal.SIGKILL)
    finally:
        line.close()


def start_up_variables() -> dict[bytes, bytes]:
    """Those that count only as Python starts, so that a fork cannot take them on."""
    prefixes = b"PYTHON", b"LD_", b"DYLD_"
    return {name: value for name, value in posix.environ.items() if name.startswith(prefixes)}


def limits() -> dict[int, tuple[int, int]]:
    """This process's limits, as `ulimit` sets them."""
    kinds = (getattr(resource, f"RLIMIT_{name}") for name in _LIMITED)
    return {kind: resource.getrlimit(kind) for kind in kinds}


def _lend_keyboard() -> int:
    """A socket that answers each request with what is typed next, or with nothing at its end.

    The system lets this process read only in the foreground, and it reads only on request. So a
    fork never takes a line that was meant for the shell.
    """
    ours, theirs = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_DGRAM)

    def answer() -> None:
        try:
            while ours.recv(1):
                ours.send(_typed())
        except OSError:
            return

    # The thread inherits the mask. A signal that it took would not wake the main thread.
    before = _signal.pthread_sigmask(_signal.SIG_BLOCK, (*STOPS, _signal.SIGTSTP))
    try:
        _thread.start_new_thread(answer, ())
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, before)
    return theirs.detach()


def _typed() -> bytes:
    try:
        return posix.read(0, TYPED_BYTES)
    except OSError:
        return b""


def _line_to_fork() -> _socket.socket:
    """A fork agrees by sending a socket that leads to it. Raises `OSError` if none does."""
    posix.umask(umask := posix.umask(0))
    encodings = [(stream.encoding, stream.errors) for stream in (sys.stdin, sys.stdout, sys.stderr)]
    folder, at_start = posix.getcwdb(), start_up_variables()
    call = sys.argv, folder, umask, limits(), posix.environ, at_start, encodings
    connection, pid = client.connect(client.sockets_folder(), client.parent_name())
    try:
        connection.settimeout(_SECONDS_TO_AGREE)
        caller = (sys.executable, client.__file__), client.circumstances()
        connection.sendall(marshal.dumps((*caller, call, client.proof_for(pid))))
        connection.shutdown(1)
        for _, _, fd in connection.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
            return _socket.socket(fileno=int.from_bytes(fd, sys.byteorder))
        raise ConnectionRefusedError
    finally:
        connection.close()
