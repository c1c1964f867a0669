"""A second process that signs events and stores their blobs while a large batch is still filled.

A thread would wait for the interpreter lock after each signature and system call. The process
writes no line, so whenever either side dies, the worst left behind is a blob without an event.
"""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from multiprocessing.connection import Connection
from pathlib import Path

from korg.durable import sync_paths
from korg.ledger.blobs import Blobs
from korg.ledger.child import Child, serve
from korg.ledger.keys import SigningKey

_THREADS = 8


class Assistant(Child):
    def __init__(self) -> None:
        super().__init__(__name__)

    def hand_over(
        self, key: SigningKey, preimages: list[bytes], blobs: Blobs, contents: dict[str, bytes]
    ) -> None:
        self._send((key, preimages, blobs, contents))

    def end_batch(self) -> None:
        self._send(None)

    def collect(self) -> list[str]:
        """The signatures of the ended batch, once its blobs are durable. Else it raises."""
        signatures: list[str] = self._receive()
        return signatures


def _do_batch(connection: Connection, pool: ThreadPoolExecutor) -> None:
    signing: list[Future[list[str]]] = []
    placing: list[Future[set[Path]]] = []
    while work := connection.recv():
        key, preimages, blobs, contents = work
        placing.append(pool.submit(blobs.place_all, contents))
        signing.append(pool.submit(list, map(key.sign, preimages)))
    # Nothing may still be written once the parent hears of a failure.
    wait(placing)
    try:
        # Each folder is synced once for the whole batch.
        sync_paths({folder for each in placing for folder in each.result()}, pool.map)
    except OSError as error:
        connection.send(error)
    else:
        connection.send([signature for each in signing for signature in each.result()])


if __name__ == "__main__":
    with ThreadPoolExecutor(_THREADS) as pool:
        serve(lambda parent: _do_batch(parent, pool))
