from contextlib import contextmanager

import pytest

from korg.policy import Rules
from korg.runtime.commands.runner import Runner
from korg.settings import Policy
from korg.workspace.objects import Store
from korg.workspace.worktrees import Worktrees
from tests.support.folders import git, write

RULES = Rules(Policy(deny_read=("vault/",)))


def commit(repo, message, files):
    write(repo, files)
    git(repo, "add", "-A")
    git(repo, "commit", "-m", message)


@pytest.fixture
def builder(tmp_path, sandbox):
    """Runs a model's commands in a worktree that holds these of the project's files."""

    @contextmanager
    def enter(project, names, in_place=False):
        store = Store.create(tmp_path / "store.git")
        with store.batch() as batch:
            empty = batch.add("tree", b"")
        files = {n: ("100644", store.write_blob((project / n).read_bytes())) for n in names}
        tree = Worktrees(tmp_path / "run", store).add("b", store.edited(empty, files), project)
        with Runner(project, project if in_place else tree.root, sandbox=sandbox) as runner:
            yield lambda command: runner.run_for_model(command, 60, RULES).output

    return enter


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize("shape", ["plain", "subfolder", "linked", "shallow", "in place"])
def test_git_shows_the_real_history_and_leaves_it_alone(repo, tmp_path, builder, shape):
    prefix = "lib/" if shape == "subfolder" else ""
    commit(repo, "first", {f"{prefix}a": "one\n", "outside": "x"})
    commit(repo, "second", {f"{prefix}a": "one\ntwo\n"})
    head, project = git(repo, "rev-parse", "HEAD").strip(), repo / prefix
    if shape == "linked":
        git(repo, "worktree", "add", str(project := tmp_path / "linked"))
    elif shape == "shallow":
        git(repo, "clone", "--depth=1", repo.as_uri(), str(project := tmp_path / "shallow"))
    git(repo, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    before = stamps(repo / ".git")
    with builder(project, ["a"] + ["outside"] * (not prefix), shape == "in place") as run:
        assert run("git log --format=%s") == "second\n" + "first\n" * (shape != "shallow")
        assert head[:7] in run("git blame a").splitlines()[1]
        assert "+two" in run("git show")
        assert run("echo three >> a; git status --short; git diff | tail -1") == " M a\n+three\n"
        assert "other" in run("cd $TMPDIR; git init -qb other x; git -C x branch --show-current")
    assert stamps(repo / ".git") == before
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("in_place", [False, True])
def test_history_holds_nothing_private(repo, builder, in_place):
    private = (".env", "notes.txt", "old.pem", "early.txt", "vault/now")
    lines = "".join(f"line {n}\n" for n in range(30))
    commit(repo, "oops", {"a": "open\n"} | {name: f"vermilion {name}\n" for name in private})
    commit(repo, "more", {"early.txt": f"vermilion\n{lines}"})
    key = "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n".format("PRIVATE KEY", "vermilion" * 7)
    commit(repo, "a key", {"a": f"open\n{key}"})
    commit(repo, "no key", {"a": "open\n"})
    git(repo, "mv", "early.txt", "vault/moved")
    git(repo, "rm", "--cached", ".env", "notes.txt")
    git(repo, "rm", "old.pem")
    commit(repo, "hide", {".gitignore": ".env\nnotes.txt\n", "vault/moved": f"new\n{lines}"})
    git(repo, "remote", "add", "origin", "https://me:vermilion@example.invalid/x")
    with builder(repo, ["a", ".gitignore", "vault/now", "vault/moved"], in_place) as run:
        shown = run("git log -p; git remote -v; git cat-file --batch-all-objects --batch; git diff")
        assert run("git status --short") == ""
    assert "+open" in shown
    assert "withholds this file" in shown
    assert "vermilion" not in shown


def test_uncommitted_work_is_a_commit_of_its_own(repo, builder):
    commit(repo, "first", {"a": "one\n"})
    write(repo, {"a": "mine\n"})
    with builder(repo, ["a"]) as run:
        shown = run("git status --short; git log --format=%s")
    assert shown == "Uncommitted changes from before this work\nfirst\n"


def test_a_project_without_git_has_its_first_state(folder, builder):
    write(folder, {"a": "one\n"})
    with builder(folder, ["a"]) as run:
        assert run("echo two >> a; git status --short; git rev-list --count HEAD") == " M a\n1\n"
