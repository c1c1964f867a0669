"""The direct hook: `korg hook CLIENT [--global]` without the command tree, which loads slowly."""

import os
import sys
from contextlib import suppress


def run(client: str, everywhere: bool, delivery: str | None = None) -> None:
    """Never raises: a client reads exit code 2 as a denial, and shows any other as an error."""
    with suppress(Exception):
        from korg.capture.resident import read_input

        payload = read_input()
        if os.environ.get("KORG_NO_CAPTURE"):
            return
        from korg.capture.hooks.locating import is_elsewhere

        if everywhere or not is_elsewhere(client, payload):
            from korg.capture.hooks.handling import handle

            if answer := handle(client, payload, everywhere=everywhere, delivery=delivery):
                print(answer, flush=True)


if __name__ == "__main__":
    options = dict(word.partition("=")[::2] for word in sys.argv[2:])
    run("".join(sys.argv[1:2]), "--global" in options, options.get("--delivery"))
