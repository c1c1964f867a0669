"""Many projects share a parent, and only a few keep their residents."""

import os
import signal
import subprocess
import sys
import time

import pytest

from korg.capture.resident.claims import KEPT, Claim
from korg.history.project.projects import project_at
from korg.history.record import scan_cache
from korg.workspace.scan.cache import load_cache
from tests.support.hooking import story
from tests.support.residents import parent_of, residents, until


@pytest.fixture
def another(hooked, tmp_path):
    """Makes an agent in a further project, whose first hook gets it a resident."""

    def make(name):
        (tmp_path / name).mkdir()
        agent = hooked(tmp_path / name)
        agent.session = name
        agent.prompt()
        until(agent.pid)
        agent.direct = 0
        return agent

    return make


def end(agent):
    os.kill(agent.pid(), signal.SIGKILL)
    until(lambda: not agent.pid())


def test_the_longest_idle_leaves_and_is_back_within_its_next_hook(agent, another):
    agent.step({"a": "1"})
    agent.step({"late": "1"})
    parent, cache = parent_of(agent.pid()), scan_cache(project_at(agent.folder))
    others = [another(f"other-{number}") for number in range(KEPT)]
    until(lambda: not agent.pid())
    until(lambda: set(residents()) == {parent, *(other.pid() for other in others)})
    assert b"late" in load_cache(cache).listings[b""].files()

    (agent.folder / "by-hand").touch()
    for hook in [agent.launch("PreToolUse", **agent.shell()) for _ in range(3)]:
        agent.finish(hook)
    assert (agent.direct, parent_of(agent.pid())) == (0, parent)
    assert story(agent.folder).count("nobody by-hand") == 1
    with project_at(agent.folder) as project:
        assert len(project.ledger.open_steps()) == 3


def test_large_and_recent_projects_have_the_better_claim(tmp_path, monkeypatch):
    now = [0]
    for clock in ("time", "monotonic"):
        monkeypatch.setattr(time, clock, lambda: now[0])

    def claim(name, files):
        now[0] += 1
        (made := Claim(tmp_path / f"{name}.sock")).renew(files)
        return made

    large = [claim(f"large-{number}", 50_000) for number in range(KEPT + 1)]
    now[0] = 90
    assert all(each.holds() for each in large)
    now[0] = 600
    small = [claim(f"small-{number}", 100) for number in range(5)]
    assert small[-1].holds()
    now[0] += 5
    assert [each for each in large + small if each.holds()] == large[1:]
    now[0] = 1000
    assert not any(each.holds() for each in large)


def test_the_claims_of_dead_residents_count_for_nothing(tmp_path, monkeypatch):
    own = Claim(tmp_path / "own.sock")
    code = f"""
from pathlib import Path
from korg.capture.resident.claims import Claim
for number in range({KEPT}):
    Claim(Path(f"{{number}}.sock")).renew(50_000)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    later = time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert own.holds()


def test_a_stuck_resident_holds_up_no_other_and_alone_is_killed(agent, another):
    other, stuck = another("other"), agent.pid()
    parent = parent_of(stuck)
    end(other)
    os.kill(stuck, signal.SIGSTOP)
    waiting = agent.launch("UserPromptSubmit", prompt="Go.")
    other.step({"a": "1"})
    pid = other.pid()
    agent.finish(waiting)
    assert (other.direct, other.pid(), story(agent.folder)) == (0, pid, ["user_prompt"])
    assert set(residents()) == {parent, pid, until(agent.pid)}


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_residents_outlive_their_parent_and_it_is_replaced(agent, another, fault):
    other, pid = another("other"), agent.pid()
    parent = parent_of(pid)
    os.kill(parent, fault)
    end(other)
    agent.step({"a": "1"})
    other.prompt()
    assert parent_of(until(other.pid)) != parent
    assert (agent.direct, agent.pid(), other.direct) == (0, pid, 1)


def test_a_parent_forks_no_resident_once_korg_has_changed(agent, installed):
    parent = parent_of(agent.pid())
    end(agent)
    # The parent has not loaded this file, but a resident may come to.
    (installed / "capture/chat/__init__.py").touch()
    agent.prompt()
    assert (agent.direct, parent_of(until(agent.pid)) != parent) == (1, True)
    until(lambda: parent not in residents())
