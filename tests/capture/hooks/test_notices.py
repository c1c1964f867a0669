"""When korg is set up and cannot record, the agent shows it once a session, with a command."""

import errno
import json
import os
import shutil
import subprocess
import sys

import pytest

from korg.history.project import detach_store, project_at
from korg.ledger.journal import Journal
from tests.support.folders import write
from tests.support.hooking import Agent


def damage(project, patch):
    project.ledger.path.write_bytes(project.ledger.path.read_bytes().replace(b"user_p", b"resu_p"))


def newer(project, patch):
    record = {"format_version": 99, "root": str(project.root), "attached": True}
    (project.path / "project.json").write_text(json.dumps(record))


def full(project, patch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    patch.setattr(Journal, "write", refuse)


def paused(project, patch):
    write(
        project.home.parent, {".config/korg/korg.toml": "[snapshot]\nmax_scan_seconds = 0.000001"}
    )
    write(project.root, {"a": "1", "b": "2", "c": "3"})


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (damage, "damaged"),
        (newer, "Upgrade korg"),
        (full, "korg gc"),
        (paused, "Snapshots have stopped"),
        (lambda project, _: detach_store(project), "korg setup claude"),
        (lambda project, _: shutil.rmtree(project.path), "korg setup claude"),
        (lambda project, _: (project.path / "project.json").write_text("{"), "korg projects"),
    ],
)
def test_each_session_is_told_once(folder, monkeypatch, harm, words):
    agents = [Agent(folder, session=name) for name in ("s1", "s2")]
    agents[0].prompt()
    harm(project_at(folder), monkeypatch)
    for agent in agents:
        told = agent.send("UserPromptSubmit", prompt="Again.")
        assert told.keys() == {"systemMessage"}
        assert words in told["systemMessage"]
        assert "`korg " in told["systemMessage"]
        assert agent.pre(agent.shell()) is None
        assert agent.send("UserPromptSubmit", prompt="More.") is None


def test_removing_the_set_up_ends_the_notice(korg, folder):
    agent = Agent(folder)
    detach_store(project_at(folder))
    assert "failing" in korg("status").stdout
    korg("setup", "--remove", "--yes")
    assert agent.send("SessionStart") is None


def test_a_broken_installation_is_told(folder, tmp_path):
    write(tmp_path, {"broken/msgspec.py": "raise ImportError('no msgspec')"})
    first, second = (
        subprocess.run(
            [sys.executable, "-m", "korg.capture.hooks", "claude"],
            input=Agent(folder).payload("SessionStart"),
            env=os.environ | {"PYTHONPATH": str(tmp_path / "broken")},
            capture_output=True,
            check=True,
        ).stdout
        for _ in range(2)
    )
    assert "Install korg again" in json.loads(first)["systemMessage"]
    assert not second
