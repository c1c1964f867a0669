import itertools
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from korg.workspace.git.refs import moved_refs
from korg.workspace.git.usergit import index_paths
from korg.workspace.trees import private_paths
from tests.support.folders import commit, contents, git, write
from tests.workspace.support import Space, killed_at


def git_data(root):
    """Bytes and times, so that a lock that came and went shows in its folder."""
    times = {path: path.lstat().st_mtime_ns for path in (root, *root.rglob("*"))}
    return contents(root, skip=()), times


def test_a_rewind_leaves_commits_index_and_locks_alone(repo, space):
    first = space.snapshot({"a": "1"})
    commit(repo)
    write(repo, {"a": "staged"})
    git(repo, "add", "a")
    write(repo, {"a": "edited", ".git/index.lock": "theirs"})
    before = git_data(repo / ".git")
    space.restore(first)
    assert (repo / "a").read_text() == "1"
    assert git_data(repo / ".git") == before


def test_snapshots_never_block_a_commit(repo, space):
    def commits():
        for n in range(40):
            write(repo, {"a": str(n)})
            commit(repo)

    with ThreadPoolExecutor(1) as pool:
        committing = pool.submit(commits)
        while not committing.done():
            assert space.meta().skipped == {}
        committing.result()


@pytest.mark.parametrize(
    "layout",
    [
        ["update-index", "--index-version", "4"],
        ["update-index", "--split-index"],
        ["sparse-checkout", "set", "--cone", "--sparse-index", "out"],
    ],
)
def test_every_index_is_read_and_nothing_configured_is_run(repo, space, tmp_path, layout):
    write(repo, {"out/a": "x\r\n", "far/b": "", ".gitattributes": "* filter=spy text"})
    commit(repo)
    git(repo, *layout)
    write(repo, {".gitignore": "out\nfar", "out/junk": "", "far/b": ""})
    spy = f"touch {tmp_path}/ran; cat"
    for key in ("core.fsmonitor", "filter.spy.clean", "filter.spy.smudge", "core.pager"):
        git(repo, "config", key, spy)
    before = git_data(repo / ".git")
    snapshot = space.snapshot()
    tree = snapshot.tree
    assert space.store.read_file(tree, "out/a") == b"x\r\n"
    assert space.store.read_file(tree, "far/b") == b""
    assert private_paths(space.store, snapshot) == ["out/junk"]
    assert git_data(repo / ".git") == before
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("option", ["--object-format=sha256", "--ref-format=reftable"])
def test_newer_repository_formats_are_read(space, option):
    if subprocess.run(["git", "init", "-b", "main", option], cwd=space.root).returncode:
        pytest.skip(f"this git has no {option}")
    write(space.root, {"a.log": "1"})
    commit(space.root)
    write(space.root, {"a.log": "2"})
    git(space.root, "stash")
    write(space.root, {".gitignore": "*.log"})
    head, stash = git(space.root, "rev-parse", "HEAD", "stash").split()
    refs = space.meta().refs
    assert (refs.head, refs.branches, refs.stash) == ("refs/heads/main", {"main": head}, (stash,))
    assert "a.log" in space.paths()


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_the_hash_is_told_by_its_setting_however_spaced(space, hashing):
    git(space.root, "init", f"--object-format={hashing}")
    write(space.root, {"a.log": ""})
    commit(space.root)
    config = space.root / ".git/config"
    config.write_text(
        config.read_text().replace(" = ", "=") + "# Not yet sha256\n" * (hashing == "sha1")
    )
    space.snapshot({".gitignore": "*.log"})
    assert space.paths() == [".gitignore", "a.log"]


def test_an_unreadable_index_is_reported(repo, space):
    space.snapshot({".git/index": "junk", "a": ""})
    assert space.meta().skipped == {".git/index": "unreadable"}
    assert space.paths() == ["a"]


def test_it_works_without_the_git_program(repo, space, monkeypatch):
    write(repo, {"a.log": ""})
    commit(repo)
    monkeypatch.setenv("PATH", "")
    space.snapshot({".gitignore": "*.log", "b.log": ""})
    assert space.paths() == [".gitignore", "a.log"]
    assert list(space.meta().refs.branches) == ["main"]


def test_inherited_git_variables_are_ignored(repo, space, tmp_path, monkeypatch):
    write(repo, {"a.log": "", "b": ""})
    commit(repo)
    git(repo, "update-index", "--split-index")
    write(tmp_path, {"rules": "b\nc", "config": f"[core]\nexcludesFile={tmp_path}/rules"})
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_WORK_TREE"):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    space.snapshot({".gitignore": "*.log", "c": ""})
    assert space.paths() == [".gitignore", "a.log", "b", "c"]
    assert not (tmp_path / "elsewhere").exists()


def test_a_linked_worktree_uses_its_own_index_and_the_shared_excludes(repo, tmp_path):
    write(repo, {"a": "", ".git/info/exclude": "*.log"})
    commit(repo)
    git(repo, "worktree", "add", "-b", "side", tmp_path / "linked")
    space = Space(tmp_path, "linked")
    write(space.root, {"kept.log": "", "other.log": ""})
    git(space.root, "add", "-f", "kept.log")
    assert space.paths() == ["a", "kept.log"]
    assert space.meta().refs.head == "refs/heads/side"


def test_an_edit_in_a_submodule_is_restored(repo, space, tmp_path):
    write(tmp_path, {"lib/code": "1", "lib/kept.log": ""})
    git(tmp_path / "lib", "init")
    commit(tmp_path / "lib")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "lib", "v/lib")
    first = space.snapshot({".gitignore": "*.log\nv/"})
    assert space.paths() == [".gitignore", ".gitmodules", "v/lib/code", "v/lib/kept.log"]
    before = git_data(repo / ".git"), contents(repo, skip=())
    write(repo, {"v/lib/code": "2"})
    space.restore(first)
    assert (git_data(repo / ".git"), contents(repo, skip=())) == before


def test_a_killed_snapshot_harms_no_repository_and_blocks_nothing(repo, tmp_path):
    write(repo, {f"inner/{n}": str(n) for n in range(8)})
    git(repo / "inner", "init")
    before = contents(repo, skip=())
    for step in itertools.count():
        space = Space(tmp_path / str(step), repo)
        if not killed_at(step, space.snapshot):
            break
        if step % 3 == 0:
            first = space.snapshot()
            write(repo, {"inner/1": "edited"})
            assert [change.path for change in space.restore(first).changes] == ["inner/1"]
        assert contents(repo, skip=()) == before
    assert step >= 20


@pytest.mark.parametrize(
    ("commands", "names"),
    [
        (["commit --allow-empty -m more"], ["main"]),
        (["branch -D it's"], ["it's"]),
        (["switch -c new", "commit --allow-empty -m more", "branch -f main"], ["main", "HEAD"]),
        (["switch --detach"], ["HEAD"]),
        (["stash clear"], ["stash@{1}", "stash@{0}"]),
        (["pack-refs --all"], []),
    ],
)
def test_each_moved_ref_comes_back_with_its_command(repo, space, commands, names):
    write(repo, {"a": "0"})
    commit(repo)
    git(repo, "branch", "it's")
    for text in "12":
        write(repo, {"a": text})
        git(repo, "stash")
    then, refs = space.snapshot(), space.meta().refs
    for command in commands:
        git(repo, *command.split())
    moved = moved_refs(space.store, then, space.snapshot())
    assert [ref.name for ref in moved] == names
    for ref in moved:
        git(repo, *shlex.split(ref.command)[1:])
    now = space.meta().refs
    assert (now.head, now.stash) == (refs.head, refs.stash)
    assert refs.branches.items() <= now.branches.items()


def test_a_detached_head_comes_back(repo, space):
    git(repo, "commit", "--allow-empty", "-m", "one")
    git(repo, "switch", "--detach")
    then = space.snapshot()
    git(repo, "switch", "main")
    (ref,) = moved_refs(space.store, then, space.snapshot())
    git(repo, *shlex.split(ref.command)[1:])
    assert space.snapshot() == then


def test_no_ref_is_said_to_have_moved_in_a_repository_that_is_gone(repo, space):
    then = space.snapshot()
    shutil.rmtree(repo / ".git")
    assert moved_refs(space.store, then, space.snapshot()) == []


@pytest.mark.parametrize("version", "234")
def test_an_index_gives_the_paths_that_git_lists(repo, space, version):
    names = ["n" * length for length in range(1, 10)] + ["d" * 200 + "/" + "e" * 200, "é \n"]
    write(space.root, dict.fromkeys([*names, "later"], ""))
    git(space.root, "add", *names)
    git(space.root, "commit", "-m", "work")
    if version != "2":
        git(space.root, "add", "--intent-to-add", "later")
    git(space.root, "update-index", "--index-version", version)
    data = (space.root / ".git/index").read_bytes()
    listed = git(space.root, "ls-files", "-z").encode().split(b"\0")[:-1]
    assert data[7] == int(version)
    assert index_paths(data) == index_paths(data[:-20] + bytes(20)) == listed
    assert index_paths(data.replace(b"ddd", b"dde")) is None
    assert index_paths(data[:200] + bytes(20)) is None
