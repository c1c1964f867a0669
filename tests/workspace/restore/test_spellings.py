"""Snapshots and restores on a disk that ignores letter case and Unicode form."""

import itertools
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korg.errors import Refusal
from korg.workspace.restore.planner import plan_restore
from korg.workspace.restore.writer import restore
from korg.workspace.trees import private_paths, with_parents, with_tree
from tests.support.folders import commit, contents, git, write
from tests.workspace.restore.test_properties import histories, record
from tests.workspace.support import Space, killed_at, tree_of

NFC, NFD = "caf\u00e9", "cafe\u0301"


@pytest.fixture
def space(tmp_path, mac):
    return Space(tmp_path, mac / "project")


def texts(root):
    return {path: found[2].decode() for path, found in contents(root).items() if found[0] == "file"}


def from_linux(space, files):
    return with_tree(space.store, space.snapshot(), tree_of(space.store, files))


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "inner"),
    [("a.py", "A.py", ""), (NFC, NFD, ""), ("src", "Src", "/lib/a"), (NFD, NFC.upper(), "/a")],
)
def test_a_change_of_spelling_is_recorded_and_goes_back_and_forth(space, old, new, inner, edited):
    first, before = space.snapshot({old + inner: "1"}), contents(space.root)
    os.rename(space.root / old, space.root / new)
    second, after = space.snapshot({new + inner: "2"} if edited else {}), contents(space.root)
    assert space.paths() == [new + inner]
    for target, expected in (first, before), (second, after):
        plan, closing = space.restore_and_close(target)
        assert (contents(space.root), closing) == (expected, target)
        assert plan.paths == sorted([old + inner, new + inner])


def test_what_no_snapshot_holds_moves_with_its_folder(space):
    files = {".gitignore": "node_modules", "ui/lib/a": "1", "ui/lib/node_modules/m": "m"}
    first = space.snapshot(files)
    os.rename(space.root / "ui", space.root / "UI")
    renamed = contents(space.root)
    plan, closing = space.restore_and_close(first)
    assert (texts(space.root), closing) == (files, first)
    assert "UI/" in plan.paths
    space.restore(plan.present)
    assert contents(space.root) == renamed


@pytest.mark.parametrize("finish", [False, True])
def test_a_restore_that_is_killed_at_any_point_goes_either_way(space, finish):
    first = space.snapshot({".gitignore": "*.o", "src/a": "1", "src/a.o": "o", "b": "1"})
    before = contents(space.root)
    for name in "src", "b":
        os.rename(space.root / name, space.root / name.upper())
    second, after = space.snapshot({"B": "2"}), contents(space.root)
    for step in itertools.count():
        plan = space.plan(first)
        if not killed_at(step, lambda plan=plan: restore(space.folder, plan)):
            break
        ends = (plan.present, plan.target) if finish else (plan.target, plan.present)
        restore(space.folder, space.plan_recovery(*ends))
        assert contents(space.root) == (before if finish else after), step
        space.restore(second)
    assert step > 5


def test_an_ignored_file_that_holds_a_wanted_name_is_stored_before_it_goes(space):
    first = space.snapshot({"debug.log": "old"})
    (space.root / "debug.log").unlink()
    write(space.root, {".gitignore": "*.log", "Debug.log": "new"})
    plan = space.restore(first)
    assert (texts(space.root), plan.private) == ({"debug.log": "old"}, ["Debug.log"])
    space.restore(plan.present)
    assert texts(space.root) == {".gitignore": "*.log", "Debug.log": "new"}


@pytest.mark.parametrize("other", ["MAKEFILE", "Makefile/a"])
def test_of_two_names_that_collide_one_is_reported_and_overwrites_nothing(space, other):
    present = space.snapshot({"makefile": "mine"})
    target = from_linux(space, {"makefile": "mine", other: "theirs", "b": "b"})
    with pytest.raises(Refusal, match=f"{other}: this disk takes its name for makefile"):
        space.plan(target)
    plan = plan_restore(space.folder, present, target, partly=True)
    restore(space.folder, plan)
    assert (texts(space.root), list(plan.collisions)) == ({"makefile": "mine", "b": "b"}, [other])


def test_folders_that_collide_become_the_one_that_is_there(space):
    space.snapshot({"docs/x/a": "a"})
    space.restore(from_linux(space, {"docs/x/a": "a", "Docs/X/b": "b", "DOCS/c": "c"}))
    assert texts(space.root) == {"docs/x/a": "a", "docs/x/b": "b", "docs/c": "c"}


def test_no_spelling_of_git_is_stored_or_written(space):
    with pytest.raises(Refusal, match=r"takes its name for \.git"):
        space.plan(from_linux(space, {".GIT/hooks/pre-commit": "x"}))
    git(space.root, "init")
    os.rename(space.root / ".git", space.root / ".GIT")
    assert space.paths() == []


def test_ignore_rules_and_the_index_match_in_any_spelling(space):
    git(space.root, "init")
    write(space.root, {f"build/{NFC}.txt": "tracked"})
    commit(space.root)
    os.rename(space.root / f"build/{NFC}.txt", space.root / f"build/{NFD}.TXT")
    rules = {".gitignore": f".env\n/{NFC}/key\nbuild/"}
    snapshot = space.snapshot(rules | {".ENV": "a", f"{NFD}/KEY": "b"})
    assert space.paths() == [".gitignore", f"build/{NFD}.TXT"]
    assert private_paths(space.store, snapshot) == [".ENV", f"{NFD}/KEY"]


def test_finders_file_is_not_recorded_and_keeps_no_folder(space):
    first = space.snapshot({"a": "1"})
    space.snapshot({"new/b": "1", "new/.DS_Store": "view", ".DS_Store": "view"})
    assert space.restore(first).paths == ["new/b"]
    assert sorted(contents(space.root)) == [".DS_Store", "a"]


paths = st.lists(st.sampled_from(["a", "A", NFC, NFD]), min_size=1, max_size=2).map("/".join)
operations = st.one_of(
    st.tuples(st.just("write"), paths, st.sampled_from([b"1", b"2"])),
    st.tuples(st.sampled_from(["remove", "mkdir"]), paths, st.none()),
    st.tuples(st.just("symlink"), paths, st.just("nowhere")),
    st.tuples(st.just("write"), st.just(".gitignore"), st.sampled_from([b"", b"a", b"/A/a"])),
)


@settings(max_examples=10)
@given(history=histories(operations))
def test_whatever_the_spellings_no_file_is_lost(mac, history):
    def files(found):
        return {path: entry for path, entry in found.items() if entry[0] != "folder"}

    with tempfile.TemporaryDirectory() as base:
        space = Space(Path(base), tempfile.mkdtemp(dir=mac))
        for snapshot, expected in list(record(space, history)):
            before, plan = files(contents(space.root)), space.restore(snapshot)
            after = contents(space.root)
            held = {*space.store.paths(snapshot.tree), *private_paths(space.store, snapshot)}
            assert all(after[path] == expected[path] for path in with_parents(held))
            space.restore(plan.present)
            assert files(contents(space.root)) == before


def _fits_a_tree(files):
    return not any(path.startswith(f"{other}/") for path in files for other in files)


trees = st.dictionaries(paths, st.sampled_from("123"), min_size=1, max_size=5).filter(_fits_a_tree)


@settings(max_examples=10)
@given(targets=st.lists(trees, min_size=2, max_size=2))
def test_each_file_of_a_tree_from_linux_is_restored_or_reported(mac, targets):
    with tempfile.TemporaryDirectory() as base:
        space = Space(Path(base), tempfile.mkdtemp(dir=mac))
        for files in targets:
            plan = plan_restore(
                space.folder, space.snapshot(), from_linux(space, files), partly=True
            )
            restore(space.folder, plan)
            assert space.snapshot().tree == plan.target.tree
            for path in files.keys() - plan.collisions.keys():
                assert (space.root / path).read_text() == files[path]
