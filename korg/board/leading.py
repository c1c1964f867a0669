"""The campaigns that a board leads, each in a thread of this process."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from korg.errors import KorgError, Refusal
from korg.history.events import Actor
from korg.history.project import open_project
from korg.history.record import new_session, recording
from korg.history.sessions import SessionState
from korg.runtime.leader import Spending
from korg.runtime.run import Launch, lead, limits_for, order_for, resume_run, start_run
from korg.settings import Settings

if TYPE_CHECKING:
    from korg.runtime.leader import Leader, Order

# Makes a campaign's leader, and leaves on the stack what must stay open until the campaign ends.
_Prepare = Callable[[ExitStack], "Leader"]


class Campaigns:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._threads: list[threading.Thread] = []
        self._leaders: dict[str, Leader] = {}
        self._closed = False
        self._lock = threading.Lock()

    def start(self, launch: Launch, task: str, attended: bool) -> str:
        def prepare(stack: ExitStack) -> "Leader":
            settings, session = launch.settings(self._root), new_session("campaign")
            order = order_for(self._root, launch, settings, task)
            project = stack.enter_context(open_project(self._root))
            recorder = stack.enter_context(
                recording(project, settings.snapshot, session, Actor.DASHBOARD)
            )
            return start_run(recorder, settings, order, launch.limits, attended)

        return self._begin(launch, prepare)

    def resume(self, launch: Launch, session: str) -> str:
        """Goes on with the run's own model and check. A budget that ran out is given again."""
        own_check = replace(launch, check=None)

        def settle(state: SessionState, order: "Order") -> tuple["Order", Settings, Spending]:
            flags = own_check if launch.provider == order.provider else Launch()
            settings = flags.resuming(order).settings(self._root)
            ran_out = state.report and state.report.stop == "out_of_budget"
            return order, settings, limits_for(settings, launch.limits) if ran_out else Spending()

        def prepare(stack: ExitStack) -> "Leader":
            project = stack.enter_context(open_project(self._root))
            return resume_run(stack, project, session, Actor.DASHBOARD, own_check, settle)

        return self._begin(launch, prepare)

    def _begin(self, launch: Launch, prepare: _Prepare) -> str:
        """Returns once the campaign holds its lease. What keeps it from that is raised here."""
        begun: Future[str] = Future()
        thread = threading.Thread(target=self._run, args=(launch, prepare, begun))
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

    def _run(self, launch: Launch, prepare: _Prepare, begun: Future[str]) -> None:
        leader = None
        try:
            with ExitStack() as stack:
                leader = prepare(stack)
                session = leader.session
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
                self._leaders = {k: each for k, each in self._leaders.items() if each is not leader}
