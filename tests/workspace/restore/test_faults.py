import errno
import itertools
import os
import shutil
from dataclasses import replace

import pytest

from korg.errors import KorgError, Refusal
from korg.workspace.content import Content
from korg.workspace.objects.formats import encode_tree
from korg.workspace.restore import writer
from korg.workspace.restore.planner import plan_restore
from korg.workspace.restore.writer import restore
from korg.workspace.trees.meta import Meta, write_meta
from tests.support.folders import contents, write
from tests.workspace.support import interrupt_at, killed_at, loose_file, tree_of


def assert_refused(space, target, message):
    before = contents(space.root, skip=())
    with pytest.raises(Refusal, match=message):
        space.restore(target)
    assert contents(space.root, skip=()) == before


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(b"junk")])
def test_a_lost_object_is_refused_before_any_change(space, damage):
    first = space.snapshot({"a": "1", "z": "lost"})
    write(space.root, {"a": "2", "z": "3"})
    damage(loose_file(space.store, space.store.write_blob(b"lost")))
    assert_refused(space, first, "missing|damaged")


def test_a_damaged_copy_of_the_present_is_mended_before_the_file_goes(space):
    first = space.snapshot({"a": "1"})
    present = space.snapshot({"a": "only copy"})
    loose_file(space.store, space.store.write_blob(b"only copy")).write_bytes(b"junk")
    restore(space.folder, plan_restore(space.folder, present, first))
    space.restore(present)
    assert (space.root / "a").read_text() == "only copy"


@pytest.mark.parametrize("inside", ["x/venv/precious", "x/.git/HEAD", "x/deep/a.log"])
def test_a_folder_with_unrecorded_files_is_not_replaced(space, inside):
    first = space.snapshot({".gitignore": "venv\n*.log", "a": "1", "x": "file"})
    (space.root / "x").unlink()
    write(space.root, {"a": "2", "x/code": "", inside: "precious"})
    assert_refused(space, first, "no copy")


def test_a_special_file_is_not_replaced(space):
    first = space.snapshot({"x": "file"})
    (space.root / "x").unlink()
    os.mkfifo(space.root / "x")
    assert_refused(space, first, "special file")


@pytest.mark.parametrize(("path", "bits"), [("d/z", 0), ("d", 0), ("", 0o555)])
def test_a_place_that_is_closed_is_refused(unprivileged, path, bits):
    space = unprivileged
    first = space.snapshot({"a": "1", "d/z": "1"})
    write(space.root, {"a": "2", "d/z": "2"})
    (space.root / path).chmod(bits)
    with pytest.raises(Refusal, match="Cannot restore"):
        space.restore(first)
    assert (space.root / "a").read_text() == "2"


@pytest.mark.parametrize("name", ["..", ".git", "a/b", "."])
def test_a_tree_that_leaves_the_project_is_refused(space, name):
    present, inner = space.snapshot(), tree_of(space.store, {"config": "planted"})
    with space.store.batch() as batch:
        tree = batch.add("tree", encode_tree({name: ("40000", inner)}))
        meta = write_meta(batch, Meta(empty_folders=frozenset([f"{name}/../.."])))
    assert_refused(space, replace(present, tree=tree), "safe")
    assert_refused(space, replace(present, meta=meta), "unsafe")


def test_korgs_own_folder_is_never_written(space, monkeypatch):
    first = space.snapshot({"korg/key": "old"})
    write(space.root, {"korg/key": "real"})
    monkeypatch.setenv("KORG_HOME", str(space.root / "korg"))
    assert_refused(space, first, "its own data")


@pytest.mark.parametrize("path", ["edited", "added", "deleted"])
def test_a_file_that_changed_after_the_scan_is_not_overwritten(space, path):
    first = space.snapshot({"a": "1", "edited": "1", "deleted": "1"})
    (space.root / "deleted").unlink()
    present = space.snapshot({"a": "2", "edited": "2", "added": "2"})
    plan = plan_restore(space.folder, present, first)
    write(space.root, {path: "3"})
    before = contents(space.root)
    with pytest.raises(Refusal, match="changed just now"):
        plan_restore(space.folder, present, first)
    with pytest.raises(Refusal, match="changed just now"):
        restore(space.folder, plan)
    assert contents(space.root) == before


def test_a_file_that_changes_during_the_restore_is_not_overwritten(space, monkeypatch):
    first = space.snapshot({"a": "1", "b": "1"})
    write(space.root, {"a": "2", "b": "2"})
    plan = space.plan(first)
    interrupt_at(0, lambda: (space.root / "b").write_text("3"), monkeypatch.setattr)
    with pytest.raises(KorgError, match="changed just now") as raised:
        restore(space.folder, plan)
    assert not isinstance(raised.value, Refusal)
    assert (space.root / "b").read_text() == "3"


def test_a_write_that_did_not_hold_is_not_called_a_success(space, monkeypatch):
    first, stage = space.snapshot({"a": "right"}), writer._stage
    write(space.root, {"a": "2"})
    wrong = Content.of(b"x")
    monkeypatch.setattr(writer, "_stage", lambda fd, name, _, *rest: stage(fd, name, wrong, *rest))
    with pytest.raises(KorgError, match="does not hold"):
        space.restore(first)


@pytest.fixture
def rewind(space):
    """A plan with every kind of step, and the folder before and after it."""
    write(space.root, {"a": "1", "swap/x": "1", "other": "1", "out/a": "1", "new/deep/a": "1"})
    (space.root / "link").symlink_to("a")
    (space.root / "empty").mkdir(0o750)
    first, then = space.snapshot({".gitignore": ""}), contents(space.root)
    shutil.rmtree(space.root)
    write(space.root, {"a": "2", "swap": "2", "other/x": "2", "out/a": "2", ".gitignore": "out"})
    return space.plan(first), contents(space.root), then


@pytest.mark.parametrize("finish", [True, False])
def test_a_restore_killed_at_any_point_can_be_finished_or_undone(space, rewind, finish):
    plan, now, then = rewind
    for step in itertools.count():
        if not killed_at(step, lambda: restore(space.folder, plan)):
            break
        if finish:
            restore(space.folder, space.plan_recovery(plan.present, plan.target))
            assert contents(space.root) == then
        restore(space.folder, space.plan_recovery(plan.target, plan.present))
        assert contents(space.root) == now
    assert step > 30


def test_a_full_disk_at_any_point_can_be_rolled_back(space, rewind, monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    plan, now, then = rewind
    failures = 0
    while contents(space.root) != then:
        space.restore(plan.present)
        assert contents(space.root) == now
        with monkeypatch.context() as patch:
            interrupt_at(failures, full, patch.setattr)
            with pytest.raises(KorgError, match="No space"):
                restore(space.folder, plan)
        failures += 1
    assert failures > 30
