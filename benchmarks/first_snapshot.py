"""The first snapshot of a folder, beside git's first look at it."""

import shutil
import sys
from collections.abc import Iterator

from benchmarks.folders import write_files
from benchmarks.harness import Row, duration, in_turns, run, scratch

FILES = 50_000
# A whole process, as git's are. Unlike git, it also syncs what it wrote.
_SNAPSHOT = """
import sys
from pathlib import Path
from korg.settings import SnapshotSettings
from korg.workspace.scan.folder import Folder
from korg.workspace.objects.store import Store

root, own = map(Path, sys.argv[1:])
print(Folder(root, Store.create(own / "store"), SnapshotSettings(), own / "cache").snapshot().tree)
"""


def rows(scale: float) -> Iterator[Row]:
    files = max(int(FILES * scale), 20)
    with scratch() as work:
        root, own = work / "project", work / "own"
        write_files(root, files)
        git = "git", f"--git-dir={own}", f"--work-tree={root}"
        trees = set()

        def korg() -> None:
            trees.add(run(sys.executable, "-c", _SNAPSHOT, root, own))

        def baseline() -> None:
            run(*git, "init", "-q")
            run(*git, "add", "-A", cwd=root)

        def start_afresh() -> None:
            shutil.rmtree(own, ignore_errors=True)
            # Or korg's syncs would wait for what git left unwritten.
            run("sync", "-f", work)

        ours, theirs = in_turns(korg, baseline, runs=3, before=start_afresh)
        if trees != {run(*git, "write-tree")}:
            raise RuntimeError("korg and git stored different trees.")
    yield Row(
        f"First snapshot, {files:,} files",
        f"{duration(ours)} ({ours / theirs:.2f}x)",
        f"`git init` + `git add -A`: {duration(theirs)}",
        "at most 1x",
        ours <= theirs,
    )
