"""Where an index is kept.

One on disk is open only while its folder is locked, so erasing it leaves no copy behind a file
descriptor. Whoever holds that lock must not wait for the ledger's, which an eraser may hold.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from korg.durable import Lock, make_folder, sync_folder
from korg.history.project.projects import Project
from korg.history.recall.index import Index

T = TypeVar("T")
Opener = Callable[[], AbstractContextManager[Index]]

# Damage that SQLite does not notice shows as rows of the wrong shape.
_FAULTS = (sqlite3.Error, OSError, TypeError, ValueError)


def index_folder(project: Project) -> Path:
    return project.path / "cache" / "recall"


def erase_recall_index(project: Project) -> None:
    """Call it once the blobs are gone: the next search indexes whatever is there."""
    folder = index_folder(project)
    if folder.is_dir():
        with Lock(folder).held():
            for file in folder.iterdir():
                file.unlink()
            sync_folder(folder)


def with_index(project: Project, work: Callable[[Opener], T]) -> T:
    """A damaged index is made anew. Where none can be written, one in memory serves this once."""
    for _ in range(2):
        try:
            return work(partial(_opened, index_folder(project)))
        except _FAULTS:
            with suppress(OSError):
                erase_recall_index(project)
    with closing(Index(None)) as index:
        return work(lambda: nullcontext(index))


@contextmanager
def _opened(folder: Path) -> Iterator[Index]:
    make_folder(folder)
    with Lock(folder).held(), closing(Index(folder / "index-1.sqlite")) as index:
        yield index
