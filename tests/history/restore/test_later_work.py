"""Work done during a restore, after its crash, or between a rewind and its redo is not lost."""

import errno
import os
import random
import shutil

import pytest

from korg.errors import KorgError
from korg.history.authorship.blaming import blame
from korg.history.read.interrupted import interrupted_restore
from korg.history.read.timeline import Timeline
from korg.history.restore import flow
from korg.history.restore.conflicts import Conflicted
from korg.workspace.scan import storing
from tests.history.recordings import (
    changed,
    finish_restore,
    redo,
    rewind_to,
    step,
    undo,
    undo_restore,
)
from tests.history.worlds import World, edit_by_hand, files, run_step
from tests.support.folders import contents, write
from tests.workspace.support import interrupt_at

SEEDS = int(os.environ.get("KORG_TEST_SEEDS", 4))


class Stopped(OSError):
    pass


def stop_rewind(recorder, seq, call, meanwhile, *, crash=False):
    """Rewinds, and before that system call lets the user work, then stops. False if it ended."""
    restore = flow.restore

    def stop(*_):
        raise Stopped

    def work():
        calls.undo()
        meanwhile()
        stop()

    def stopping(*args):
        patch.setattr(flow, "restore", restore)
        interrupt_at(call, work, calls.setattr)
        try:
            restore(*args)
        finally:
            calls.undo()

    with pytest.MonkeyPatch.context() as patch, pytest.MonkeyPatch.context() as calls:
        patch.setattr(flow, "restore", stopping)
        if crash:
            patch.setattr(flow, "_roll_back", stop)
        try:
            rewind_to(recorder, seq)
        except (Stopped, KorgError):
            return True
    return False


def visible(folder):
    return {path: entry for path, entry in contents(folder).items() if "korg-tmp" not in path}


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("ending", ["rollback", "abort", "continue"])
def test_any_edit_at_any_moment_of_a_restore_stays(folder, recorder, seed, ending):
    world, seen = World(recorder, f"{ending}{seed}"), []
    write(folder, {".gitignore": ".env\n!.env/\n"} if seed % 2 else {})
    seq = [run_step(world) for _ in range(8)][3]
    then, now = world.states[seq], contents(folder)

    def edit():
        seen.append(visible(folder))
        if seed % 4:
            edit_by_hand(world)
        seen.append(visible(folder))

    if not stop_rewind(recorder, seq, world.dice.randrange(14), edit, crash=ending != "rollback"):
        assert contents(folder) == then
        return
    if ending != "rollback":
        recover = finish_restore if ending == "continue" else undo_restore
        recover(recorder, interrupted_restore(recorder.project))
    assert interrupted_restore(recorder.project) is None
    (found, left), goal, result = seen, then if ending == "continue" else now, contents(folder)
    edited = {path for path in {*found, *left} if found.get(path) != left.get(path)}
    if not edited:
        assert result == goal
    for path in {*goal, *result, *left}:
        near = [each for each in edited if f"{path}/".startswith(f"{each}/") or path in each]
        # After a crash, an edit that equals one end of the restore cannot be told from its own.
        ambiguous = ending != "rollback" and left.get(path) in (then.get(path), now.get(path))
        if not near:
            assert result.get(path) == goal.get(path), path
        elif files(found).get(path) != files(left).get(path) and not ambiguous:
            assert files(result).get(path) == files(left).get(path), path


def test_a_rollback_leaves_what_the_user_did_to_folders_and_deletions(folder, recorder):
    seq = step(recorder, {"dir/a": "1", "made/b": "1", "mode/c": "1", "z": "1"}).seq
    shutil.rmtree(folder / "made")
    (folder / "mode").chmod(0o750)
    step(recorder, {"dir/a": "2", "dir/extra": "2", "one": "2", "two": "2", "z": "2"})

    def edit():
        assert not (folder / "dir/extra").exists()
        shutil.rmtree(folder / "dir")
        (folder / "two").unlink()
        (folder / "mode").chmod(0o711)
        (folder / "made").mkdir()

    assert stop_rewind(recorder, seq, 1, edit)
    assert sorted(contents(folder)) == ["made", "mode", "mode/c", "one", "z"]
    assert contents(folder)["mode"] == ("folder", 0o711)


def credits(recorder, path):
    return [line.seq for line in blame(recorder.project, path)]


@pytest.mark.parametrize("recover", [finish_restore, undo_restore])
def test_a_step_after_the_crash_stays_live_and_keeps_its_credit(folder, recorder, recover):
    old, new = (step(recorder, {"a": text, "b": text}).seq for text in "12")
    assert stop_rewind(recorder, old, 5, lambda: None, crash=True)
    assert [(folder / name).read_text() for name in "ab"] == ["1", "2"]
    later = step(recorder, {"later": "work"}).seq
    event, finished = (
        recover(recorder, interrupted_restore(recorder.project)),
        recover is finish_restore,
    )
    assert "later" not in changed(recorder, event)
    live = Timeline(recorder.ledger).is_live
    assert (live(old), live(new), live(later)) == (True, not finished, True)
    assert [credits(recorder, name) for name in ("a", "later")] == [
        [old if finished else new],
        [later],
    ]
    if finished:
        redo(recorder)
    assert [(folder / name).read_text() for name in ("a", "b", "later")] == ["2", "2", "work"]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_redo_merges_so_that_live_steps_are_those_whose_lines_are_there(folder, recorder, seed):
    """Each step fills a slot of its own, so no redo conflicts, and the model is a set of steps."""
    dice, path = random.Random(seed), folder / "slots"
    base = step(recorder, {"slots": "".join(f"free {n}\n{n}\n{n}.\n" for n in range(16))}).seq
    slots, live, rewinds, states = {}, set(), [], {base: (set(), contents(folder))}
    for number in range(16):
        action = dice.choice(["step", "step", "rewind", "redo"])
        if action == "rewind":
            target = dice.choice(list(states))
            seq = rewind_to(recorder, target).seq
            rewinds.append((live, states[target][0]))
            live = states[target][0]
            assert contents(folder) == states[target][1]
        elif action == "redo" and rewinds:
            seq, (found, left) = redo(recorder).seq, rewinds.pop()
            live = found | live - left
        else:
            seq = step(
                recorder, {"slots": path.read_text().replace(f"free {number}\n", "set\n")}
            ).seq
            slots[seq], live = number, live | {seq}
        states[seq] = live, contents(folder)
        assert set(filter(Timeline(recorder.ledger).is_live, slots)) == live
        writers = {slots[each]: each for each in live}
        assert credits(recorder, "slots")[::3] == [writers.get(n, base) for n in range(16)]
        assert path.read_text().count("set") == len(live)


def test_both_sides_of_a_merged_redo_can_be_undone(folder, recorder):
    base = step(recorder, {".gitignore": ".env\n", "a": "1", "gone": "1"}).seq
    redone = step(recorder, {"a": "2"}).seq
    rewind_to(recorder, base)
    later = step(recorder, {"new": "later"}, remove=["gone"]).seq
    write(folder, {".env": "KEY=by-hand"})
    assert changed(recorder, redo(recorder)) == {"a": "modified"}
    assert sorted(contents(folder)) == [".env", ".gitignore", "a", "new"]
    undo(recorder, [redone, later])
    assert sorted(contents(folder)) == [".env", ".gitignore", "a", "gone"]
    assert (folder / "a").read_text() == "1"


def test_redo_keeps_an_edit_that_no_snapshot_shows(folder, recorder):
    base = step(recorder, {".gitignore": "out.log\n"}).seq
    step(recorder, {".gitignore": "", "out.log": "the step's"})
    rewind_to(recorder, base)
    write(folder, {"out.log": "edited while ignored"})
    redo(recorder)
    assert [path.read_text() for path in sorted(folder.iterdir())] == ["", "edited while ignored"]


@pytest.mark.parametrize("path", ["a", ".env"])
def test_a_redo_that_conflicts_changes_nothing(folder, recorder, path):
    base = step(recorder, {".gitignore": ".env\n", "a": "1", ".env": "1"}).seq
    step(recorder, {"a": "2", ".env": "2"})
    rewind_to(recorder, base)
    write(folder, {path: "mine"})
    before, tip = contents(folder), recorder.ledger.last().seq
    with pytest.raises(Conflicted) as caught:
        redo(recorder)
    assert [conflict.path for conflict in caught.value.conflicts] == [path]
    assert (contents(folder), recorder.ledger.last().seq) == (before, tip)


def test_redo_removes_a_file_that_could_not_be_read_just_after_the_rewind(
    folder, recorder, monkeypatch
):
    base = step(recorder, {"a": "1", "gone": "1"}).seq
    step(recorder, {"a": "2"}, remove=["gone"])
    read = storing.read_entry

    def failing(name, *args):
        if name == b"gone":
            raise OSError(errno.EIO, "Input/output error")
        return read(name, *args)

    with monkeypatch.context() as patch:
        patch.setattr(storing, "read_entry", failing)
        rewind_to(recorder, base)
    redo(recorder)
    assert sorted(contents(folder)) == ["a"]
