"""`korg tui`, and the dashboard of `korg campaign --tui`."""

import asyncio
import signal
import sys
from typing import TYPE_CHECKING

from korg.cli.context import settings_for
from korg.cli.options import GLOBAL
from korg.cli.output import Exit, err, notice, out
from korg.cli.render.words import korg_command
from korg.cli.running import launch_from_flags, with_consent
from korg.errors import KorgError
from korg.history.project import project_root
from korg.runtime.run import Launch
from korg.text import one_line

if TYPE_CHECKING:
    from korg.board.shapes.swarm import Swarm
    from korg.tui.app import KorgApp

_INTERRUPTED = 130
_EXIT_CODES = {"succeeded": 0, "interrupted": _INTERRUPTED}


def command() -> None:
    """Watch the ledger live in a dashboard, and browse its history.

    It shows whatever writes to this project's ledger. From it you can start a campaign, answer
    its questions, abort it, rewind and redo. Press ? for the keys.
    """
    _show(launch_from_flags(), None, asks=False)


def watch(launch: Launch, task: str | None) -> None:
    """Start `task`, or ask for one. The exit code is that of the run."""
    if swarm := _show(launch, task, asks=task is None):
        raise Exit(_EXIT_CODES.get(swarm.status, 1))


def _show(launch: Launch, task: str | None, asks: bool) -> "Swarm | None":
    """Returns the last run that was led from here, once it has stopped."""
    if not all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        raise KorgError(
            "The dashboard needs a terminal.",
            "Without one, use `korg log`, `korg serve` or `korg --goal TASK`.",
        )
    from korg.board import Board
    from korg.tui.app import KorgApp

    root = project_root(GLOBAL.repo)
    # Before the screen is taken, so that a mistake in the flags is an ordinary error.
    if task is not None or asks:
        settings = settings_for(root, launch.check, asking=not launch.unchecked)
        launch = with_consent(root, launch, settings, "any task" if task is None else task)
    with Board(root, launch) as board:
        for line in board.no_model_notice() if task is not None else ():
            notice(line)
        started = None if task is None else board.start(task)
        app = KorgApp(board, asks=asks)
        signalled = asyncio.run(_run(app))
        if board.running():
            err.print("Stopping the run…", style="dim")
    swarm = None
    if session := app.actions.started or started:
        with Board(root) as board:
            swarm = board.swarm(session)
        if swarm.status == "interrupted":
            resume = korg_command(f"resume {swarm.session}")
            out.print(f"The run is interrupted. Go on with: {resume}")
        else:
            out.print(one_line(f"{swarm.session} {swarm.status}: {swarm.summary}"))
    if signalled or app.return_code:
        raise Exit(_INTERRUPTED if signalled else KorgError.exit_code)
    return swarm


async def _run(app: "KorgApp") -> bool:
    """Whether a signal ended it. The app leaves by its own way out, which restores the terminal."""
    signalled = asyncio.Event()

    def leave() -> None:
        signalled.set()
        app.exit()

    numbers = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    loop = asyncio.get_running_loop()
    for number in numbers:
        loop.add_signal_handler(number, leave)
    try:
        await app.run_async()
    finally:
        # From here on the run records its end, which a second signal must not cut short.
        for number in numbers:
            loop.remove_signal_handler(number)
            signal.signal(number, lambda *_: None)
    return signalled.is_set()
