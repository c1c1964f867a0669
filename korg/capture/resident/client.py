"""The hook that `korg setup` installs. It passes the agent's JSON to the project's resident.

If that has left, it asks the residents' parent for a new one. If no resident answers, it becomes
the direct hook, which does the same work in this process.

It runs under `python -S -I`, outside the package, and imports only what is written in C: `os`,
`socket` and `json` would double its time. Its arguments are its folder, then those of the hook.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import marshal
import posix
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket

DIRECT = ("-P", "-m", "korg.capture.hooks")
DELIVERY = "--delivery="
# The installed line adds this. It reads the answer from this descriptor, and drops stdout.
GUARDED = "--guarded"
_GUARDS_DESCRIPTOR = 3
SOCKETS = "resident"
# The file with this after a socket's name is written to whenever its resident is at work.
PULSE = ".pulse"
# What a socket's address holds on macOS. Linux has four bytes more.
_LONGEST_ADDRESS = 103

# A resident that uses no processor time from one look to the next is stuck, or waits for something
# that the direct hook can wait for as well. The last look leaves that hook time to deny a call.
_SECONDS_BETWEEN_LOOKS = 1.5
_LOOKS = 30
_SECONDS_TO_MISS_GUARD = 0.05

# The limits on a hook's input. Parsed, a value can take a hundred times the bytes of its text.
_MOST_MIB, _MOST_VALUES, _MOST_LEVELS, _MOST_SECONDS = 128, 2_000_000, 200, 10
_SECONDS_TO_DROP, _PIECE_BYTES = 2, 1 << 16
# No JSON begins so.
REFUSED = b"\0refused: "


def main() -> None:
    # With this id, the direct hook knows what a resident recorded before it died.
    delivery = posix.urandom(8).hex()
    words = sys.argv[2:]
    if is_wanted(posix.environ):
        _try_resident(words, delivery)
        # The timer would outlast `execv`, and kill the direct hook.
        _signal.setitimer(_signal.ITIMER_REAL, 0)
        words.append(DELIVERY + delivery)
    posix.execv(sys.executable, [sys.executable, *DIRECT, *words])


def is_wanted(environment: dict[bytes, bytes]) -> bool:
    off = environment.get(b"KORG_RESIDENT") == b"0" or environment.get(b"KORG_NO_CAPTURE")
    return not off


def read_input() -> bytes:
    """Reads stdin to the end of its first JSON object, as a client may leave it open.

    For an input beyond a limit, it gives `REFUSED`, a line that says why, and the input's two ends.
    For a while the rest is read and dropped, as a client may take a broken pipe for a failure.
    """
    read = sys.stdin.buffer.read1  # type: ignore[union-attr]
    kept, shape, excess = bytearray(piece := read(_PIECE_BYTES)), _Shape(), ""
    if piece.startswith(REFUSED):
        return bytes(kept + sys.stdin.buffer.read(2 * _PIECE_BYTES))
    deadline = time.monotonic() + _MOST_SECONDS
    while piece:
        has_ended = shape.ends_with(piece)
        is_late = not (has_ended or _has_input_by(deadline))
        excess = excess or shape.excess() or f"did not end in {_MOST_SECONDS} seconds" * is_late
        kept += (piece := b"" if has_ended or is_late else read(_PIECE_BYTES))
        if excess:
            del kept[_PIECE_BYTES:-_PIECE_BYTES]
            deadline = min(deadline, time.monotonic() + _SECONDS_TO_DROP)
    return REFUSED + f"{excess}\n".encode() + kept if excess else bytes(kept)


class _Shape:
    """Follows a JSON text piece by piece, without parsing it."""

    def __init__(self) -> None:
        self._size = self._values = self._depth = self._deepest = self._in_string = 0
        self._escape = b""

    def ends_with(self, piece: bytes) -> bool:
        plain = (self._escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if plain.endswith(b"\\") else b""
        parts = plain.split(b'"')
        outside = b"".join(parts[self._in_string :: 2]).replace(b"[", b"{").replace(b"]", b"}")
        self._in_string = (self._in_string + len(parts) - 1) % 2
        opened, closed = outside.count(b"{"), outside.count(b"}")
        self._size += len(piece)
        self._values += opened + outside.count(b",")
        if (depth := self._depth) + opened > _MOST_LEVELS and not self.excess():
            for run in outside.split(b"}"):
                depth += run.count(b"{")
                self._deepest, depth = max(self._deepest, depth), depth - 1
        self._depth += opened - closed
        return self._depth <= 0 and closed > 0

    def excess(self) -> str:
        """Words on the limit that the text has passed, if any."""
        if self._size > _MOST_MIB << 20:
            return f"is larger than {_MOST_MIB} MiB"
        if self._values > _MOST_VALUES:
            return f"has more than {_MOST_VALUES:,} values"
        return f"nests more than {_MOST_LEVELS} levels deep" * (self._deepest > _MOST_LEVELS)


def _has_input_by(deadline: float) -> bool:
    import select

    left = deadline - time.monotonic()
    return left > 0 and bool(select.select([0], [], [], left)[0])


def end_with_guard() -> None:
    """Ends this process when the shell that guards it is gone.

    A client kills only that shell at a timeout. It then moves on, and a snapshot would mislead.
    """

    def watch(guard: int) -> None:
        while posix.getppid() == guard:
            time.sleep(_SECONDS_TO_MISS_GUARD)
        posix._exit(1)

    _thread.start_new_thread(watch, (posix.getppid(),))


def _end_with_guard_by_timer() -> None:
    """As `end_with_guard`, for a process that only waits. It spares the start of a thread."""
    guard = posix.getppid()
    _signal.signal(_signal.SIGALRM, lambda *_: posix.getppid() == guard or posix._exit(1))
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGALRM])
    _signal.setitimer(_signal.ITIMER_REAL, _SECONDS_TO_MISS_GUARD, _SECONDS_TO_MISS_GUARD)


def write_answer(answer: bytes, *, is_guarded: bool) -> None:
    with open(_GUARDS_DESCRIPTOR if is_guarded else 1, "wb", closefd=False) as client:
        client.write(answer)


def sockets_folder() -> bytes:
    home = posix.environ.get(b"KORG_HOME") or b"~/.korg"
    if home.startswith(b"~/"):
        home = posix.environ.get(b"HOME", b"") + home[1:]
    return home + b"/" + SOCKETS.encode()


def link_name() -> str:
    """The name of the link that leads from the current folder to a resident's socket.

    It may be another project's resident, which then gives no answer.
    """
    here = posix.stat(".")
    return f"{here.st_dev}-{here.st_ino}"


def parent_name() -> str:
    """The name of the socket of this installation's parent."""
    return f"{posix.stat(sys.executable).st_ino}-{posix.stat(__file__).st_ino}.parent"


def circumstances() -> tuple[str, int, list[int]]:
    """What a resident inherits from its parent, and cannot take from each hook."""
    return sys.getfilesystemencoding(), posix.getegid(), sorted(posix.getgroups())


def wake(sockets: bytes, name: bytes) -> bool:
    """Asks the parent for a resident at the socket of this name. True once one listens there."""
    try:
        connection, pid = connect(sockets, parent_name())
        try:
            request = (sys.executable, __file__), circumstances(), name, proof_for(pid)
            connection.sendall(marshal.dumps(request))
            connection.shutdown(1)
            return bool(connection.recv(1))
        finally:
            connection.close()
    except OSError:
        return False


def connect(folder: bytes, name: str) -> "tuple[_socket.socket, int]":
    """A connection to a process of this user, and its pid. Raises `OSError`."""
    import _socket

    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(_SECONDS_BETWEEN_LOOKS)
        if len(address := folder + b"/" + name.encode()) <= _LONGEST_ADDRESS:
            connection.connect(address)
        else:
            here = posix.getcwdb()
            posix.chdir(folder)
            try:
                connection.connect(name)
            finally:
                posix.chdir(here)
        return connection, peer_of(connection)
    except OSError:
        connection.close()
        raise


def peer_of(connection: "_socket.socket") -> int:
    """The peer's pid. Raises `PermissionError` unless it has this user and the same mounts."""
    if sys.platform == "darwin":
        # At the level SOL_LOCAL: LOCAL_PEERCRED, which gives a `struct xucred`, and LOCAL_PEERPID.
        uid = memoryview(connection.getsockopt(0, 1, 76)).cast("I")[1]
        pid = connection.getsockopt(0, 2)
        is_beside = pid > 0
    else:
        import _socket

        peer = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
        pid, uid, _ = memoryview(peer).cast("I")
        is_beside = posix.readlink(f"/proc/{pid}/ns/mnt") == posix.readlink("/proc/self/ns/mnt")
    if uid != posix.geteuid() or not is_beside:
        raise PermissionError
    return pid


def proof_for(resident: int) -> str:
    """The resident's secret, which Landlock hides from any process that it confines further."""
    return posix.readlink(f"/proc/{resident}/fd/0") if sys.platform == "linux" else ""


def _try_resident(words: list[str], delivery: str) -> None:
    """Prints the resident's answer and exits. If there is none, the payload is left on stdin."""
    try:
        folder, sockets = posix.getcwdb(), sockets_folder()
        name = posix.readlink(sockets + b"/" + link_name().encode())
        if GUARDED in words:
            _end_with_guard_by_timer()
        try:
            connection, pid = connect(sockets, link_name())
        except (FileNotFoundError, ConnectionRefusedError):
            wake(sockets, name)
            connection, pid = connect(sockets, link_name())
        pulse, proof = sockets + b"/" + name + PULSE.encode(), proof_for(pid)
    except OSError:
        return
    payload = read_input()
    # The direct hook runs these prompts, and must not lose its time to a busy resident.
    if b'"prompt"' in payload and (b"korg undo" in payload or b"korg redo" in payload):
        connection.close()
        _unread(payload)
        return
    posix.umask(umask := posix.umask(0))
    caller = (sys.executable, __file__), sys.getfilesystemencoding()
    request = (*caller, posix.environ, folder, umask, words, delivery, payload, proof)
    try:
        answer, warnings = marshal.loads(_exchange(connection, pid, pulse, marshal.dumps(request)))
    except (OSError, EOFError, ValueError, TypeError):
        connection.close()
        _unread(payload)
        return
    try:
        write_answer(answer, is_guarded=GUARDED in words)
        sys.stderr.buffer.write(warnings)
        sys.stderr.flush()
    finally:
        posix._exit(0)


def _exchange(connection: "_socket.socket", pid: int, pulse: bytes, request: bytes) -> bytes:
    """Sends `request` and returns the reply. A resident that is stuck or too slow is killed."""
    unsent, reply, used = memoryview(request), b"", None
    for _ in range(_LOOKS):
        try:
            while unsent:
                unsent = unsent[connection.send(unsent) :]
            connection.shutdown(1)
            while data := connection.recv(1 << 16):
                reply += data
            # The first byte only asked whether this hook still waits.
            return reply[1:]
        except TimeoutError:
            before, used = used, posix.stat(pulse).st_mtime_ns
            if used == before:
                break
    # It may hold the project's lock, and must not come back to this request later.
    posix.kill(pid, _signal.SIGKILL)
    raise TimeoutError


def _unread(payload: bytes) -> None:
    """Puts the payload back on stdin, by a pipe: it is not redacted, and the disk may be full."""
    output, feed = posix.pipe()
    if posix.fork() == 0:
        try:
            posix.close(output)
            with open(feed, "wb") as pipe:
                pipe.write(payload)
        finally:
            posix._exit(0)
    posix.dup2(output, 0)
