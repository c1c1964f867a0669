"""One set-up covers every worktree, and views name the worktree and branch of a step."""

import json

import pytest

from korg.board.rows import detail
from korg.history.project import find_project
from tests.history.restore.test_repositories import sh, step


@pytest.fixture
def topic(repo):
    sh(repo, "echo 1 > a; git add a; git commit -qm a; git worktree add -q -b topic ../side")
    return repo.with_name("side")


def test_one_folder_on_one_branch_names_neither(korg, repo):
    step(repo, "echo 1 > a; git add a; git commit -qm a")
    for words in (["log"], ["log", "--json"], ["status"], ["show", 4]):
        assert "on main" not in (shown := korg(*words).stdout)
        assert "git_branch" not in shown
    step(repo, "git switch -qc topic")
    marks = [line.split("\t")[7] for line in korg("log").stdout.splitlines()]
    assert marks[-2:] == ["on main", "on topic"]


def test_each_view_names_the_worktree_also_once_it_is_removed(korg, repo, topic):
    step(repo, "touch b")
    step(topic, "touch c")
    seq = find_project(repo).ledger.last().seq
    assert f"{topic} on topic" in korg("status").stdout.replace("\n", "")
    sh(repo, "git worktree remove --force ../side")
    assert korg("log").stdout.endswith("\tin worktree side on topic\n")
    last = json.loads(korg("log", "--json").stdout.splitlines()[-1])
    assert (last["worktree"], last["git_branch"]) == (str(topic), "topic")
    shown = json.loads(korg("show", seq, "--json").stdout)
    assert shown["worktree"] == str(topic)
    assert detail(find_project(repo), shown["seq"]).row.place == "in worktree side on topic"


@pytest.mark.parametrize("from_main", [True, False])
def test_one_set_up_covers_every_worktree_until_it_is_removed(korg, repo, topic, from_main):
    def is_recorded(folder, text):
        payload = {"session_id": text, "cwd": str(folder), "hook_event_name": "UserPromptSubmit"}
        assert not korg("hook", "claude", input=json.dumps(payload | {"prompt": text})).stdout
        return text in korg("log").stdout

    here, there = (repo, topic) if from_main else (topic, repo)
    korg("setup", "claude", "--yes", cwd=here)
    sh(repo, "git worktree add -q -b later .claude/worktrees/x")
    assert is_recorded(there, "beside")
    assert is_recorded(repo / ".claude/worktrees/x", "nested")
    assert "records this project" in korg("status", cwd=there).stdout
    korg("setup", "--remove", "--yes", cwd=there)
    assert not is_recorded(here, "afterwards")
