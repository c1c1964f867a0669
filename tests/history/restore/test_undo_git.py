"""Undo of steps that ran git."""

import json

import pytest

import korg as api
from tests.history.restore.test_repositories import sh, step
from tests.support.folders import write

LINES = "".join(f"line {n}\n" for n in range(20))
MINE = "echo mine >> app.py; git commit -qam mine"
REACHABLE = "git rev-list --all; git stash list --format=%H"


@pytest.fixture(autouse=True)
def first_commit(repo):
    write(repo, {"app.py": LINES, "other.py": LINES})
    sh(repo, "git add -A; git commit -qm first")


def notes(repo, seq):
    with api.open_project(repo) as project:
        return " ".join(project.undo(seq, dry_run=True).notes)


@pytest.mark.parametrize(
    ("setup", "script"),
    [
        (f"{MINE}; {MINE}", "git reset -q --hard HEAD~2"),
        (MINE, "git commit -q --amend -m better"),
        (f"git switch -qc t; {MINE}; git switch -q main", "git branch -D t"),
        (f"git switch -q --detach; {MINE}", "git switch -q main"),
        (f"{MINE}; git tag -am v v1; git reset -q --hard HEAD~", "git tag -d v1"),
        (f"{MINE}; git tag v/1; git reset -q --hard HEAD~; git pack-refs --all", "git tag -d v/1"),
        ("for n in 1 2; do echo $n >> app.py; git stash -q; done", "git stash drop stash@{1}"),
        (
            f"git branch t; {MINE}; git switch -q t; touch t; git add t; git commit -qm t",
            "git rebase -q main",
        ),
    ],
)
def test_each_lost_commit_is_named_and_comes_back_at_no_cost(korg, repo, setup, script):
    sh(repo, setup)
    before = set(sh(repo, REACHABLE).split())
    seq = step(repo, script)
    after = set(sh(repo, REACHABLE).split())
    said = notes(repo, seq)
    assert all(commit[:7] in said for commit in before - after)
    changes_files = "reset" in script or "main" in script
    done = korg("undo", seq, "--json", cwd=repo, code=0 if changes_files else 1)
    (ref,) = json.loads(done.stdout)["moved_refs"]
    assert set(ref["lost"]) == before - after
    assert ref["command"] in said
    sh(repo, ref["command"])
    assert set(sh(repo, REACHABLE).split()) >= before | after


@pytest.mark.parametrize("holder", ["branch b", "tag v", "update-ref refs/remotes/o/main HEAD"])
def test_a_commit_that_another_ref_has_is_not_named(repo, holder):
    sh(repo, f"{MINE}; git {holder}")
    assert notes(repo, step(repo, "git reset -q --hard HEAD~")) == ""


def test_a_commit_that_git_deleted_gets_no_command(repo):
    sh(repo, MINE)
    seq = step(repo, "git reset -q --hard HEAD~")
    sh(repo, "rm .git/ORIG_HEAD; git reflog expire --expire=now --all; git prune")
    assert "git has since deleted" in notes(repo, seq)
