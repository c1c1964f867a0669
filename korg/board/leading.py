"""The campaigns that a board leads, each in a thread of this process."""

import threading
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING

from korg.errors import KorgError, Refusal
from korg.history.events import Actor
from korg.history.project import open_project
from korg.history.record import new_session, recording
from korg.runtime.run import Launch, lead, order_for, start_run

if TYPE_CHECKING:
    from korg.runtime.leader import Leader


class Campaigns:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._threads: list[threading.Thread] = []
        self._leaders: dict[str, Leader] = {}
        self._closed = False
        self._lock = threading.Lock()

    def start(self, launch: Launch, task: str, attended: bool) -> str:
        """Returns once the campaign holds its lease. What keeps it from that is raised here."""
        begun: Future[str] = Future()
        thread = threading.Thread(target=self._run, args=(launch, task, attended, begun))
        with self._lock:
            if self._closed:
                raise Refusal("The dashboard is closing, so no campaign can start.")
            self._threads = [*(each for each in self._threads if each.is_alive()), thread]
            thread.start()
        return begun.result()

    def running(self) -> list[str]:
        with self._lock:
            return list(self._leaders)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for leader in self._leaders.values():
                leader.stopping.set()
        for thread in self._threads:
            thread.join()

    def _run(self, launch: Launch, task: str, attended: bool, begun: Future[str]) -> None:
        session = new_session("campaign")

        try:
            settings = launch.settings(self._root)
            order = order_for(self._root, launch, settings, task)
            with (
                open_project(self._root) as project,
                recording(project, settings.snapshot, session, Actor.DASHBOARD) as recorder,
            ):
                leader = start_run(recorder, settings, order, launch.limits, attended)
                with self._lock:
                    self._leaders[session] = leader
                    if self._closed:
                        leader.stopping.set()
                lead(leader, launch, lambda: begun.set_result(session))
        except BaseException as error:
            if not begun.done():
                begun.set_exception(error)
            # An expected failure is the run's last event by now, or shows as a damaged ledger.
            elif not isinstance(error, KorgError):
                raise
        finally:
            with self._lock:
                self._leaders.pop(session, None)
