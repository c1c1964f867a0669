"""A restore takes its snapshots from the resident, and misses nothing by that."""

import mmap
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from korg.history.events import FilesChanged
from korg.history.project.projects import project_at
from korg.history.restore import session_of, undo_latest
from korg.history.restore.flow import apply
from tests.support.hooking import entries, story
from tests.support.residents import until

# The real command, in its own process, which says each time that it scans the whole folder.
TELLING = """
import sys
from korg.cli.calling import call_korg, run
from korg.workspace.scan.walk import Scan
begin = Scan.__init__
Scan.__init__ = lambda *args: print("scan", file=sys.stderr) or begin(*args)
sys.exit(run(call_korg))
"""


def scans(folder, *words):
    command = [sys.executable, "-P", "-c", TELLING, *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "✓" in done.stdout, done.stderr
    return done.stderr.split().count("scan")


@pytest.fixture
def agent(agent):
    agent.step({"d/a": "0", "d/b": "0", "e/shared": "0"})
    agent.prompt()
    agent.step({"d/a": "1"})
    return agent


def texts(agent):
    return "".join((agent.folder / path).read_text() for path in ("d/a", "d/b", "e/shared"))


def before_prompt(agent):
    with project_at(agent.folder) as project:
        return "rewind", "--before", str(project.ledger.last(tool="user_prompt").seq)


def test_undo_and_redo_scan_nothing_and_leave_no_change_to_record(agent):
    pid = agent.pid()
    assert (scans(agent.folder, "undo"), texts(agent)) == (0, "000")
    assert (scans(agent.folder / "d", "redo"), texts(agent)) == (0, "100")
    agent.step({})
    assert entries(agent.folder)[-2].event.type != FilesChanged.TYPE
    assert (agent.direct, agent.pid()) == (0, pid)


def write_unseen(agent, path, text):
    os.link(agent.folder / path, link := agent.folder.parent / "link")
    link.write_text(text)
    link.unlink()


def end_turn(agent):
    """Sends the stop hook, and waits until its check is through."""
    agent.send("Stop")
    resident = psutil.Process(agent.pid())
    for _ in range(3):
        time.sleep(0.05)
        until(lambda: resident.status() == psutil.STATUS_SLEEPING)


@pytest.mark.parametrize("where", [".", "d"])
def test_mid_turn_a_write_that_no_watcher_sees_is_rewound_and_comes_back(agent, where):
    write_unseen(agent, "e/shared", "2")
    assert (scans(agent.folder / where, *before_prompt(agent)), texts(agent)) == (0, "000")
    assert (scans(agent.folder, "redo"), texts(agent)) == (0, "102")


def test_an_unseen_write_to_a_file_that_is_replaced_costs_a_scan_and_comes_back(agent):
    end_turn(agent)
    write_unseen(agent, "d/a", "2")
    assert (scans(agent.folder, *before_prompt(agent)), texts(agent)) == (1, "000")
    scans(agent.folder, "redo")
    assert texts(agent) == "200"


def test_an_unseen_write_to_another_file_stays_and_the_next_check_records_it(agent):
    end_turn(agent)
    write_unseen(agent, "e/shared", "2")
    assert (scans(agent.folder, *before_prompt(agent)), texts(agent)) == (0, "002")
    agent.prompt()
    until(lambda: story(agent.folder)[-1] == "nobody e/shared")


def test_a_write_that_leaves_the_times_alone_comes_back(agent):
    with open(agent.folder / "d/b", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:] = b"1"
        # Until the file has settled, each snapshot reads it whatever its times.
        time.sleep(0.1)
        agent.step({"d/a": "1"})
        memory[:] = b"2"
        scans(agent.folder, *before_prompt(agent))
    assert texts(agent) == "000"
    scans(agent.folder, "redo")
    assert texts(agent) == "120"


# It writes, and then keeps only its mapping or only its descriptor until its input ends.
MAPPING = """
import mmap, os, sys
memory = mmap.mmap(os.open("e/shared", os.O_RDWR), 0)
memory[:] = b"2"
os.closerange(3, 64) if sys.argv[1] == "mapping" else memory.close()
print(flush=True)
sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
@pytest.mark.parametrize("kept", ["mapping", "descriptor"])
def test_a_write_through_mmap_between_turns_is_rewound_without_a_scan(agent, kept):
    end_turn(agent)
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", MAPPING, kept], cwd=agent.folder, **pipes
    ) as writer:
        writer.stdout.readline()
        assert (scans(agent.folder, *before_prompt(agent)), texts(agent)) == (0, "000")
        assert (scans(agent.folder, "redo"), texts(agent)) == (0, "102")


@pytest.mark.parametrize(("resident", "most"), [("1", 0), ("0", 1)])
def test_an_edit_during_the_question_is_noticed_without_a_second_scan(agent, resident, most):
    keyboard, terminal = os.openpty()
    with subprocess.Popen(
        [sys.executable, "-P", "-c", TELLING, *before_prompt(agent)],
        cwd=agent.folder,
        env=os.environ | {"KORG_RESIDENT": resident},
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
    ) as process:
        os.close(terminal)
        shown = b""
        while b"stored first" not in shown:
            shown += os.read(keyboard, 4096)
        (agent.folder / "e/shared").write_text("2")
        os.write(keyboard, b"y\n")
        while b"changed after the preview" not in shown:
            shown += os.read(keyboard, 4096)
    os.close(keyboard)
    assert (process.returncode, shown.split().count(b"scan"), texts(agent)) == (1, most, "102")


def test_a_stuck_resident_costs_one_scan(agent):
    pid = agent.pid()
    # It takes these locks after each caller. Stopped with one, it would hold up every command.
    with project_at(agent.folder) as project, project.lock.held(), project.ledger.lock.held():
        os.kill(pid, signal.SIGSTOP)
        until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    try:
        assert (scans(agent.folder, "undo"), texts(agent)) == (1, "000")
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_resident_that_waits_for_the_lock_holds_up_no_restore(agent, installed, monkeypatch):
    monkeypatch.setattr(
        "korg.capture.resident.client.__file__", str(installed / "capture/resident/client.py")
    )

    def undo(project, operation):
        with session_of(project, "undo") as recorder:
            apply(recorder, operation, "korg:cli")

    with project_at(agent.folder) as project, project.lock.held():
        hook = agent.launch("PreToolUse", **agent.shell())
        agent.wait_until_blocked()
        undo_latest(project, undo)
    agent.finish(hook)
    assert (texts(agent), agent.direct) == ("000", 0)
