"""A run's progress on stderr: a line for each finished step, and below them who is at work."""

from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from korg.cli.output import err
from korg.cli.render.tree import entry_row
from korg.history import runs
from korg.history.read.entries import STARTS, Entry
from korg.history.sessions.campaigns import RunView
from korg.ledger.events import SESSION_COMPLETE
from korg.text import count, one_line

_UNSHOWN = (
    *STARTS,
    runs.RUN_STARTED,
    runs.WORKER_STARTED,
    runs.LEASE_ACQUIRED,
    runs.LEASE_RELEASED,
    runs.APPROVAL_REQUESTED,
)


class LiveProgress:
    def __init__(self) -> None:
        self._live = Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False)
        self._spinner = Spinner("dots", style="cyan")

    def show(self, view: RunView, entries: list[Entry]) -> None:
        for entry in filter(_is_news, entries):
            err.print(entry_row(Text(f"{entry.seq:>4} ", "cyan"), entry))
        if err.is_terminal:
            self._live.start()
            self._live.update(self._at_work(view), refresh=True)

    def stop(self) -> None:
        self._live.stop()

    def _at_work(self, view: RunView) -> Table:
        table = Table.grid(padding=(0, 1))
        for worker in view.workers.values():
            if worker.state == "working":
                tokens = f", {count(worker.tokens, 'token')}" if worker.tokens else ""
                who = "" if worker.name == worker.persona else f"{worker.name}: "
                table.add_row(
                    "  ",
                    self._spinner,
                    Text(worker.persona.title(), "bold"),
                    Text(one_line(f"{who}{worker.doing or worker.job}", 40)),
                    Text(count(worker.steps, "step") + tokens, "dim"),
                )
        return table


def _is_news(entry: Entry) -> bool:
    event = entry.event
    if event.type == runs.WORKER_FINISHED:
        stop = entry.read(event.body["stop"])
        return bool(stop["detail"] or stop["reason"] != "finished")
    if event.type == runs.DRIFT_SCORED:
        return bool(event.body["flagged"])
    return event.type not in _UNSHOWN and event.tool != SESSION_COMPLETE
