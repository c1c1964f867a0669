"""A second process that signs events and stores their blobs while a large batch is still filled.

A thread would wait for the interpreter lock after each signature and system call. The process
writes no line, so whenever either side dies, the worst left behind is a blob without an event.
"""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe

from korg.ledger.blobs import Blobs
from korg.ledger.keys import SigningKey

_THREADS = 4


class Assistant:
    """The process starts with the first work, and ends at `close` or with this one."""

    def __init__(self) -> None:
        self._running: tuple[Connection, subprocess.Popen[bytes]] | None = None

    def hand_over(
        self, key: SigningKey, preimages: list[bytes], blobs: Blobs, contents: dict[str, bytes]
    ) -> None:
        with self._connection() as connection:
            connection.send((key, preimages, blobs, contents))

    def collect(self) -> list[str]:
        """The signatures since the last call, once the blobs are durable. Else it raises."""
        with self._connection() as connection:
            connection.send(None)
            answer: list[str] | Exception = connection.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        """Returns once the process writes no more. Work that was not collected is dropped."""
        if self._running:
            (connection, process), self._running = self._running, None
            connection.close()
            process.wait()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        if not self._running:
            ours, theirs = Pipe()
            with theirs:
                # -P keeps the project's own modules out. In its own group it gets no Ctrl-C.
                command = [sys.executable, "-P", "-m", __name__]
                process = subprocess.Popen(command, stdin=theirs.fileno(), process_group=0)
            self._running = ours, process
        try:
            yield self._running[0]
        except (EOFError, ConnectionError):
            raise ChildProcessError(
                "The process that signs events ended early; run this again"
            ) from None


def _serve(connection: Connection, pool: ThreadPoolExecutor) -> None:
    """Does the work of one batch."""
    signing: list[Future[list[str]]] = []
    storing: list[Future[None]] = []
    while work := connection.recv():
        key, preimages, blobs, contents = work
        storing.append(pool.submit(blobs.put_all, contents))
        signing.append(pool.submit(list, map(key.sign, preimages)))
    errors = [error for each in storing if (error := each.exception())]
    connection.send(errors[0] if errors else [sig for each in signing for sig in each.result()])


if __name__ == "__main__":
    with ThreadPoolExecutor(_THREADS) as pool, suppress(EOFError, OSError):
        parent = Connection(sys.stdin.fileno())
        while True:
            _serve(parent, pool)
