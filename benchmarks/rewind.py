"""`korg rewind` of a few files in a large project with a long history, as a whole process."""

import random
from collections.abc import Iterator
from itertools import count

from benchmarks.folders import git, make_folder
from benchmarks.harness import KORG, Row, duration, in_turns, run, scratch
from benchmarks.ledgers import AGENT, long_ledger
from korg.history.events import Actor
from korg.history.project.stores import open_project
from korg.history.record.calls import Call, EventContext
from korg.history.record.recorder import recording
from korg.home import korg_home
from korg.settings import SnapshotSettings

FILES, EVENTS, CHANGED = 50_000, 100_000, 10


def rows(scale: float) -> Iterator[Row]:
    files, events = max(int(FILES * scale), 20), int(EVENTS * scale)
    with scratch() as work:
        root, index = work / "project", str(work / "index")
        chosen = random.Random(0).sample(make_folder(root, files), CHANGED)
        original = {path: path.read_bytes() for path in chosen}
        git(root, "add", "-A", GIT_INDEX_FILE=index)
        tree = git(root, "write-tree", GIT_INDEX_FILE=index)
        with open_project(root, korg_home()) as project:
            long_ledger(project, events)
        run("sync", "-f", work)
        edits, steps = count(), [0]

        def require_restored() -> None:
            if any(path.read_bytes() != data for path, data in original.items()):
                raise RuntimeError("The files were not put back.")

        def take_a_step() -> None:
            """It is recorded, as an agent's would be, and both korg and git must take it back."""
            require_restored()
            with (
                open_project(root, korg_home()) as project,
                recording(project, SnapshotSettings(), "claude-last", Actor.CLI) as recorder,
            ):
                step = recorder.start(
                    Call(AGENT, "Bash", {"command": "./rename.sh"}, EventContext())
                )
                for path, data in original.items():
                    path.write_bytes(data + b"# edit %d\n" % next(edits))
                steps.append(recorder.finish(step, {"exit_code": 0}, True, 20).seq)

        def korg() -> None:
            run(KORG, "rewind", "--before", str(steps[-1]), "--yes", cwd=root)

        def baseline() -> None:
            for command in (["add", "-A"], ["write-tree"], ["read-tree", "-u", "--reset", tree]):
                git(root, *command, GIT_INDEX_FILE=index)

        ours, theirs = in_turns(korg, baseline, before=take_a_step)
        require_restored()
    yield Row(
        f"Rewind of {CHANGED} files, {files:,} files, {events:,} events, whole process",
        f"{duration(ours)} ({ours / theirs:.2f}x)",
        f"`git add -A` + `git write-tree` + `git read-tree -u --reset`: {duration(theirs)}",
        "at most 2x",
        ours <= 2 * theirs,
    )
