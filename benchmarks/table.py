"""The table of results in docs/performance.md, and the machine that they came from."""

import os
import platform
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness import Row, run

BEGIN, END = "<!-- make bench: begin -->", "<!-- make bench: end -->"
HEADER = "| Work | Result | Baseline in the same run | Target | Met |\n|---|---|---|---|---|"
VERDICTS = {True: "yes", False: "**no, a miss**", None: ""}


def line(row: Row) -> str:
    cells = (row.work, row.result, row.baseline, row.target, VERDICTS[row.met])
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def machine() -> str:
    """Linux only, as the benchmarks are."""
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    disk = run("df", "--output=fstype", tempfile.gettempdir()).decode().split()[-1]
    kernel = ".".join(platform.release().split(".")[:2])
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores "
        f"({model[1] if model else platform.machine()}) with {memory:.0f} GB of memory, "
        f"Linux {kernel}, {disk}, Python {platform.python_version()} "
        f"and git {run('git', '--version').decode().split()[2]}."
    )


def rewrite(page: Path, rows: Iterable[Row]) -> None:
    above, _, rest = page.read_text().partition(BEGIN)
    _, found, below = rest.partition(END)
    if not found:
        raise ValueError(f"{page} lacks {BEGIN} and {END} around its table")
    table = "\n".join([HEADER, *map(line, rows)])
    page.write_text(f"{above}{BEGIN}\n\n{machine()}\n\n{table}\n\n{END}{below}")
