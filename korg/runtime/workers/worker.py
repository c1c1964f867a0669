"""The worker's side: `python -m korg.runtime.workers.worker FD`."""

import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from select import select
from typing import Any

from korg.errors import KorgError
from korg.runtime.agent.session import Outcome, OutOfBudget
from korg.runtime.agent.tools import Toolbox
from korg.runtime.commands.runner import Runner
from korg.runtime.providers.base import Message, Model, Reply, ToolSpec
from korg.runtime.providers.errors import ProviderError
from korg.runtime.workers.duties import perform
from korg.runtime.workers.jobs import Measure
from korg.runtime.workers.protocol import (
    HEARTBEAT_SECONDS,
    Answered,
    Asking,
    Assignment,
    Broken,
    Done,
    Failure,
    Go,
    Halt,
    Heartbeat,
    Report,
    Retrying,
    Used,
    Using,
)

# How long a worker may take to put back a half-tried edit once its leader has gone.
_CLEAN_UP_SECONDS = 3


class _Link:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        with self._sending:
            self._connection.send(message)

    def report(self, report: Report) -> Any:
        self.send(report)
        return self._connection.recv()

    def leave_for(self, call: Asking | Using) -> Go:
        word: Go | Halt = self.report(call)
        if isinstance(word, Halt):
            raise OutOfBudget(word.reason)
        return word

    def watch_leader(self) -> None:
        """The leader holds our stdin open for as long as it lives and wants us."""
        with suppress(OSError):
            while not select([sys.stdin], [], [], HEARTBEAT_SECONDS)[0]:
                self.send(Heartbeat())
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        time.sleep(_CLEAN_UP_SECONDS)
        os._exit(1)


class _ReportingSession:
    def __init__(self, link: _Link, toolbox: Toolbox, model: Model | None) -> None:
        self._link, self._toolbox, self._model = link, toolbox, model

    def takes_tools(self) -> bool:
        assert self._model
        try:
            return self._model.takes_tools()
        except ProviderError as error:
            self._link.report(Answered(_failure(error)))
            raise

    def ask(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply:
        assert self._model
        go = self._link.leave_for(Asking(list(messages), list(tools)))
        try:
            reply = self._model.reply(messages, tools, deadline=time.monotonic() + go.seconds_left)
        except ProviderError as error:
            self._link.report(Answered(_failure(error)))
            raise
        self._link.report(Answered(reply))
        return reply

    def use(self, tool: str, args: dict[str, Any]) -> Outcome:
        go = self._link.leave_for(Using(tool, args))
        outcome = self._toolbox.run(tool, args, go.seconds_left)
        self._link.report(Used(outcome))
        return outcome


def _failure(error: ProviderError) -> Failure:
    return Failure(error.kind, error.message, error.hint)


def _model(assignment: Assignment, link: _Link) -> Model | None:
    if isinstance(assignment.job, Measure):
        return None
    from korg.runtime.providers.registry import open_model

    def on_retry(error: ProviderError, attempt: int, delay: float) -> None:
        link.report(Retrying(_failure(error), attempt, delay))

    return open_model(assignment.settings, assignment.persona, on_retry)


def _work(assignment: Assignment, link: _Link) -> Done | Broken:
    timeout = assignment.settings.check.timeout_seconds
    try:
        model = _model(assignment, link)
        with Runner(assignment.project, assignment.folder, confine=assignment.confine) as runner:
            toolbox = Toolbox(
                assignment.folder, runner, assignment.files, assignment.check, timeout
            )
            session = _ReportingSession(link, toolbox, model)
            return Done(perform(assignment, session, model is not None))
    except KorgError as error:
        return Broken(error.message, error.hint)


def main() -> None:
    # A leader that was started in the background ignores SIGINT, and so would we.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    link = _Link(connection)
    threading.Thread(target=link.watch_leader, daemon=True).start()
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        link.send(_work(connection.recv(), link))


if __name__ == "__main__":
    main()
