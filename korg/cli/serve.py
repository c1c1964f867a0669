"""`korg serve`, and `korg campaign --web`."""

import secrets
import sys
import threading
import webbrowser

from korg.cli.context import settings_for
from korg.cli.options import GLOBAL, flag, option
from korg.cli.output import can_ask, err, notice
from korg.cli.running import launch_from_flags, with_consent
from korg.history.project import project_root
from korg.runtime.run import Launch
from korg.text import one_line

DEFAULT_PORT = 8080


def command(
    port: int = option(
        "N", "On 127.0.0.1. 0 picks a free one.", default=DEFAULT_PORT, min=0, max=65535
    ),
    open_ingest: bool = flag(
        "--open-ingest", "Let programs on this machine append without the token."
    ),
    no_browser: bool = flag("--no-browser", "Only print the URL."),
) -> None:
    """Watch and steer this project in a browser, and serve its HTTP API.

    The URL that it prints carries a token. Whoever has it can read the history, rewind the folder
    and start a campaign.
    """
    watch(launch_from_flags(), None, port, open_ingest=open_ingest, browser=not no_browser)


def watch(
    launch: Launch, task: str | None, port: int, *, open_ingest: bool = False, browser: bool = True
) -> None:
    """Serve until Ctrl-C, which stops this process's campaigns so that they can be resumed."""
    from korg.board.board import Board
    from korg.loopback import HOST, listen, run
    from korg.serve.app import make_app

    root, token = project_root(GLOBAL.repo), secrets.token_urlsafe(32)
    settings = settings_for(root, launch.check, asking=not launch.unchecked)
    # Flags are for runs, so a mistake in them is an error before the user has typed a task.
    if task is not None or launch != Launch():
        launch = with_consent(root, launch, settings, "any task" if task is None else task)
    # The port comes first: a campaign that nobody can watch must not begin.
    with listen(port) as listener, Board(root, launch) as board:
        app = make_app(board, token, open_ingest)
        if task is not None:
            for line in board.no_model_notice():
                notice(line)
            board.start(task)
        url = f"http://{HOST}:{listener.getsockname()[1]}/#token={token}"
        print(url, flush=True)
        err.print(f"Serving {one_line(str(root))}. Ctrl-C stops.")
        if open_ingest:
            notice("Any program on this machine can append events without the token.")
        if browser and can_ask() and sys.stdout.isatty():
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        try:
            run(app, listener)
        finally:
            for session in board.running():
                notice(f"Stopping {session}. `korg resume {session}` goes on with it.")
