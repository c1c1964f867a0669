"""A run's progress on stderr: a line for each finished step, and below them who is at work."""

from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from korg.cli.output import err
from korg.cli.render.tree import entry_row
from korg.history.events import (
    ApprovalRequested,
    DriftScored,
    LeaseAcquired,
    LeaseReleased,
    RunStarted,
    WorkerFinished,
    WorkerStarted,
)
from korg.history.read import STARTS, Entry
from korg.history.sessions import SessionState
from korg.ledger.events import SESSION_COMPLETE
from korg.text import one_line


class LiveProgress:
    def __init__(self) -> None:
        self._live = Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False)
        self._spinner = Spinner("dots", style="cyan")

    def show(self, state: SessionState, entries: list[Entry]) -> None:
        for entry in filter(_is_news, entries):
            err.print(entry_row(Text(f"{entry.seq:>4} ", "cyan"), entry))
        if err.is_terminal:
            self._live.start()
            self._live.update(self._at_work(state), refresh=True)

    def stop(self) -> None:
        self._live.stop()

    def _at_work(self, state: SessionState) -> Table:
        table = Table.grid(padding=(0, 1))
        for worker in state.run.workers.values() if state.run else ():
            if state.state_of(worker) == "working" and worker.job:
                step = state.open_step_of(worker)
                who = "" if worker.name == worker.persona else f"{worker.name}: "
                table.add_row(
                    "  ",
                    self._spinner,
                    Text(worker.persona.title(), "bold"),
                    Text(one_line(f"{who}{step.tool if step else worker.job.type}", 40)),
                    Text(", ".join(worker.counts.in_words()), "dim"),
                )
        return table


def _is_news(entry: Entry) -> bool:
    match entry.body:
        case WorkerFinished(stop=stop):
            return bool(stop.detail or stop.reason != "finished")
        case DriftScored(flagged=flagged):
            return bool(flagged)
        case RunStarted() | WorkerStarted() | ApprovalRequested():
            return False
        case LeaseAcquired() | LeaseReleased():
            return False
    return entry.event.type not in STARTS and entry.tool != SESSION_COMPLETE
