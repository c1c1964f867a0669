"""Undo of steps that ran git."""

import json

import pytest

import korg as api
from korg.history.project import find_project
from korg.history.restore.undoable import steps_of_session
from tests.history.restore.test_repositories import sh, step
from tests.support.folders import contents, write

LINES = "".join(f"line {n}\n" for n in range(20))
MINE = "echo mine >> app.py; git commit -qam mine"
# A stash counts without its inner commits, which two stashes share if made in the same second.
REACHABLE = "git rev-list --exclude=refs/stash --all; git stash list --format=%H"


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
    commit = sh(repo, "git rev-parse HEAD")[:7]
    assert commit not in notes(repo, step(repo, "git reset -q --hard HEAD~"))


def test_a_commit_that_git_deleted_gets_no_command(repo):
    sh(repo, MINE)
    seq = step(repo, "git reset -q --hard HEAD~")
    sh(repo, "rm .git/ORIG_HEAD; git reflog expire --expire=now --all; git prune")
    assert "git has since deleted" in notes(repo, seq)


MATE = """git clone -q . ../mate; cd ../mate; perl -pi -e 's/^line 3$/mate/' app.py
git rm -q other.py; mkdir pkg; touch pkg/__init__.py; printf 'a\\0b' > pkg/run; chmod +x pkg/run
git add -A; git commit -qm theirs"""
PULL = "git pull -q --no-rebase --no-edit ../mate main"
REBASE = "git pull -q --rebase ../mate main"
TYPE = "echo typed by the agent >> app.py; echo new > new.py"
COMMIT = "git add -A; git commit -qm work"
EDIT = "perl -pi -e 's/^line 10$/my edit/' app.py"
CLASH = f"perl -pi -e 's/^line 3$/agent/' app.py; {COMMIT}"
RESOLVE = "perl -ni -e 'print unless /^[<=>]/' app.py; git add -A"


def session(repo, scripts):
    """Runs each script as a step of one session, and returns its name."""
    with api.open_project(repo) as project, project.session("agent:test@1") as recording:
        for script in scripts:
            with recording.step("shell") as recorded:
                sh(repo, script)
    with find_project(repo) as project:
        return project.ledger.event(recorded.seq).session


@pytest.mark.parametrize(
    ("by_hand", "scripts"),
    [
        ("true", [PULL, TYPE]),
        ("true", [f"{PULL}; {TYPE}; rm pkg/run"]),
        ("true", [f"{PULL}; {TYPE}; {COMMIT}"]),
        ("true", [f"{TYPE}; {COMMIT}; {REBASE}"]),
        (EDIT, [TYPE, COMMIT, REBASE]),
        (EDIT, [f"{TYPE}; {COMMIT}", PULL]),
        (EDIT, [TYPE, "git stash -qu", PULL, "git stash pop -q"]),
        (EDIT, [f"git stash -q; {PULL}", TYPE]),
        (f"{EDIT}; echo draft > draft", [f"git checkout -q .; git clean -qf; {PULL}"]),
        (EDIT, ["git fetch -q ../mate main; git reset -q --hard FETCH_HEAD"]),
        (f"{EDIT}; {COMMIT}", ["git fetch -q ../mate main; git reset -q --hard FETCH_HEAD"]),
        ("git fetch -q ../mate main:t", ["git switch -q t", TYPE]),
        ("true", [f"git switch -qc t; {TYPE}; {COMMIT}; git switch -q main", PULL, "git merge t"]),
        ("true", [CLASH, f"! {REBASE}", f"{RESOLVE}; GIT_EDITOR=true git rebase --continue"]),
        ("true", [CLASH, f"! {PULL}", f"{RESOLVE}; git commit -qm merged"]),
    ],
)
def test_a_session_keeps_what_came_through_git_and_redo_is_exact(korg, repo, by_hand, scripts):
    sh(repo, MATE)
    sh(repo, by_hand)
    name = session(repo, scripts)
    mate, left = repo.parent / "mate", contents(repo)
    if EDIT in by_hand:
        sh(mate, by_hand)
    done = json.loads(korg("undo", "--session", name, "--json").stdout)
    assert contents(repo) == contents(mate)
    assert {"app.py", "other.py", "pkg/__init__.py"} <= set(done["from_git"])
    korg("redo")
    assert contents(repo) == left


def test_a_pull_is_taken_back_only_as_a_single_step(korg, repo):
    sh(repo, MATE)
    before, name = contents(repo), session(repo, [PULL, TYPE])
    assert "Kept what was only pulled" in korg("undo", "--session", name).stdout
    assert "unless you undo its step" in korg("undo", "--session", name, code=1).stderr
    with find_project(repo) as project:
        (pull,) = steps_of_session(project, name)
    assert "Git stays where" in korg("undo", pull).stdout
    assert contents(repo) == before


@pytest.mark.parametrize("ignored", ["", "pkg/run"])
def test_a_file_that_git_overwrote_or_deleted_comes_back_whole(korg, repo, ignored):
    sh(repo, MATE)
    write(repo, {".git/info/exclude": ignored, "pkg/run": "mine\n", "other.py": LINES + "mine\n"})
    name = session(repo, ["git fetch -q ../mate main; git checkout -qf FETCH_HEAD"])
    korg("undo", "--session", name)
    assert (repo / "pkg/run").read_text() == "mine\n"
    assert (repo / "other.py").read_text() == LINES + "mine\n"
    assert "mate" in (repo / "app.py").read_text()


def test_a_later_edit_of_the_agents_line_still_conflicts(korg, repo):
    sh(repo, MATE)
    name = session(repo, [f"{TYPE}; {COMMIT}", PULL])
    sh(repo, "perl -pi -e 's/typed by/mended after/' app.py")
    assert "conflicts" in korg("undo", "--session", name, code=1).stderr


@pytest.mark.parametrize(("pull", "abort"), [(PULL, "merge"), (REBASE, "rebase")])
def test_nothing_stays_of_a_pull_that_was_aborted(korg, repo, pull, abort):
    sh(repo, MATE)
    before = contents(repo)
    korg("undo", "--session", session(repo, [CLASH, f"! {pull}", f"git {abort} --abort"]))
    assert contents(repo) == before


def test_a_reset_over_committed_and_uncommitted_lines_keeps_what_it_fetched(korg, repo):
    sh(repo, MATE)
    sh(repo, f"{MINE}; echo draft >> app.py")
    name = session(repo, ["git fetch -q ../mate main; git reset -q --hard FETCH_HEAD"])
    korg("undo", "--session", name, "--yes", cwd=repo)
    assert (repo / "app.py").read_text() == LINES.replace("line 3\n", "mate\n") + "mine\ndraft\n"
