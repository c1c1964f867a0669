"""Print docs/commands.md from the real `--help` output. `make docs` runs this."""

import os
import subprocess
import sys

from korg.cli.tree import COMMANDS, load_command

HEADER = """# Commands

Generated from `--help` by `make docs`.

| Exit code | Meaning |
|---|---|
| 0 | Done, or valid |
| 1 | The answer is no: invalid, check failed, nothing changed, conflict, denied |
| 2 | Usage, configuration or unreadable input |
| 130 | Interrupted |

`--json` prints one JSON document on stdout (`log`: one event a line), and progress goes to stderr.
The global options of `korg` work before or after any command.
"""


def help_of(words):
    done = subprocess.run(
        [sys.executable, "-m", "korg", *words, "--help"],
        env={"PATH": os.defpath, "TYPER_USE_RICH": "0", "COLUMNS": "100", "LANG": "C.UTF-8"},
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout.strip()


def sections():
    yield []
    for name in COMMANDS:
        yield [name]
        for child in getattr(load_command(name), "commands", {}):
            yield [name, child]


print(HEADER)
print("\n\n".join(f"## {' '.join(['korg', *w])}\n\n```\n{help_of(w)}\n```" for w in sections()))
