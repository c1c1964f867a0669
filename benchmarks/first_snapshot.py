"""The first snapshot of a folder: beside git's first look at it, and at ten times the size.

For the two sizes, the files are either all in the page cache or all dropped from it. Otherwise the
larger folder alone would be read from the disk.
"""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.folders import make_folder, write_files
from benchmarks.harness import Row, duration, in_turns, inputs, run, scratch

FILES, FEW_FILES = 50_000, 20_000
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
    yield _beside_git(max(int(FILES * scale), 20))
    few = max(int(FEW_FILES * scale), 20)
    yield _at_ten_times(few, "in memory", lambda fd: os.read(fd, 1 << 16))
    yield _at_ten_times(
        few, "read from the disk", lambda fd: os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    )


def _at_ten_times(few: int, where: str, place: Callable[[int], object]) -> Row:
    def median(files: int, runs: int) -> float:
        root = inputs(f"folder-{files}", partial(make_folder, files=files))

        def start_afresh() -> None:
            shutil.rmtree(own, ignore_errors=True)
            run("sync", "-f", root)
            for folder, _, names in os.walk(root):
                for name in names:
                    place(fd := os.open(f"{folder}/{name}", os.O_RDONLY))
                    os.close(fd)

        snapshot = partial(run, sys.executable, "-c", _SNAPSHOT, root, own)
        return in_turns(snapshot, runs=runs, before=start_afresh)[0]

    with scratch() as work:
        own = Path(work, "own")
        small, large = median(few, 3), median(10 * few, 1)
    return Row(
        f"First snapshot, {10 * few:,} files {where}",
        f"{duration(large)} ({large / small:.1f}x)",
        f"{few:,} files: {duration(small)}",
        "at most 12x",
        large <= 12 * small,
    )


def _beside_git(files: int) -> Row:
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
    return Row(
        f"First snapshot, {files:,} files",
        f"{duration(ours)} ({ours / theirs:.2f}x)",
        f"`git init` + `git add -A`: {duration(theirs)}",
        "at most 1x",
        ours <= theirs,
    )
