"""The snapshot store after many one-line edits and `korg gc`, beside its first snapshot.

    python benchmarks/store_size.py [EDITS [FILES]]

The defaults are 10,000 edits and 5,000 files. The files are cut from Python's own library, with
log-normal sizes (median 4 KB), and lie in folders up to four deep. Each edit replaces one line of a
random file and is recorded as a step, with real snapshots and events. Sizes are disk blocks.
gc runs as its own process. Exits 1 if the store ends above 3 times its first size plus 2 KB an
edit, or if a sample of the old versions does not read back.
"""

import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from korg.history.events import Actor
from korg.history.project.stores import open_project
from korg.history.record.calls import Call
from korg.history.record.recorder import Recorder, recording
from korg.history.storage.gc import blocks_of
from korg.settings import SnapshotSettings

EDIT = Call("agent:bench@1", "Edit", {})
# A child starts with its parent's peak memory, so gc is the child of a small process.
MEASURED = """
import os, sys
command = [sys.executable, "-m", "korg", "gc", "--repo", sys.argv[1]]
_, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(f"gc: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {peak:.0f} MB at its peak")
sys.exit(os.waitstatus_to_exitcode(status))
"""


def make_files(root: Path, number: int, rng: random.Random) -> list[Path]:
    library = Path(sysconfig.get_path("stdlib"))
    sources = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    text = b"".join(path.read_bytes() for path in sources)
    folders, files = [root], []
    while len(folders) < number // 12:
        parent = rng.choice(folders[: 1 + len(folders) // 3])
        if len(parent.relative_to(root).parts) < 4:
            folders.append(parent / f"package_{len(folders)}")
            folders[-1].mkdir()
    for n in range(number):
        size = min(int(rng.lognormvariate(8.3, 1)) + 100, 200_000)
        start = rng.randrange(len(text) - size)
        files.append(rng.choice(folders) / f"module_{n}.py")
        files[-1].write_bytes(text[start : start + size])
    return files


def edit(recorder: Recorder, file: Path, rng: random.Random) -> tuple[str, Path, bytes]:
    step, lines = recorder.start(EDIT), file.read_bytes().split(b"\n")
    lines[rng.randrange(len(lines))] = b"    total = compute(items, limit=%d)" % rng.getrandbits(32)
    file.write_bytes(data := b"\n".join(lines))
    return recorder.finish(step, {}, True, 0).body["after"]["tree"], file, data


def main(edits: int = 10_000, files: int = 5_000) -> int:
    rng = random.Random(7)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve() / "project"
        root.mkdir()
        os.environ["KORG_HOME"] = f"{scratch}/home"
        paths = make_files(root, files, rng)
        with open_project(root) as project:
            with recording(project, SnapshotSettings(), "bench", Actor.CLI) as recorder:
                recorder.prompt("Edit")
                first = blocks_of([project.store.path])
                versions = [edit(recorder, rng.choice(paths), rng) for _ in range(edits)]
            loose, began = blocks_of([project.store.path]), time.perf_counter()
            subprocess.run([sys.executable, "-c", MEASURED, root], check=True)
            print(f"gc: {time.perf_counter() - began:.1f} s by the clock")
            packed, limit = blocks_of([project.store.path]), 3 * first + 2000 * edits
            whole = all(
                project.store.read_file(tree, str(file.relative_to(root))) == data
                for tree, file, data in versions[:: max(edits // 500, 1)]
            )
    print(f"{edits:,} edits in {files:,} files; old versions read back: {whole}")
    sizes = {"first snapshot": first, "before gc": loose, "after gc": packed, "limit": limit}
    for name, size in sizes.items():
        print(f"{name:>15} {size / 1e6:8.1f} MB")
    return int(packed >= limit or not whole)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
