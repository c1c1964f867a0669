import os
import random
import shutil

import pytest

from korg.errors import KorgError, Refusal
from korg.history.events import WorkerStarted
from korg.history.read.timeline import Timeline
from korg.history.record.calls import Call, EventContext
from korg.history.restore.conflicts import Conflicted
from korg.history.restore.rewind import target_after, target_before
from korg.history.restore.undoable import steps_of_session
from tests.history.recordings import (
    SHELL,
    plan_undo,
    preview,
    preview_paths,
    redo,
    rewind_paths,
    rewind_to,
    session,
    step,
    undo,
)
from tests.support.folders import contents, write
from tests.support.histories import record_raw


def text(**edits):
    return "".join(edits.get(letter, letter) + "\n" for letter in "abcdefghijkl")


def did(recorder, action):
    begun = recorder.start(SHELL)
    action()
    return recorder.finish(begun, {}, True, 0)


def conflicts(recorder, *seqs):
    before, tip = contents(recorder.project.root), recorder.ledger.last().seq
    with pytest.raises(Conflicted) as caught:
        undo(recorder, seqs)
    assert (contents(recorder.project.root), recorder.ledger.last().seq) == (before, tip)
    return caught.value.conflicts


def test_later_steps_and_unrecorded_edits_stay_and_a_second_undo_is_refused(folder, recorder):
    write(folder, {"f": text()})
    wrong = step(recorder, {"f": text(b="wrong"), "new/file": "x"})
    later = step(recorder, {"f": text(b="wrong", f="later")})
    write(folder, {"f": text(b="wrong", f="later", k="mine"), "new/mine": "y"})
    present = contents(folder)
    with session(folder) as user:
        event = undo(user, [wrong.started])
    assert event.body["undoes"] == [wrong.seq]
    assert (folder / "f").read_text() == text(f="later", k="mine")
    assert os.listdir(folder / "new") == ["mine"]
    assert Timeline(recorder.ledger).is_live(later.seq)
    flags = preview(recorder, target_after(recorder.ledger, wrong.seq)).flags
    assert flags["new/file"].text == f"changed by the undo at event {event.seq}"
    with pytest.raises(Refusal, match=f"already undone by event {event.seq}"):
        undo(recorder, [wrong.seq])
    assert redo(recorder).body["undoes"] == [event.seq]
    assert contents(folder) == present
    with pytest.raises(Refusal, match="no rewind or undo"):
        redo(recorder)
    assert plan_undo(recorder, [wrong.seq]).details["merged"] == ["f"]


def test_a_conflict_names_the_lines_and_only_the_event_that_touched_them(folder, recorder):
    write(folder, {"f": text(), "image": b"\0a", ".gitignore": ".env", ".env": "KEY=one\n"})
    wrong = step(recorder, {"f": text(e="wrong"), "image": b"\0b", ".env": "KEY=two\n", "ok": ""})
    step(recorder, {"f": text(a="a\nmore", e="wrong")})
    guilty = step(recorder, {"f": text(a="a\nmore", e="worse"), ".env": "KEY=three\n"})
    write(folder, {"image": b"\0c"})
    found = conflicts(recorder, wrong.seq)
    assert {c.path: (c.lines, [a.seq for a in c.authors]) for c in found} == {
        "f": ([(6, 6)], [guilty.seq]),
        ".env": ([(1, 1)], [guilty.seq]),
        "image": ([], [None]),
    }
    assert "KEY" not in repr(found)


def test_renames_are_followed_whether_later_or_the_steps_own(folder, recorder):
    write(folder, {"old": text()})
    edit = step(recorder, {"old": text(b="wrong")})
    move = step(recorder, {"lib/new": text(b="wrong", k="moved")}, remove=["old"])
    undo(recorder, [edit.seq])
    assert (folder / "lib/new").read_text() == text(k="moved")
    undo(recorder, [move.seq])
    assert list(contents(folder)) == ["old"]
    assert (folder / "old").read_text() == text()


def test_a_later_chmod_stays_and_a_file_in_a_folders_place_conflicts(folder, recorder):
    write(folder, {"f": "one", "d/x": "x"})
    edit = step(recorder, {"f": "two"})
    (folder / "f").chmod(0o700)
    undo(recorder, [edit.seq])
    assert contents(folder)["f"] == ("file", 0o700, b"one")
    removal = did(recorder, lambda: shutil.rmtree(folder / "d"))
    later = step(recorder, {"d": "a file now"})
    [conflict] = conflicts(recorder, removal.seq)
    assert (conflict.path, [author.seq for author in conflict.authors]) == ("d/x", [later.seq])


def test_ignore_rules_roll_back_and_nothing_that_they_shielded_is_deleted(folder, recorder):
    write(folder, {".gitignore": "data/\n", "data/big": "mine", "notes": "mine"})
    rules = step(recorder, {".gitignore": "notes\nout/\n"})
    write(folder, {"out/made": "later"})
    files = {path: entry for path, entry in contents(folder).items() if path != ".gitignore"}
    event = undo(recorder, [rules.seq])
    assert (folder / ".gitignore").read_text() == "data/\n"
    assert files.items() <= contents(folder).items()
    undo(recorder, [event.seq])
    assert files.items() <= contents(folder).items()


def test_a_file_ignored_since_is_merged_and_a_deleted_ignored_one_is_named(folder, recorder):
    write(folder, {"f": text(), "a.log": "x", ".gitignore": "a.log\n"})
    edit = step(recorder, {"f": text(b="wrong")}, remove=["a.log"])
    step(recorder, {".gitignore": "a.log\nf\n", "f": text(b="wrong", k="later")})
    assert plan_undo(recorder, [edit.seq]).plan.vanished == ["a.log"]
    event = undo(recorder, [edit.seq])
    assert (folder / "f").read_text() == text(k="later")
    undo(recorder, [event.seq])
    assert (folder / "f").read_text() == text(b="wrong", k="later")


def test_a_session_is_undone_whole_or_not_at_all(folder, recorder):
    write(folder, {"f": text()})
    step(recorder, {"f": text(b="one")})
    with session(folder) as other:
        step(other, {"f": text(b="one", k="theirs")})
        idle = step(other)
        outer = recorder.start(SHELL)
        write(folder, {"f": text(b="two", k="theirs")})
        inner = step(recorder, {"f": text(b="three", k="theirs"), "g": "g"})
        recorder.finish(outer, {}, True, 0)
        clash = step(other, {"g": "theirs"})
    with pytest.raises(Refusal, match="holds no change"):
        undo(recorder, [idle.seq])
    own = steps_of_session(recorder.project, recorder.session)
    assert inner.seq in own
    assert [conflict.path for conflict in conflicts(recorder, *own)] == ["g"]
    rewind_to(other, clash.started)
    assert plan_undo(recorder, own).details["shared_with"] == []
    undo(other, own)
    assert contents(folder).keys() == {"f"}
    assert (folder / "f").read_text() == text(k="theirs")
    assert steps_of_session(recorder.project, recorder.session) == []


def test_rewinds_and_outside_edits_are_undone_and_other_events_get_an_answer(folder, recorder):
    prompt = recorder.prompt("go")
    made = step(recorder, {"a": "a"})
    back = rewind_to(recorder, prompt.seq)
    write(folder, {"mine": "x"})
    undo(recorder, [back.seq])
    assert contents(folder).keys() == {"a", "mine"}
    undo(recorder, [recorder.ledger.last(type="FilesChanged").seq])
    assert contents(folder).keys() == {"a"}
    running = recorder.start(SHELL).start
    answers = {prompt.seq: "a prompt", 1: "no file", made.seq: "abandoned", running.seq: "running"}
    for seq, answer in answers.items():
        with pytest.raises(Refusal, match=answer):
            plan_undo(recorder, [seq])


def test_a_step_in_a_worktree_points_at_its_landing(recorder):
    branch, opened = recorder.open_branch(recorder.folder, WorkerStarted.like({}), EventContext())
    candidate = record_raw(recorder, "Candidate", {}, EventContext(branch=branch))
    landing = recorder.call(Call("korg:leader", "land", {"candidate": candidate.seq}), {})
    with pytest.raises(Refusal, match="worktree") as caught:
        plan_undo(recorder, [opened.seq])
    assert f"korg undo {landing.seq}" in caught.value.hint


def scramble(folder, rng):
    for _ in range(4):
        path = folder / rng.choice(["a", "a/b", "a/b/c", "d", "d/.env", ".env"])
        kind = rng.choice(["file", "file", "link", "folder", "gone", "chmod"])
        if any(up.is_symlink() or up.is_file() for up in path.parents if folder in up.parents):
            continue
        if kind == "chmod":
            if path.exists() and not path.is_symlink():
                path.chmod(rng.choice([0o700, 0o750]))
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "file":
            path.write_bytes(rng.choice([b"same\n", b"\0" + rng.randbytes(3)]))
        elif kind == "link":
            path.symlink_to(f"nowhere{rng.randrange(9)}")
        elif kind == "folder" and path.name != ".env":
            path.mkdir()


@pytest.mark.parametrize("seed", range(int(os.environ.get("KORG_TEST_SEEDS", 5))))
def test_undoing_any_steps_and_restoring_every_path_are_exact(folder, recorder, seed):
    rng = random.Random(seed)
    write(folder, {".gitignore": ".env\n"})
    scramble(folder, rng)
    first = contents(folder)
    seqs = [did(recorder, lambda: scramble(folder, rng)).seq for _ in range(3)]
    seqs.append(step(recorder, {"last": "x"}).seq)
    last = contents(folder)
    event = undo(recorder, seqs)
    assert contents(folder) == first
    undo(recorder, [event.seq])
    assert contents(folder) == last
    rewind_paths(recorder, target_before(recorder.ledger, seqs[0]), ["."])
    assert contents(folder) == first


def test_only_the_named_paths_are_restored(folder, recorder):
    write(folder, {"src/a": "old", "src/gone": "x", "src2/b": "old", ".gitignore": "*.log\n"})
    files = {"src/a": "new", "src/made": "", "src2/b": "new", "src/x.log": "", ".gitignore": ""}
    wrong = step(recorder, files, remove=["src/gone"])
    target, present = target_before(recorder.ledger, wrong.seq), contents(folder)
    event, done = rewind_paths(recorder, target, ["src"])
    assert sorted(os.listdir(folder / "src")) == ["a", "gone", "x.log"]
    assert done.plan.kept == ["src/x.log"]
    assert [(folder / path).read_text() for path in ("src/a", "src2/b")] == ["old", "new"]
    assert Timeline(recorder.ledger).is_live(wrong.seq)
    with pytest.raises(Refusal, match="differs"):
        preview_paths(recorder, target, ["src"])
    with pytest.raises(KorgError, match="neither"):
        preview_paths(recorder, target, ["src2", "typo"])
    undo(recorder, [event.seq])
    assert contents(folder) == present
