import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from korg.errors import KorgError
from korg.workspace.trees.meta import private_paths
from korg.workspace.worktrees import Worktrees, reset
from tests.support.folders import commit, contents, git, write
from tests.support.systems import ODD_BYTE
from tests.workspace.support import files_of, tree_of


@pytest.fixture
def worktrees(tmp_path, store):
    return Worktrees(tmp_path / "campaign", store)


def test_a_worktree_is_exact_and_clean(worktrees, store, folder, home):
    write(home, {".gitconfig": "[core]\nautocrlf = true\n"})
    files = {".gitattributes": "* text eol=crlf ident", ".gitignore": "*.log", "kept.log": "1"}
    files |= {"a": b"$Id$\n\r\n", "a.b/c": "", "git~1": "", f"{ODD_BYTE}\n": ""}
    tree = tree_of(store, files | {"run": ("100755", "x"), "link": ("120000", "a")})
    worktree = worktrees.add("builder", tree, folder)
    assert (worktree.root / "a").read_bytes() == b"$Id$\n\r\n"
    assert worktree.snapshot().tree == tree
    os.utime(worktree.root / "a", (1, 1))
    assert git(worktree.root, "status", "--porcelain") == ""
    assert git(worktree.root, "rev-parse", "HEAD^{tree}").strip() == tree
    write(worktree.root, {"a": "edited"})
    commit(worktree.root)
    assert git(worktree.root, "show", "--name-only", "--format=") == "a\n"


def test_an_empty_tree_makes_a_worktree(worktrees, store, folder):
    assert git(worktrees.add("a", tree_of(store, {}), folder).root, "status", "--porcelain") == ""


def test_ignore_rules_come_from_the_project_and_the_caller(worktrees, store, repo):
    write(repo, {".git/info/exclude": "*.tmp"})
    worktree = worktrees.add("builder", tree_of(store, {".gitignore": ".env"}), repo)
    worktree.ignore([".venv"])
    write(worktree.root, {"a.tmp": "", ".venv/x": "", ".env": "", "new": ""})
    snapshot = worktree.snapshot()
    assert store.paths(snapshot.tree) == [".gitignore", "new"]
    assert private_paths(store, snapshot) == []
    assert git(worktree.root, "status", "--porcelain") == "?? new\n"


def test_nothing_done_inside_harms_the_store_or_is_run(worktrees, store, repo, tmp_path):
    tree = tree_of(store, {"a": "1"})
    first = worktrees.add("first", tree, repo)
    write(first.root, {"a": "work"})
    work, before = first.snapshot().tree, contents(repo, skip=())
    git(first.root, "gc", "--prune=now")
    git(first.root, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    common = worktrees.path / "repository.git"
    shutil.rmtree(common / "info")
    (common / "info").symlink_to(repo / ".git/info")
    assert git(worktrees.add("second", tree, repo).root, "status", "--porcelain") == ""
    shutil.rmtree(common)
    (first.root / ".git").unlink()
    assert first.snapshot().tree == work
    assert git(worktrees.add("third", work, repo).root, "show", "HEAD:a") == "work"
    assert not (tmp_path / "ran").exists()
    assert contents(repo, skip=()) == before


def test_worktrees_are_added_at_once_and_replace_stale_ones(worktrees, store, folder):
    def add(n):
        worktree = worktrees.add(f"w{n}", tree_of(store, {"a": str(n)}), folder)
        write(worktree.root, {"junk": ""})
        worktree = worktrees.add(f"w{n}", tree_of(store, {"b": str(n)}), folder)
        return files_of(store, worktree.snapshot().tree)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(add, range(4))) == [{"b": b"%d" % n} for n in range(4)]


def test_a_reset_gives_the_tree_and_keeps_ignored_files(worktrees, store, folder):
    worktree = worktrees.add("a", tree_of(store, {"a": "1", "old.log": ""}), folder)
    worktree.ignore(["*.log"])
    write(worktree.root, {"a": "2", "extra": "", "run.log": ""})
    tree = tree_of(store, {"a": "3", "new.log": ""})
    reset(worktree, tree)
    assert worktree.snapshot().tree == tree
    assert sorted(contents(worktree.root)) == ["a", "new.log", "run.log"]


def test_closing_removes_read_only_folders_and_follows_no_link(unprivileged):
    space = unprivileged
    worktrees = Worktrees(space.root.parent / "campaign", space.store)
    root = worktrees.add("a", space.snapshot({"d/a": "1"}).tree, space.root).root
    (root / "link").symlink_to(space.root)
    (root / "d").chmod(0)
    worktrees.close()
    assert not worktrees.path.exists()
    assert (space.root / "d/a").exists()


def test_a_name_cannot_leave_the_campaign(worktrees):
    with pytest.raises(KorgError, match="cannot name"):
        worktrees.remove("../..")
