"""The linked worktrees of a repository are folders of one history."""

import json
import subprocess
from pathlib import Path

import pytest

from korg.history.events import Actor
from korg.history.project.projects import project_at, store_paths
from korg.history.project.stores import open_project
from korg.history.storage.retention import plan_drop
from korg.workspace.git import Repository
from tests.support.folders import commit, git, write
from tests.support.hooking import Agent, entries

PLACES = ["../topic", ".claude/worktrees/x"]


@pytest.fixture
def main(repo):
    write(repo, {"app.py": "one\n", ".gitignore": ".env\n"})
    commit(repo)
    agent = Agent(repo)
    agent.prompt()
    return agent


def add(main, place, session="s2"):
    git(main.folder, "worktree", "add", "--detach", place)
    return Agent((main.folder / place).resolve(), session=session)


def last(agent):
    with open_project(agent.folder) as project:
        return project.ledger.last().seq


def run(agent, command):
    use = agent.begin(command=command)
    subprocess.run(command, shell=True, cwd=agent.folder, check=True)
    agent.post(use)
    return last(agent)


@pytest.mark.parametrize("place", PLACES)
def test_each_folder_has_its_own_timeline(main, korg, place):
    mine = run(main, "echo two >> app.py")
    other = add(main, place)
    theirs = run(other, "echo new > new.py")
    assert len(store_paths()) == 1
    korg("rewind", "--before", mine)
    assert (main.folder / "app.py").read_text() == "one\n"
    assert (other.folder / "new.py").exists()
    assert {mine, theirs} & {entry.seq for entry in entries(main.folder)} == {theirs}
    assert "no rewind" in korg("redo", "--repo", other.folder, code=1).stderr
    refused = korg("rewind", "--before", theirs, code=1)
    assert "--repo" in refused.stderr
    korg("rewind", "--before", theirs, "--repo", other.folder)
    korg("redo")
    assert (main.folder / "app.py").read_text() == "one\ntwo\n"
    assert not (other.folder / "new.py").exists()
    korg("verify")


@pytest.mark.parametrize("make", ["mkdir", "git init -q"])
def test_an_old_snapshot_writes_nothing_into_a_worktree(main, korg, make):
    old = run(main, f"{make} side; echo old > side/app.py")
    run(main, "rm -rf side")
    other = add(main, "side")
    done = korg("rewind", "--seq", old, code=1)
    assert "Cannot restore side/app.py: the worktree side" in done.stdout
    assert "✓" not in done.stdout
    assert "another worktree" in korg("rewind", "--seq", old, "--", "side/app.py", code=1).stderr
    assert (other.folder / "app.py").read_text() == "one\n"


def test_a_worktrees_own_files_in_an_old_snapshot_are_only_named(main, korg):
    side = main.folder / "side"
    # Like a release that took a worktree for part of the folder, this records its files.
    write(side, {"app.py": "old\n", ".git": "gitdir: ../.git/worktrees/side\n"})
    old = run(main, "true")
    run(main, "rm -r side")
    add(main, "side")
    done = korg("rewind", "--seq", old)
    assert "belong to the worktree side: side/app.py" in done.stdout
    assert (side / "app.py").read_text() == "one\n"


@pytest.mark.parametrize("place", PLACES)
def test_a_worktree_that_a_step_removed_comes_back(main, korg, place):
    root = add(main, place).folder
    write(root, {"draft.txt": "never recorded\n", ".env": "A=1\n"})
    step = run(main, f"git worktree remove --force {place}")
    assert "was removed since" in korg("rewind", "--before", step, "--dry-run").stdout
    done = korg("undo", step)
    assert "worktree" in done.stdout
    assert (root / "draft.txt").read_text() == "never recorded\n"
    assert (root / ".env").exists()
    assert project_at(root).linked
    assert not (root / ".git").exists()


def test_a_call_that_writes_into_another_worktree_is_undone_there(main, korg):
    root = add(main, "../topic").folder
    write(root, {"a.txt": "mine\n", "b.txt": "mine\n"})
    use = main.use("Write", {"file_path": str(root / "a.txt"), "content": "gone\n"})
    main.pre(use)
    write(root, {"a.txt": "gone\n"})
    main.post(use)
    run(main, "cd ../topic && rm b.txt")
    korg("undo", "--session", "claude-s1")
    assert (root / "a.txt").read_text() == (root / "b.txt").read_text() == "mine\n"


def test_a_session_in_two_folders_names_what_is_left(main, korg):
    root = add(main, "../topic").folder
    use = main.begin({"here.txt": "1"})
    here, main.folder = main.folder, root
    main.post(use)
    main.step({"there.txt": "2"})
    done = korg("undo", "--session", "claude-s1", "--json", code=1)
    assert str(root) in json.dumps(json.loads(done.stdout))
    assert not (here / "here.txt").exists()
    assert (root / "there.txt").exists()


def test_a_timeline_follows_a_move_and_a_new_worktree_gets_its_own(main, korg):
    step = run(add(main, "../topic"), "rm app.py")
    git(main.folder, "worktree", "move", "../topic", "../moved")
    new, moved = add(main, "../topic").folder, main.folder.parent / "moved"
    assert project_at(new).linked != project_at(moved).linked
    assert str(moved) in korg("undo", step, "--repo", new, code=1).stderr
    korg("undo", step, "--repo", moved)
    assert (moved / "app.py").exists()


def test_a_history_begun_in_a_worktree_of_a_bare_repository_covers_the_rest(repo):
    write(repo, {"app.py": "one\n"})
    commit(repo)
    git(repo, "clone", "--bare", ".", "../bare.git")
    for name in "ab":
        git(repo.parent / "bare.git", "worktree", "add", "--detach", f"../{name}")
    Agent(repo.parent / "a").prompt()
    git(repo.parent / "bare.git", "worktree", "remove", "../a")
    assert project_at(repo.parent / "b").path == project_at(repo.parent / "a").path


def test_a_plain_folder_at_a_removed_worktrees_path_is_its_parents(main):
    add(main, "side").prompt()
    git(main.folder, "worktree", "remove", "side")
    main.prompt("Again.")
    main.step({"side/new.txt": "1"})
    assert [change.path for change in entries(main.folder)[-1].changed_files] == ["side/new.txt"]


def test_rules_and_secrets_hold_in_every_folder(main):
    secret = "q8Zr4mW2xT7vK9pL3nB6"
    write(main.folder, {"korg.toml": 'policy.deny_commands = ["curl"]'})
    other = add(main, "../topic")
    assert other.pre(other.shell("curl x"))
    other.step({".env": f"API_TOKEN={secret}\n"})
    main.post(main.begin(), f"it is {secret}")
    assert secret not in json.dumps(entries(main.folder)[-1].event.body)


def test_a_fork_of_a_worktree_lands_in_that_worktree(main, korg):
    other, fork = add(main, "../topic"), main.folder.with_name("try")
    other.step({"new.txt": "1"})
    korg("fork", fork, cwd=other.folder)
    write(fork, {"tried.txt": "1"})
    assert str(other.folder) in korg("status", cwd=fork).stdout.replace("\n", "")
    korg("apply", "--yes", cwd=fork)
    assert (other.folder / "tried.txt").exists()
    assert not (main.folder / "tried.txt").exists()


def test_a_run_is_resumed_only_in_its_own_folder(main, korg):
    other = add(main, "../topic")
    korg("--goal", "Add a line.", "--check", "false", "--max-steps", 1, cwd=other.folder, code=1)
    run = json.loads(korg("status", "--json", cwd=other.folder).stdout)["last_run"]
    assert json.loads(korg("status", "--json").stdout)["last_run"] is None
    assert "no run" in korg("resume", code=2).stderr
    assert "--repo" in korg("resume", run["session"], code=1).stderr


def test_the_latest_session_is_that_of_the_folder(main, korg):
    main.step({"mine.txt": "1"})
    other = add(main, ".claude/worktrees/x")
    other.prompt()
    korg("rewind", "--before", run(other, "touch theirs.txt"), cwd=other.folder)
    main.step({"mine.txt": "2"})
    korg("rewind", "--before", run(other, "touch theirs.txt"), cwd=other.folder)
    status = json.loads(korg("status", "--json").stdout)
    assert status["last_session"]["session"] == "claude-s1"
    assert "redo" not in status["next"]
    assert not status["coverage"]["ignored"]
    assert json.loads(korg("seal", "mint").stdout)["excerpt"]["sessions"] == ["claude-s1"]
    assert "in worktree x" in korg("sessions").stdout


@pytest.mark.parametrize("place", PLACES)
def test_a_worktree_is_blamed_before_its_first_step_and_after_its_removal(main, korg, place):
    def writers():
        lines = json.loads(korg("blame", f"{place}/app.py", "--json").stdout)
        return [line["session"] for line in lines]

    run(main, "echo 'second = 2' >> app.py")
    commit(main.folder)
    git(main.folder, "worktree", "add", "--detach", place)
    assert writers() == [None, "claude-s1"]
    run(Agent((main.folder / place).resolve(), session="s2"), "echo 'third = 3' >> app.py")
    run(main, f"git worktree remove --force {place}")
    assert writers() == [None, "claude-s1", "claude-s2"]


def test_a_worktree_that_moved_with_its_repository_keeps_its_branch(main):
    git(main.folder, "worktree", "add", "-b", "topic", "side")
    moved = main.folder.rename(main.folder.with_name("moved"))
    assert Repository.around(moved / "side").refs().head == "refs/heads/topic"
    moved.rename(main.folder)


def test_a_rewind_in_a_worktree_names_the_steps_that_had_no_snapshot(main, korg):
    other = add(main, "../topic")
    step = run(other, "touch new.txt")
    settings = ".config/korg/korg.toml"
    write(Path.home(), {settings: "snapshot.max_scan_seconds = 0.000001"})
    other.pre(use := other.shell("true"))
    (Path.home() / settings).unlink()
    other.post(use)
    shown = korg("rewind", "--before", step, "--dry-run", cwd=other.folder)
    assert "no snapshot for" in shown.stdout


def test_retention_keeps_each_worktrees_last_snapshot(main):
    other = add(main, "../topic")
    other.step({"new.txt": "1"})
    needed = last(other)
    main.step({"app.py": "two\n"})
    main.step({"app.py": "three\n"})
    with open_project(main.folder) as project:
        drop = plan_drop(project, 0, Actor.CLI)
    assert drop.seqs
    assert needed not in drop.seqs
