import errno
import os
import shutil

import pytest

from korg.errors import KorgError, Refusal
from korg.history.read.interrupted import interrupted_restore
from korg.history.read.timeline import Timeline
from korg.history.restore import flow
from korg.history.restore.flow import Recovery
from tests.history.recordings import (
    changed,
    finish_restore,
    killed,
    redo,
    rewind_to,
    session,
    step,
    undo_restore,
)
from tests.support.folders import contents, write

DEATHS = {
    "before the first file": "die_at(flow, 'restore', 1)",
    "with a file staged": "die_at(os, 'fchmod', 1)",
    "between two files": "die_at(Writer, '_replace', 3)",
    "before the closing event": "die_at(flow, 'with_changes', 1)",
}


@pytest.fixture
def story(folder, recorder):
    """A seq, the folder at that seq, and the folder now. `build/x` is ignored by a newer rule."""
    seq = step(recorder, {"a": "1", "b/c": "1", "d": "1", "app.db": "1", "gone": "1"}).seq
    write(folder, {"build/x": "precious"})
    then = contents(folder)
    shutil.rmtree(folder / "build")
    newer = {"a": "2", "b/c": "2", "d": "2", "app.db": "2", "new/e": "2", "build/x": "precious"}
    step(recorder, newer | {".gitignore": "build/\napp.db\n"}, remove=["gone"])
    return seq, then, contents(folder)


def kill(folder, death, action):
    imports = (
        "from korg.history.restore import flow\nfrom korg.workspace.restore.writer import Writer\n"
    )
    killed(folder, f"{imports}{DEATHS[death]}\nwith session(folder) as r:\n {action}")


@pytest.mark.parametrize("death", DEATHS)
def test_a_killed_rewind_is_reported_and_can_be_finished(folder, recorder, story, death):
    seq, then, now = story
    assert interrupted_restore(recorder.project) is None
    kill(folder, death, f"rewind_to(r, {seq})")
    closing = finish_restore(recorder, interrupted_restore(recorder.project))
    assert (contents(folder), interrupted_restore(recorder.project)) == (then, None)
    assert (closing.type, closing.body["target_seq_id"]) == ("LedgerRewind", seq)
    assert {"a", "b/c", "d", "gone", "new/e"} <= changed(recorder, closing).keys()
    redo(recorder)
    assert contents(folder) == now


@pytest.mark.parametrize("death", DEATHS)
def test_a_killed_rewind_can_be_undone(folder, recorder, story, death):
    seq, _, now = story
    last = recorder.ledger.last().seq
    kill(folder, death, f"rewind_to(r, {seq})")
    undo_restore(recorder, interrupted_restore(recorder.project))
    assert (contents(folder), interrupted_restore(recorder.project)) == (now, None)
    assert Timeline(recorder.ledger).is_live(last)


def test_a_killed_recovery_can_be_recovered_once_and_keeps_edits_made_since(
    folder, recorder, story
):
    seq, _, now = story
    kill(folder, "between two files", f"rewind_to(r, {seq})")
    intent = interrupted_restore(recorder.project)
    write(folder, {"a": "typed after the crash"})
    kill(folder, "with a file staged", f"finish_restore(r, r.ledger.event({intent.seq}))")
    assert interrupted_restore(recorder.project).seq == intent.seq
    undo_restore(recorder, intent)
    assert contents(folder) == now | {"a": (*now["a"][:2], b"typed after the crash")}
    with pytest.raises(Refusal, match="meanwhile"):
        finish_restore(recorder, intent)


def test_undoing_a_second_killed_rewind_reports_the_first_again(folder, recorder, story):
    seq, _, now = story
    for death in ("between two files", "before the closing event"):
        kill(folder, death, f"rewind_to(r, {seq})")
    for _ in range(2):
        undo_restore(recorder, interrupted_restore(recorder.project))
    assert (contents(folder), interrupted_restore(recorder.project)) == (now, None)


def fail_replacing(monkeypatch, name, error, times=1, spared=0):
    replace, left = os.replace, [error] * times + [None] * spared

    def faulty(source, target, **folders):
        if target in name and left and (due := left.pop()):
            raise due
        replace(source, target, **folders)

    monkeypatch.setattr(os, "replace", faulty)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "Disk full"), KeyboardInterrupt()])
def test_a_failed_restore_is_rolled_back(folder, recorder, story, monkeypatch, error):
    seq, _, now = story
    fail_replacing(monkeypatch, ["d"], error)
    with pytest.raises((KorgError, KeyboardInterrupt)):
        rewind_to(recorder, seq)
    assert (contents(folder), interrupted_restore(recorder.project)) == (now, None)
    closing = recorder.ledger.last()
    assert (closing.type, changed(recorder, closing)) == ("RestoreUndone", {})
    assert recorder.ledger.last(type="Gap") is None


def test_a_rollback_that_fails_too_is_reported_while_its_session_lives(
    folder, recorder, story, monkeypatch
):
    seq, _, now = story
    with monkeypatch.context() as patch:
        fail_replacing(patch, ["d", "a"], OSError(errno.EIO, "I/O error"), times=9, spared=1)
        with pytest.raises(KorgError):
            rewind_to(recorder, seq)
    with session(folder) as other:
        undo_restore(other, interrupted_restore(other.project))
    assert contents(folder) == now


def test_an_edit_just_before_the_first_write_is_left_in_place(folder, recorder, story, monkeypatch):
    seq, _, now = story
    restore = flow.restore

    def raced(*args):
        write(folder, {"d": "typed just now"})
        monkeypatch.setattr(flow, "restore", restore)
        restore(*args)

    monkeypatch.setattr(flow, "restore", raced)
    with pytest.raises(Refusal, match="changed just now"):
        rewind_to(recorder, seq)
    assert contents(folder) == now | {"d": (*now["d"][:2], b"typed just now")}
    assert interrupted_restore(recorder.project) is None


def test_a_lost_object_refuses_the_rewind_before_any_change(folder):
    with session(folder) as recorder:
        call = step(recorder, {"a": "1", "b": "1"})
        step(recorder, {"a": "2", "b": "2"})
    oid, now = call.body["changes"][1]["after"], contents(folder)
    (recorder.project.path / "snapshots.git" / "objects" / oid[:2] / oid[2:]).unlink()
    with session(folder) as recorder, pytest.raises(Refusal):
        rewind_to(recorder, call.seq)
    assert contents(folder) == now


@pytest.mark.parametrize("finish", [True, False])
def test_a_recovery_tells_edits_made_since_from_the_restores_own(folder, recorder, story, finish):
    kill(folder, "between two files", f"rewind_to(r, {story[0]})")
    write(folder, {"d": "by hand", "notes": "new"})
    shown = flow.preview(recorder, Recovery(interrupted_restore(recorder.project), finish))
    assert (shown.details["edited"], bool(shown.unrestored)) == (["d"], finish)
    assert shown.plan.paths
    assert {"d", "notes"}.isdisjoint(shown.plan.paths)
