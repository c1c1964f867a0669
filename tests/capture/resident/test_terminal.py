"""In a real shell on a real terminal, a restore behaves alike in a fork and in its own process."""

import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
import termios
import time

import psutil
import pytest

from tests.support.residents import residents, until

# The installed script, which also notes its pid, and whether it did the work itself.
SCRIPT = """
import os, sys
from pathlib import Path
from korg.cli.main import main
Path(sys.argv[0]).with_name("pid").write_text(str(os.getpid()))
try:
    main()
finally:
    way = "alone" if "korg.cli.calling" in sys.modules else "fork"
    Path(sys.argv[0]).with_name("way").write_text(way)
"""
LOGIN = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
QUESTION, PROMPT = "[y/N]: ", "ready> "

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")


class Shell:
    """An interactive bash with job control."""

    def __init__(self, folder, notes):
        self.way, self._notes, self._unread = "fork", notes, b""
        self._residents = set(residents())
        (notes / "run.py").write_text(SCRIPT)
        self._terminal, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (24, 47))
        self._bash = subprocess.Popen(
            [sys.executable, "-c", LOGIN, "bash", "--norc", "--noediting", "-ib"],
            stdin=theirs,
            cwd=folder,
            env=os.environ | {"PS1": PROMPT, "TERM": "xterm", "LC_ALL": "C.UTF-8"},
        )
        os.close(theirs)
        self.read(PROMPT)

    def type(self, keys, then=None):
        os.write(self._terminal, keys.encode())
        return then and self.read(then)

    def read(self, end):
        """What is shown, up to the next `end`."""
        while end.encode() not in self._unread:
            assert select.select([self._terminal], [], [], 60)[0], self._unread
            self._unread += os.read(self._terminal, 4096)
        shown, _, self._unread = self._unread.partition(end.encode())
        return shown.decode()

    def korg(self, line, then=QUESTION):
        (self._notes / "way").unlink(missing_ok=True)
        script = shlex.join([sys.executable, "-P", str(self._notes / "run.py")])
        self.type(f"KORG_RESIDENT={int(self.way == 'fork')} {script} {line}\n", "\n")
        return then and self.read(then)

    def answer(self, keys):
        """Waits first, as Python's `input` drops a Ctrl-C that comes while it prints its prompt."""
        workers = [*map(psutil.Process, {self.pid(), *self._forks()})]
        for _ in range(3):
            until(lambda: all(each.status() == psutil.STATUS_SLEEPING for each in workers))
            time.sleep(0.01)
        return self.type(keys, PROMPT)

    def await_forks(self):
        until(lambda: not self._forks())

    def _forks(self):
        return set(residents()) - self._residents

    def pid(self):
        return int((self._notes / "pid").read_text())

    def code(self):
        """The exit code of the command that has just ended."""
        assert self.way_taken() == self.way
        return int(re.findall(r"code (\d+)", self.type("echo code $?\n", PROMPT))[0])

    def way_taken(self):
        note = self._notes / "way"
        until(lambda: note.exists() and note.read_text())
        return note.read_text()

    def close(self):
        if self._bash.poll() is None:
            os.close(self._terminal)
            self._bash.wait(60)


@pytest.fixture
def terminal(agent, tmp_path):
    agent.prompt()
    agent.step({"größe": "1", "a long name " * 6: "2"})
    (notes := tmp_path / "notes").mkdir()
    shell = Shell(agent.folder, notes)
    yield shell
    shell.close()


@pytest.fixture(params=["fork", "alone"])
def shell(terminal, request):
    terminal.way = request.param
    return terminal


def many_files(agent):
    files = [agent.folder / f"many/{each:03}" for each in range(400)]
    for text in ("old", "new"):
        agent.prompt()
        agent.step({f"many/{file.name}": text for file in files})
    return files


def agree_and_then(shell, files, act):
    """Acts while the restore is writing its files."""
    shell.korg("undo")
    shell.type("y\n")
    deadline = time.monotonic() + 60
    while files[0].read_text() == "new":
        assert time.monotonic() < deadline
    act()


def texts(files):
    return [file.read_text() for file in files]


def test_the_screen_and_the_code_are_the_same_for_every_answer(terminal, agent):
    def dialogue(way):
        terminal.way, seen = way, []
        terminal.await_forks()
        for keys in ("n\n", "\n", "\x03", "\x04", "jä\nno\n"):
            seen += [terminal.korg("undo"), terminal.answer(keys), terminal.code()]
            terminal.await_forks()
        # How the echo of a line typed ahead falls among the output is up to the system.
        assert "invalid input" in seen.pop(-2)
        seen += [terminal.korg("rewind", "step? ["), terminal.read(": ")]
        return [*seen, terminal.answer("\x03"), terminal.code()]

    seen = dialogue("fork")
    assert seen == dialogue("alone")
    assert "\x1b[" in seen[0]
    assert [each for each in seen if isinstance(each, int)] == [1, 1, 130, 130, 1, 130]
    assert (agent.folder / "größe").exists()


def test_yes_restores_and_what_was_typed_ahead_is_left_to_the_shell(shell, agent):
    shell.korg("undo")
    assert "Restored 2 paths" in shell.type("y\necho $((6 * 7))th\n", PROMPT)
    assert "42th" in shell.read(PROMPT)
    assert (shell.way_taken(), (agent.folder / "größe").exists()) == (shell.way, False)
    shell.korg("redo --yes\necho $((6 * 8))th", "48th")
    assert (shell.way_taken(), (agent.folder / "größe").exists()) == (shell.way, True)


def test_a_question_waits_through_ctrl_z_and_in_the_background(shell, agent):
    shell.korg("undo")
    for keys in ("\x1a", "bg\n"):
        shell.type(keys, "Stopped")
        assert "not found" in shell.type("y\necho $((6 * 7))th\n", "42th")
        shell.read(PROMPT)
    assert (agent.folder / "größe").exists()
    shell.type("fg\n", "run.py undo")
    assert "Restored 2 paths" in shell.type("y\n", PROMPT)
    assert (shell.code(), (agent.folder / "größe").exists()) == (0, False)


def test_ctrl_z_pauses_a_restore_and_fg_finishes_it(shell, agent):
    files = many_files(agent)
    agree_and_then(shell, files, lambda: shell.type("\x1a", "Stopped"))
    time.sleep(0.3)
    paused = texts(files)
    time.sleep(0.5)
    assert (texts(files), set(paused)) == (paused, {"old", "new"})
    shell.type("fg\n", "Restored 400 paths")
    shell.read(PROMPT)
    assert (shell.code(), set(texts(files))) == (0, {"old"})


@pytest.mark.parametrize("how", ["ctrl-c", "closed", "paused and closed"])
def test_a_restore_that_is_cut_short_is_rolled_back(shell, agent, how):
    def cut_short():
        if how == "ctrl-c":
            shell.type("\x03", PROMPT)
            assert shell.code() == 130
            return
        if how != "closed":
            shell.type("\x1a", "Stopped")
        shell.close()

    agree_and_then(shell, files := many_files(agent), cut_short)
    assert shell.way_taken() == shell.way
    assert set(texts(files)) == {"new"}
    shell.await_forks()


def test_a_terminal_that_closes_at_the_question_changes_nothing(shell, agent):
    shell.korg("undo")
    shell.close()
    assert (shell.way_taken(), (agent.folder / "größe").exists()) == (shell.way, True)
    shell.await_forks()


def test_a_paused_restore_that_is_killed_keeps_no_lock(shell, agent):
    files = many_files(agent)
    agree_and_then(shell, files, lambda: shell.type("\x1a", "Stopped"))
    shell.read(PROMPT)
    os.kill(shell.pid(), signal.SIGKILL)
    shell.read("Killed")
    shell.await_forks()
    assert set(texts(files)) == {"old", "new"}
    shell.korg("rewind --abort --yes", PROMPT)
    assert (shell.code(), set(texts(files))) == (0, {"new"})


def test_a_caller_killed_at_the_question_leaves_the_keyboard_to_the_shell(shell, agent):
    shell.korg("undo")
    os.kill(shell.pid(), signal.SIGKILL)
    shell.read(PROMPT)
    assert "not found" in shell.type("y\n", PROMPT)
    shell.await_forks()
    assert (agent.folder / "größe").exists()
