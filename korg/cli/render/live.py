"""A run's progress on stderr, read from the ledger as it grows."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from rich.status import Status
from rich.text import Text

from korg.cli.output import err
from korg.cli.render.tree import entry_row
from korg.errors import KorgError
from korg.history.entries import STARTS, entry_of
from korg.history.projects import Project
from korg.history.runs import WORKER_FINISHED, WORKER_STARTED
from korg.ledger.events import SESSION_COMPLETE, Event
from korg.text import one_line

_POLL_SECONDS = 0.1
_UNSHOWN = (*STARTS, WORKER_STARTED, WORKER_FINISHED)


@contextmanager
def showing_progress(project: Project, session: str) -> Iterator[None]:
    over = threading.Event()
    with err.status("starting") if err.is_terminal else nullcontext() as status:
        follower = threading.Thread(target=_follow, args=(project, session, status, over))
        follower.start()
        try:
            yield
        finally:
            over.set()
            follower.join()


def _follow(project: Project, session: str, status: Status | None, over: threading.Event) -> None:
    seq, last_round = 0, False
    # The run meets the same fault, and reports it.
    with suppress(KorgError, OSError):
        while not last_round:
            last_round = over.wait(_POLL_SECONDS)
            for event in project.ledger.find(after=seq, session=session):
                seq = event.seq
                if status:
                    status.update(_doing(event))
                if event.type not in _UNSHOWN and event.tool != SESSION_COMPLETE:
                    err.print(entry_row(Text(f"{seq:>4} ", "cyan"), entry_of(project, event)))


def _doing(event: Event) -> Text:
    tool = event.body.get("tool")
    return Text(one_line(f"{event.tag('persona') or 'korg'}: {tool or 'working'}", 60), "dim")
