"""Measures korg beside its baselines, and exits 1 if a target is missed.

A run of every benchmark at full size also rewrites the table in docs/performance.md.
"""

import argparse
import sys
from pathlib import Path

from benchmarks import table
from benchmarks.running import measure_all

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
# Modules with `rows(scale: float) -> Iterable[Row]`, in the table's order.
NAMES = (
    "hook",
    "residents",
    "first_snapshot",
    "rewind",
    "large_file",
    "verify",
    "append",
    "import_transcript",
    "status",
    "blame",
    "lsp",
    "recall",
    "campaign",
    "cluster",
    "wasm",
    "dashboards",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of each input")
    asked = parser.parse_args()
    if unknown := [name for name in asked.names if name not in NAMES]:
        parser.error(f"no benchmark is named {unknown[0]}; there are {', '.join(NAMES)}")
    print(table.machine(), table.HEADER, sep="\n\n", flush=True)
    rows = measure_all(asked.names or NAMES, asked.scale)
    if not asked.names and asked.scale == 1:
        table.rewrite(PAGE, rows)
    return int(any(row.met is False for row in rows))


if __name__ == "__main__":
    sys.exit(main())
