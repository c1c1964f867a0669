"""A `.git` that was deleted, gutted or replaced comes back."""

import errno
import json
import os
import subprocess
from pathlib import Path

import pytest

import korg as api
from korg.history.project import find_project
from korg.history.restore import Rewind
from tests.support.folders import contents, remove, write

ENV = {"GIT_AUTHOR_NAME": "t", "GIT_COMMITTER_NAME": "t", "EMAIL": "t@example.com"}
WORK = """git add -A; git commit -qm first; git tag v1; git config my.word plum-tractor
git switch -qc topic; echo unpushed-pear > y; git add y; git commit -qm y; git switch -q main
echo 2 >> app.py; git stash -q; echo 3 >> app.py; git add app.py; echo exit > .git/hooks/pre-push"""
STATE = "git for-each-ref; git stash list; git reflog; git status -s; git config -l; git fsck"


def sh(folder, script):
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=os.environ | ENV, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def step(folder, script):
    with (
        api.open_project(folder) as project,
        project.session("agent:test@1") as session,
        session.step("shell") as recorded,
    ):
        sh(folder, script)
    return recorded.seq


def copies(folder):
    with find_project(folder) as project:
        return project.path / "git"


@pytest.fixture
def start(repo):
    write(repo, {"app.py": "x = 1\n"})
    sh(repo, WORK)
    return step(repo, "true")


@pytest.mark.parametrize("script", ["rm -rf .git", "rm -rf .git/*", "rm -rf ../project"])
def test_a_rewind_brings_it_back_as_it_last_was(korg, repo, start, script):
    step(repo, "git commit -qm later; git gc -q")
    sh(repo, "git branch by-hand")
    state, files = sh(repo, STATE), contents(repo / ".git")
    step(repo, script)
    said = korg("rewind", "--seq", start, "--yes", "--repo", repo, cwd=repo.parent).stdout
    assert "bring back .git" in said
    assert "✓" in said
    assert "git reset --soft" in said
    assert contents(repo / ".git") == files
    assert sh(repo, STATE) == state


def test_the_step_is_marked_and_undone_and_a_redo_deletes_nothing(korg, repo, start):
    state, said = sh(repo, STATE), korg("exec", "--", "rm", "-rf", ".git").stderr
    assert "changed .git. Undo: korg undo" in said
    seq = said.split()[-1]
    assert "deleted .git" in korg("log", "--path", ".git").stdout
    korg("undo", seq, "--yes")
    korg("redo", "--yes")
    assert sh(repo, STATE) == state
    step(repo, "rm -rf .git")
    korg("rewind", "--seq", start, "--yes", "--", ".git")
    assert sh(repo, STATE) == state


@pytest.mark.parametrize(
    "script",
    [
        "rm -rf .git; git init -q; git add -A; git commit -qm afresh",
        "rm -rf .git/objects",
        "rm -rf .git/refs/heads/*",
        "rm -rf .git/hooks",
        "b=$(git rev-parse topic:y); rm -f .git/objects/$(echo $b | sed 's,..,&/,')",
        "git branch -qD topic; git reflog expire --expire=now --all; git gc -q --prune=now",
    ],
)
def test_it_comes_back_beside_one_that_stands_there(korg, repo, start, script):
    state = sh(repo, STATE)
    step(repo, script)
    standing = contents(repo / ".git")
    korg("rewind", "--seq", start, "--yes")
    said = korg("rewind", "--seq", start, "--yes").stdout
    assert contents(repo / ".git") == standing
    assert len(list(repo.glob(".git.*"))) == 1
    sh(repo, next(line for line in said.split("\n") if " && mv " in line))
    assert sh(repo, STATE) == state
    assert json.loads(korg("rewind", "--seq", start, "--yes", "--json").stdout)["paths"] == []


def test_gits_own_upkeep_loses_nothing_and_takes_no_room(korg, repo, start):
    step(repo, "echo dangling | git hash-object -w --stdin; git commit -qm a --amend")
    for script in ("git prune", "git gc -q --prune=now", "git gc -q", "git branch -qD topic"):
        step(repo, script)
    assert ".git" not in korg("log").stdout
    assert {file.stat().st_nlink for file in (copies(repo) / "files").iterdir()} == {2}


def test_nested_repositories_submodules_and_lfs_files(korg, repo, start):
    lfs = f".git/lfs/objects/ab/cd/{'abcd' * 16}"
    write(repo, {lfs: "large", "inner/a": "a"})
    sh(repo / "inner", "git init -q --object-format=sha256; git add a; git commit -qm a")
    sh(repo, "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib")
    step(repo, "true")
    before = contents(repo, skip=())
    korg("undo", step(repo, "rm -rf .git inner lib"), "--yes")
    assert contents(repo, skip=()) == before


def test_the_commits_of_a_repository_in_an_ignored_folder(korg, repo, start):
    write(repo, {".gitignore": "side/\n", "side/a": "a"})
    sh(repo / "side", "git init -q; git add a; git commit -qm a")
    files = contents(repo / "side/.git")
    korg("undo", step(repo, "rm -rf side/.git"), "--yes")
    assert contents(repo / "side/.git") == files
    assert (repo / "side/a").read_text() == "a"


def test_without_hard_links_or_git_it_is_copied(repo, monkeypatch):
    write(repo, {"app.py": "x = 1\n"})
    sh(repo, WORK)
    files, link = contents(repo / ".git"), os.link

    def across_disks(source, target, **options):
        if "/git/files/" in f"{source}{target}":
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        link(source, target, **options)

    monkeypatch.setattr(os, "link", across_disks)
    monkeypatch.setenv("PATH", "/nowhere")
    with api.open_project(repo) as project:
        with project.session("agent:test@1") as session, session.step("shell") as recorded:
            remove(repo / ".git")
        assert project.undo(recorded.seq).paths == (".git",)
    assert contents(repo / ".git") == files


def test_without_a_copy_there_is_no_tick(korg, repo, start):
    step(repo, "rm -rf .git")
    remove(copies(repo))
    said = korg("rewind", "--seq", start, "--yes", code=1).stdout
    assert "Cannot restore .git: korg has no copy" in said
    assert "✓" not in said


def test_one_that_the_plan_counts_as_lost_too_is_listed_once(repo, start, monkeypatch):
    step(repo, "rm -rf .git")
    remove(copies(repo))
    plan = Rewind.plan

    def with_loss(*args):
        planned = plan(*args)
        planned.plan.lost[".git/"] = "ignored"
        return planned

    monkeypatch.setattr(Rewind, "plan", with_loss)
    with api.open_project(repo) as project:
        assert list(project.rewind(start, dry_run=True).unrestored) == [".git"]


def test_forget_names_the_copy_and_gc_drops_it_with_its_snapshots(korg, repo, start):
    step(repo, "git gc -q")
    step(repo, "rm -rf .git")
    for text in ("unpushed-pear", "plum-tractor"):
        found = json.loads(korg("forget", "--text", "--dry-run", "--json", input=text).stdout)
        (copy,) = found["in_git"]
    korg("gc")
    assert Path(copy).exists()
    korg("gc", "--older-than", "0.001s", "--yes")
    assert not Path(copy).exists()
    assert not list((copies(repo) / "files").iterdir())
