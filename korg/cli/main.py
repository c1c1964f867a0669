"""The programs' entry points. They import nothing until it is clear that no fork does the work."""

import sys

# These change nothing but caches, so it does no harm if one outlives its caller for a moment.
READERS = ("status", "log", "prompts", "sessions")
RESTORERS = ("rewind", "undo", "redo")


def main() -> None:
    name = sys.argv[1] if sys.argv[1:] else ""
    if name in READERS + RESTORERS:
        from korg.capture.resident import run_in_fork

        if (code := run_in_fork(may_abandon=name in READERS)) is not None:
            sys.exit(code)
    from korg.cli.calling import call_korg, run

    sys.exit(run(call_korg))


def verify_main() -> None:
    _run_only("verify")


def seal_main() -> None:
    _run_only("seal")


def _run_only(name: str) -> None:
    from korg.cli.calling import call_only, run

    sys.exit(run(lambda: call_only(name)))
