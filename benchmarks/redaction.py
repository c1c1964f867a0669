"""The time that redaction takes on awkward text, at one size and at four times that size.

    python benchmarks/redaction.py [KILOBYTES]

Exits 1 if some text takes over twice as long per byte at the larger size.
"""

import argparse
import base64
import random
import sys
import time
from pathlib import Path

from korg.ledger.redaction import redact_text

MAX_GROWTH = 2

# A start, a piece to repeat, and an end that spoils the match.
TEXTS = {
    "source code": ("", Path(argparse.__file__).read_text(), ""),
    "base64": ("", base64.b64encode(random.Random(0).randbytes(30_000)).decode(), ""),
    "one letter": ("", "a", ""),
    "variables": ("", "TOKEN=", "("),
    "assignments": ("", "secret=1", "("),
    "harmless names": ("", "key ", ""),
    "varied names": ("", "".join(f"{n}_key: " for n in range(5000)), ""),
    "open quotes": ("", "password: '\"a ", ""),
    "backslashes": ('API_KEY="', "\\", ""),
    "token starts": ("", "eyJ", ""),
    "hyphens": ("", "sk-", ""),
    "URLs": ("", "://a:", ""),
    "key headers": ("", "-----BEGIN PRIVATE" + " KEY----- ?", ""),
    "commands": ("", "curl -u ", ""),
    "secrets": ("", "DB_PASSWORD=hunter22\n", ""),
}


def seconds_per_megabyte(parts: tuple[str, str, str], kilobytes: int) -> float:
    start, piece, end = parts
    text = start + piece * (kilobytes * 1000 // len(piece) + 1) + end
    begun = time.process_time()
    redact_text(text)
    return (time.process_time() - begun) * 1e6 / len(text)


def main(kilobytes: int) -> int:
    redact_text("password: compiles the patterns")
    linear = True
    for name, parts in TEXTS.items():
        small, large = (seconds_per_megabyte(parts, size) for size in (kilobytes, 4 * kilobytes))
        print(f"{name:16} {small:6.3f} s/MB, then {large:6.3f} s/MB", flush=True)
        linear &= large <= MAX_GROWTH * small
    return int(not linear)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1000))
