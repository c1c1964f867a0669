"""The programs' entry points, and the one place where an error becomes an exit code."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import typer

from korg.cli.output import err, show_error, stop_writing
from korg.cli.tree import load_command, load_root
from korg.errors import KorgError

INTERRUPTED = 130


def main() -> NoReturn:
    sys.exit(run(load_root, "korg"))


def verify_main() -> NoReturn:
    sys.exit(run(lambda: load_command("verify"), "korg-verify"))


def seal_main() -> NoReturn:
    sys.exit(run(lambda: load_command("seal"), "korg-seal"))


def run(load: Callable[[], Any], program: str) -> int:
    # Modules are no garbage, and searching them for some, also at exit, took a fifth of `status`.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Scripts match the marks in a verdict, whatever their locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # A closed terminal or a polite kill gets the same clean stop as Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        code = load().main(prog_name=program, standalone_mode=False)
        sys.stdout.flush()
        return int(code or 0)
    except BrokenPipeError:
        stop_writing()
    except KorgError as error:
        show_error(error.message, error.hint)
        return error.exit_code
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        show_error(
            error.format_message(), f"See `{context.command_path if context else program} --help`."
        )
        return KorgError.exit_code
    except (KeyboardInterrupt, typer.Abort):
        err.print("Interrupted.")
        return INTERRUPTED
    except OSError as error:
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
