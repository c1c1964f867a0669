"""`korg rewind` and `korg undo` in a large project with a long history, as whole processes.

Claude Code's hooks record each prompt that is taken back, so a resident is there, as it usually is.
`KORG_RESIDENT=0` makes the command do without it. On a terminal it shows its preview and asks, and
the answer has been typed ahead. jj works in a copy of the files. It is the program that
$KORG_BENCH_JJ names, or else the one on PATH.
"""

import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from benchmarks.folders import git, make_folder, write_files
from benchmarks.harness import JJ, KORG, Row, duration, run, scratch
from benchmarks.ledgers import long_ledger
from korg.capture.resident.sockets import resident_pid
from korg.history.project.projects import find_project
from korg.history.project.stores import open_project
from korg.home import korg_home

FILES, EVENTS, CHANGED, ROUNDS = 50_000, 100_000, 10, 5
MANY_FILES, MANY_CHANGED, MAX_MB = 200_000, 20_000, 250
# A fork's memory would not count as its caller's.
_UNFORKED = "import sys; from korg.cli.calling import call_korg, run; sys.exit(run(call_korg))"
_ALONE = "env", "KORG_RESIDENT=0", KORG
USUAL, ASKING, WITHOUT = "with a resident", "on a terminal, where it asks first", "with no resident"
# A child starts with its parent's peak memory, so the command is the child of a small process.
_PEAK = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Edits:
    """Changes the same files again and again, and fails unless they were put back in between."""

    def __init__(self, paths: list[Path], count: int) -> None:
        self._original = {path: path.read_bytes() for path in random.Random(0).sample(paths, count)}

    def make(self) -> None:
        self.require_restored()
        for path, data in self._original.items():
            path.write_bytes(data + f"# {uuid4()}\n".encode())

    def require_restored(self) -> None:
        if any(path.read_bytes() != data for path, data in self._original.items()):
            raise RuntimeError("The files were not put back.")


class Agent:
    """Sends Claude Code's hooks, in a folder that is set up for it."""

    def __init__(self, root: Path) -> None:
        self.root, self._session = root, str(uuid4())
        # The seconds of each hook that stored a step's edits.
        self.snapshots: list[float] = []
        run(KORG, "setup", "claude", cwd=root)
        settings = json.loads(Path("~/.claude/settings.json").expanduser().read_bytes())
        self._command = settings["hooks"]["PostToolUse"][0]["hooks"][0]["command"]

    def __enter__(self) -> "Agent":
        self._hook("SessionStart")
        deadline = time.monotonic() + 30
        while not self.pid():
            assert time.monotonic() < deadline, "no resident started"
            time.sleep(0.05)
        return self

    def __exit__(self, *_: object) -> None:
        if pid := self.pid():
            os.kill(pid, signal.SIGKILL)

    def pid(self) -> int | None:
        with find_project(self.root) as project:
            return resident_pid(project)

    def turn(self, edits: Edits) -> str:
        """A prompt with one step. Returns that step's seq, once the resident is at rest."""
        use = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": str(uuid4())}
        self._hook("UserPromptSubmit", prompt="Rename it.", prompt_id=str(uuid4()))
        self._hook("PreToolUse", **use)
        self._wait_for_rest()
        edits.make()
        self.snapshots.append(seconds(partial(self._hook, "PostToolUse", **use, tool_response={})))
        self._hook("Stop")
        self._wait_for_rest()
        with find_project(self.root) as project:
            step = project.ledger.last(tool="Bash")
        assert step
        return str(step.seq)

    def _wait_for_rest(self) -> None:
        used, file = None, Path(f"/proc/{self.pid()}/schedstat")
        while used != (used := file.read_text()):
            time.sleep(0.06)

    def _hook(self, event: str, **fields: object) -> None:
        fields |= {"hook_event_name": event, "session_id": self._session, "cwd": str(self.root)}
        run("sh", "-c", self._command, cwd=self.root, stdin=json.dumps(fields).encode())


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def on_terminal(*command: str, cwd: Path) -> None:
    """Runs a command that must ask, and agrees."""
    ours, theirs = os.openpty()
    with open(ours, "r+b", buffering=0) as terminal:
        terminal.write(b"y\n")
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        process = subprocess.Popen(command, cwd=cwd, env=os.environ | {"TERM": "xterm"}, **streams)
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while more := terminal.read(1 << 16):
                shown += more
        if process.wait() or b"[y/N]" not in shown:
            raise RuntimeError(f"{command} exited {process.returncode}: {shown.decode()}")


WAYS: dict[str, Callable[..., object]] = {
    USUAL: partial(run, KORG),
    ASKING: partial(on_terminal, KORG),
    WITHOUT: partial(run, *_ALONE),
}


def rows(scale: float) -> Iterator[Row]:
    yield from _speed(max(int(FILES * scale), 20), int(EVENTS * scale))
    yield from _memory(max(int(MANY_FILES * scale), 20), max(int(MANY_CHANGED * scale), CHANGED))


def _speed(files: int, events: int) -> Iterator[Row]:
    with scratch() as work:
        root, index = work / "project", str(work / "index")
        edits = Edits(make_folder(root, files), CHANGED)
        shutil.copy2(root / ".git/index", index)
        tree = git(root, "write-tree", GIT_INDEX_FILE=index)
        with open_project(root, korg_home()) as project:
            long_ledger(project, events)

        def korg(command: str, way: str) -> float:
            seq = agent.turn(edits)
            words = ("rewind", "--before", seq) if command == "rewind" else ("undo",)
            return seconds(partial(WAYS[way], *words, cwd=root))

        def with_git() -> float:
            edits.make()
            commands = ["add", "-A"], ["write-tree"], ["read-tree", "-u", "--reset", tree]
            return sum(seconds(partial(git, root, *c, GIT_INDEX_FILE=index)) for c in commands)

        works = {(c, way): partial(korg, c, way) for way in WAYS for c in ("rewind", "undo")}
        works |= {("git", "restore"): with_git} | _jj(work / "copy", files)
        run("sync", "-f", work)
        with Agent(root) as agent:
            # They take turns, so that each meets the same load. The first round warms the caches.
            rounds = [[each() for each in works.values()] for _ in range(ROUNDS + 1)][1:]
        edits.require_restored()
    took = dict(zip(works, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    base = took["git", "restore"]

    def of_jj(work: str, ours: float) -> str:
        theirs = took.get(("jj", work))
        return f"{duration(theirs)} ({ours / theirs:.2f}x)" if theirs else "jj is not installed"

    for way in WAYS:
        rewind, undo = took["rewind", way], took["undo", way]
        is_usual, slower = way == USUAL, max(rewind, undo)
        yield Row(
            f"Rewind and undo of {CHANGED} files, {files:,} files, {events:,} events, "
            f"whole process, {way}"
            if is_usual
            else f"The same {way}",
            f"{duration(rewind)} ({rewind / base:.2f}x) and {duration(undo)} ({undo / base:.2f}x)",
            f"`git add -A` + `git write-tree` + `git read-tree -u --reset`: {duration(base)}; "
            f"`jj op restore`: {of_jj('restore', slower)}",
            "" if way == WITHOUT else "at most 0.5x git",
            None if way == WITHOUT else slower <= base / 2,
        )
    ours = statistics.median(agent.snapshots)
    yield Row(
        f"The hook that stores those {CHANGED} files",
        duration(ours),
        f"`jj util snapshot`: {of_jj('snapshot', ours)}",
        "",
        None,
    )


def _jj(root: Path, files: int) -> dict[tuple[str, str], Callable[[], float]]:
    """Its snapshot of the edits, and its restore, which like korg's looks at every file first."""
    if not (program := shutil.which(os.environ.get(JJ) or "jj")):
        return {}
    edits, jj = Edits(write_files(root, files), CHANGED), partial(run, program, cwd=root)
    jj("git", "init", "--no-colocate")
    jj("util", "snapshot")
    first = jj("op", "log", "--no-graph", "--limit=1", "--template=id").decode()

    def snapshot() -> float:
        edits.make()
        return seconds(partial(jj, "util", "snapshot"))

    def restore() -> float:
        took = seconds(partial(jj, "op", "restore", first))
        edits.require_restored()
        return took

    return {("jj", "snapshot"): snapshot, ("jj", "restore"): restore}


def _memory(files: int, many: int) -> Iterator[Row]:
    with scratch() as work:
        paths = make_folder(root := work / "project", files)
        with Agent(root) as agent:
            for changed in (CHANGED, many):
                edits, peaks = Edits(paths, changed), []
                for korg in ((sys.executable, "-P", "-c", _UNFORKED), _ALONE):
                    rewind = *korg, "rewind", "--before", agent.turn(edits)
                    resident = Path(f"/proc/{agent.pid()}")
                    (resident / "clear_refs").write_text("5")
                    output = run(sys.executable, "-SI", "-c", _PEAK, *rewind, cwd=root)
                    edits.require_restored()
                    status = (resident / "status").read_text()
                    peaks += [output.split()[-1], status.split("VmHWM:")[1].split()[0]]
                lent, lender, alone = (int(kibibytes) * 1024 / 1e6 for kibibytes in peaks[:3])
                yield Row(
                    f"Peak memory of a rewind of {changed:,} of {files:,} files",
                    f"{lent:.0f} MB and the resident's {lender:.0f} MB; without one {alone:.0f} MB",
                    "",
                    f"each under {MAX_MB} MB",
                    max(lent, lender, alone) < MAX_MB,
                )
