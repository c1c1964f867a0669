"""A snapshot that outlasts a hook goes on without it, and nothing is claimed for that time."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from korg.history.project import is_enrolled, project_at
from korg.history.record import background_snapshot
from korg.workspace.scan import counting, walk
from tests.support.folders import write
from tests.support.hooking import Agent, entries
from tests.support.residents import until

# The background process waits at its start for as long as the gate is there.
GATE = """
import os, sys, time
while "korg.history.record" in sys.orig_argv and os.path.exists({!r}):
    time.sleep(0.01)
"""


def backgrounds(folder):
    wanted = ["korg.history.record", str(folder)]
    found = psutil.process_iter(["cmdline"])
    return [each for each in found if (each.info["cmdline"] or [])[-2:] == wanted]


def finished(folder):
    until(lambda: not backgrounds(folder))


@pytest.fixture
def gate(hooked, folder, tmp_path, monkeypatch):
    gate = tmp_path / "site/gate"
    write(gate.parent, {"gate": "", "sitecustomize.py": GATE.format(str(gate))})
    monkeypatch.setenv("PYTHONPATH", str(gate.parent), prepend=os.pathsep)
    write(folder, {"a": "1", "b": "1"})
    yield gate
    for process in backgrounds(folder):
        process.kill()


@pytest.mark.parametrize("resident", [False, True])
def test_steps_meanwhile_are_recorded_and_claim_nothing(
    hooked, gate, folder, korg, monkeypatch, resident
):
    monkeypatch.setenv("KORG_HOOK_SNAPSHOT_SECONDS", "1e-9")
    monkeypatch.setenv("KORG_RESIDENT", str(int(resident)))
    agent = hooked(folder).warm() if resident else hooked(folder)
    assert "in the background" in agent.prompt()["systemMessage"]
    monkeypatch.delenv("KORG_HOOK_SNAPSHOT_SECONDS")
    first = agent.shell()
    assert "cannot be undone" in agent.pre(first)["systemMessage"]
    write(folder, {"a": "2"})
    agent.post(first)
    assert "The policy asks" in json.dumps(agent.pre(agent.shell("rm -rf ~")))
    assert "in the background" in agent.prompt("More.")["systemMessage"]
    assert "in the background" in korg("status").stdout
    assert len(backgrounds(folder)) == 1

    running = agent.begin({"b": "2"})
    gate.unlink()
    finished(folder)
    write(folder, {"c": "2"})
    agent.post(running)
    assert agent.prompt("Again.") is None
    agent.step({"d": "3"})
    assert (agent.direct == 0) == resident
    unknown, *_, straddling, known = [e for e in entries(folder) if e.tool == "Bash"]
    for step in (unknown, straddling):
        assert not step.changed_files
        for command in (["undo"], ["rewind", "--before"]):
            refused = korg(*command, str(step.event.seq), "--yes", code=1)
            assert "A large snapshot was not finished" in refused.stderr
    assert [change.path for change in known.changed_files] == ["d"]
    status = json.loads(korg("status", "--json").stdout)
    assert (status["paused"], status["storing"]) == (None, None)
    assert status["gaps"]


def test_setup_survives_ctrl_c_and_a_killed_snapshot_is_taken_up(gate, folder, korg):
    hurried = "import korg.cli.setup as s, korg.cli.main as m; s._SECONDS_IN_FRONT = 1e-9; m.main()"
    command = [sys.executable, "-c", hurried, "setup", "claude", "--yes"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, process_group=0) as setup:
        assert any(b"Ctrl-C" in line for line in setup.stdout)
        os.killpg(setup.pid, signal.SIGINT)
    assert setup.returncode == 130
    with project_at(folder) as project:
        assert is_enrolled(project, "claude")
        assert "in the background" in korg("doctor").stdout
        (process,) = backgrounds(folder)
        process.kill()
        until(lambda: not background_snapshot(project))
    agent = Agent(folder)
    agent.step({"a": "2"})
    assert [change.path for change in entries(folder)[-1].changed_files] == ["a"]


def test_too_many_files_are_counted_once_until_the_rules_change(folder, korg, monkeypatch):
    write(folder, {f"data/{number}": "" for number in range(9)})
    monkeypatch.setattr(counting, "MOST_FILES", 8)
    agent = Agent(folder)
    told = agent.prompt()["systemMessage"]
    assert "more than 8 files" in told
    assert "such as data/, in .gitignore" in told
    with monkeypatch.context() as patch:
        patch.setattr(walk.Scan, "walk", None)
        agent.step({"a": "1"})
    assert [entry.is_gap for entry in entries(folder)].count(True) == 1
    assert entries(folder)[-1].no_snapshot

    write(folder, {".gitignore": "data"})
    agent.prompt("Again.")
    until(lambda: not json.loads(korg("status", "--json").stdout)["paused"])
    finished(folder)
    agent.step({"a": "2"})
    assert [change.path for change in entries(folder)[-1].changed_files] == ["a"]
