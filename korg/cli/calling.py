"""Calls a command. It is the one place where an error becomes an exit code."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable

from korg.cli.commands import plain_call
from korg.cli.output import INTERRUPTED, Exit, discard, err, show_error, stop_writing
from korg.errors import KorgError


def call_korg() -> int:
    if not (call := plain_call(sys.argv[1:])):
        from korg.cli.tree import call_with_typer, load_root

        return call_with_typer(load_root(), "korg")
    try:
        call()
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def call_only(name: str) -> int:
    from korg.cli.tree import call_with_typer, load_command

    return call_with_typer(load_command(name), f"korg-{name}")


def run(call: Callable[[], int]) -> int:
    # Modules are no garbage, and searching them for some, also at exit, took a fifth of `status`.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Scripts match the marks in a verdict, whatever their locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # A closed terminal or a polite kill gets the same clean stop as Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        try:
            code = call()
        except Exit as end:
            code = end.code
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        stop_writing()
    except KorgError as error:
        show_error(error.message, error.hint)
        return error.exit_code
    except KeyboardInterrupt:
        err.print("Interrupted.")
        return INTERRUPTED
    except OSError as error:
        try:
            sys.stdout.flush()
        except OSError:
            discard(sys.stdout)
        where = f": {error.filename}" if error.filename else ""
        show_error(
            f"{error.strerror or error}{where}.",
            "Check the path, its permissions and the free space.",
        )
        return KorgError.exit_code
    except Exception as error:
        if os.environ.get("KORG_DEBUG"):
            raise
        show_error(
            f"korg has a bug: {error!r}.",
            "Run it again with KORG_DEBUG=1, and report what that prints.",
        )
        return KorgError.exit_code
