"""Does one job in a subprocess, and reports each call to the leader.

`python -m korg.runtime.worker.worker [MODULE...]` is the process that forks each worker. It imports
every persona, so that no worker has to.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from multiprocessing.connection import Connection
from select import select
from typing import Any, cast

from korg.errors import KorgError
from korg.history.events import CLIENT, ClientArgs
from korg.policy import Rules
from korg.runtime.commands import Runner
from korg.runtime.loop import Toolbox, preload_prompts
from korg.runtime.personas import build, explore, inspect, integrate, measure, plan
from korg.runtime.protocol import (
    HEARTBEAT_SECONDS,
    REMARK,
    Asking,
    Assignment,
    Broken,
    Build,
    ClientMessage,
    Explore,
    Failure,
    Go,
    Halt,
    Heartbeat,
    Inspect,
    Integrate,
    LeaderMessage,
    Measure,
    Outcome,
    OutOfBudget,
    Plan,
    Remarked,
    Retrying,
    Session,
    Stop,
    Using,
    WorkerMessage,
)
from korg.runtime.providers import (
    FIRST_TRY,
    FailureKind,
    Message,
    Model,
    PromptTooLong,
    ProviderError,
    Reply,
    Sampling,
    ToolSpec,
    ToolsUnsupported,
)
from korg.runtime.worker.process import fork_workers

# How long a worker may take to put back a half-tried edit once its leader has gone.
_CLEAN_UP_SECONDS = 3


def perform(assignment: Assignment, session: Session) -> Stop:
    match job := assignment.job:
        case Explore():
            return explore(job, assignment, session)
        case Plan():
            return plan(job, assignment, session)
        case Inspect():
            return inspect(job, assignment, session)
        case Build():
            return build(job, assignment, session)
        case Integrate():
            return integrate(job, assignment, session)
        case Measure():
            return measure(job, assignment, session)


class _Link:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        with self._sending:
            self._connection.send(message)

    def report(self, report: WorkerMessage) -> LeaderMessage:
        self.send(report)
        word: LeaderMessage = self._connection.recv()
        if isinstance(word, Halt):
            raise OutOfBudget(word.reason)
        if isinstance(word, Failure):
            raise Remarked(word.message) if word.kind == REMARK else _error(word)
        return word

    def watch_leader(self) -> None:
        """Send heartbeats until the leader closes our standard input, and then stop the worker."""
        with suppress(OSError):
            while not select([sys.stdin], [], [], HEARTBEAT_SECONDS)[0]:
                self.send(Heartbeat())
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        time.sleep(_CLEAN_UP_SECONDS)
        os._exit(1)


class _ReportingSession:
    """The `Session` of a worker, which tells the leader of each call before and after it."""

    def __init__(self, link: _Link, assignment: Assignment, runner: Runner, rules: Rules) -> None:
        self._link, self._assignment, self._runner = link, assignment, runner
        self._toolbox = Toolbox(
            assignment.folder,
            runner,
            assignment.files,
            assignment.check,
            assignment.settings.check.timeout_seconds,
            rules,
            foreign_check=assignment.foreign_check,
            detects_check=True,
            secrets=assignment.secrets,
            in_place=assignment.folder.resolve() == assignment.project.resolve(),
        )

    @cached_property
    def _model(self) -> Model:
        from korg.runtime.providers import open_model

        def on_retry(error: ProviderError, attempt: int, delay: float) -> None:
            self._link.report(Retrying(_failure(error), attempt, delay))

        model = open_model(self._assignment.settings, self._assignment.persona, on_retry)
        assert model
        return model

    def takes_tools(self) -> bool:
        if self._assignment.takes_tools is not None:
            return self._assignment.takes_tools
        with self._reporting_failure():
            return self._model.takes_tools()

    def ask(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], sampling: Sampling = FIRST_TRY
    ) -> Reply:
        word = self._link.report(Asking(list(messages), list(tools)))
        if isinstance(word, Reply):
            return word
        deadline = time.monotonic() + self._go(word).seconds_left
        with self._reporting_failure():
            reply = self._model.reply(messages, tools, sampling, deadline=deadline)
        self._link.report(reply)
        return reply

    def use(self, tool: str, args: dict[str, Any], *, by_korg: bool = False) -> Outcome:
        word = self._link.report(Using(tool, args, by_korg))
        if isinstance(word, Outcome):
            return word
        go = self._go(word)
        if tool == CLIENT and self._assignment.client:
            from korg.runtime.headless import ClientRun

            client = ClientRun(self._assignment, self._runner, self._pass_on)
            outcome = client.run(ClientArgs.like(args).prompt, go.seconds_left)
        else:
            outcome = self._toolbox.run(tool, go.args or args, go.seconds_left, by_korg=by_korg)
        word = self._link.report(outcome)
        return word if isinstance(word, Outcome) else outcome

    def _pass_on(self, message: ClientMessage) -> bool:
        try:
            self._link.report(message)
        except OutOfBudget:
            return False
        return True

    def _go(self, word: LeaderMessage) -> Go:
        assert isinstance(word, Go)
        if word.files is not None:
            self._toolbox.know(word.files)
        return word

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except ProviderError as error:
            self._link.report(_failure(error))
            raise


def _failure(error: ProviderError) -> Failure:
    return Failure(error.kind, error.message, error.hint, error.usage)


def _error(failure: Failure) -> ProviderError:
    if steering := {"too_long": PromptTooLong, "no_tools": ToolsUnsupported}.get(failure.kind):
        return steering(failure.message, failure.hint)
    return ProviderError(failure.message, failure.hint, kind=cast(FailureKind, failure.kind))


def _work(assignment: Assignment, link: _Link) -> Stop | Broken:
    rules = Rules(assignment.settings.policy, assignment.project)
    # Prompts and the repair search start from this list.
    readable = [path for path in assignment.files if not rules.against_reading(path)]
    assignment = replace(assignment, files=readable)
    try:
        with Runner(
            assignment.project,
            assignment.folder,
            sandbox=assignment.sandbox,
            owner=assignment.scratch_owner,
            cache=assignment.cache,
            packages=assignment.packages,
        ) as runner:
            return perform(assignment, _ReportingSession(link, assignment, runner, rules))
    except OutOfBudget as error:
        return Stop("out_of_budget", str(error))
    except KorgError as error:
        return Broken(error.message, error.hint)
    except (EOFError, OSError, MemoryError):
        raise  # The leader has gone, or the machine is at fault, and another try may do better.
    except Exception as error:
        return Broken.by_bug(error)


def main(descriptor: int) -> None:
    # A leader that was started in the background ignores SIGINT, and so would we.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    connection = Connection(descriptor)
    os.set_inheritable(connection.fileno(), False)
    link = _Link(connection)
    threading.Thread(target=link.watch_leader, daemon=True).start()
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        link.send(_work(connection.recv(), link))


if __name__ == "__main__":
    preload_prompts()
    fork_workers(main, sys.argv[1:])
