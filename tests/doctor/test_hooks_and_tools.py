import json
import sys

import pytest

from korg.capture.hooks.faults import Faults
from korg.capture.resident.sockets import socket_path
from korg.doctor import hooks
from korg.history.project.projects import Project
from tests.support.folders import git, write

linux = pytest.mark.skipif(sys.platform != "linux", reason="the limit is inotify's")


def script(path, text):
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_hooks_that_are_absent_working_and_switched_off(found, korg, home):
    assert "None of" in found("hooks clients", "ok")
    (home / ".claude").mkdir()
    assert "korg setup claude" in found("hooks clients", "warning")
    korg("setup", "claude")
    assert "the hook answers" in found("hooks clients", "ok")
    path = home / ".claude/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"disableAllHooks": True}))
    assert "disableAllHooks" in (said := found("hooks clients", "broken"))
    assert "Change the setting" in said
    path.unlink()
    assert "are not in" in found("hooks clients", "broken")


def test_a_hook_that_answers_with_a_fault_is_named_without_its_command(found, korg, store):
    korg("setup", "claude")
    (store / "ledger.jsonl").unlink()
    (store / "ledger.jsonl").mkdir()
    said = found("hooks clients", "broken")
    assert said.startswith("Claude Code: the hook does not work: ")
    assert "ledger.jsonl" in said
    assert sys.executable not in said


def test_a_recent_fault(found, store):
    faults = Faults("Stop")
    with Project(store) as faults.project:
        with faults.caught():
            raise OSError("the disk is on fire")
        faults.settle()
    assert "the disk is on fire" in found("hooks faults", "broken")


def test_a_resident_that_cannot_listen(found, store, monkeypatch):
    assert "is off" in found("hooks resident", "ok")
    monkeypatch.delenv("KORG_RESIDENT")
    assert "the next hook starts one" in found("hooks resident", "ok")
    socket_path(Project(store)).parent.touch()
    assert "Remove it" in found("hooks resident", "warning")


def test_no_place_for_a_cookie(store, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(hooks, "USES_FSEVENTS", True)
    monkeypatch.setattr(hooks, "WATCH_LIMIT", tmp_path / "none")
    with Project(store) as project:
        assert hooks.watches(project) is None
        monkeypatch.setenv("KORG_HOME", str(folder))
        monkeypatch.setattr("tempfile.tempdir", str(folder))
        assert "Set TMPDIR" in hooks.watches(project).mend


@linux
def test_too_few_watches(found, store, tmp_path, monkeypatch):
    assert "covers 2 folders" in found("hooks watches", "ok")
    (tmp_path / "limit").write_text("3\n")
    monkeypatch.setattr(hooks, "WATCH_LIMIT", tmp_path / "limit")
    assert "max_user_watches=7" in found("hooks watches", "warning")


def test_git_that_works_fails_and_is_missing(found, tools):
    assert "git version" in found("git program", "ok")
    script(tools / "git", "echo no libpcre >&2; exit 127")
    assert "no libpcre" in found("git program", "broken")
    (tools / "git").unlink()
    assert "Install git" in found("git program", "broken")


def test_a_damaged_git_index_and_its_mend(found, repo):
    write(repo, {"a": ""})
    git(repo, "add", "a")
    found("git index", "ok")
    (repo / ".git/index").write_text("not an index")
    assert "git reset" in found("git index", "broken")
    (repo / ".git/index").unlink()
    git(repo, "reset")
    found("git index", "ok")


def test_settings_that_are_valid_unknown_and_unreadable(found, folder):
    write(folder, {"korg.toml": '\ufeffmode = "instant"\r\n'})
    found("settings files", "ok")
    write(folder, {"korg.toml": "colour = 1\n"})
    assert "`colour`" in found("settings files", "warning")
    write(folder, {"korg.toml": 'mode = "hasty"\n'})
    assert "hasty" in found("settings files", "broken")
    write(folder, {"korg.toml": "[store"})
    assert str(folder / "korg.toml") in found("settings files", "broken")
    assert "Not checked" in found("provider models", "warning")
