"""A rewind changes a private file only through the steps that it takes back or brings back."""

import random

import pytest

from korg.history.events import Actor
from korg.history.read import dropped_seqs
from korg.history.restore import (
    PathRestore,
    Rewind,
    apply,
    create_checkpoint,
    next_redo,
    target_after,
    target_before,
)
from korg.history.storage.gc import collect
from korg.history.storage.retention import plan_drop
from tests.history.recordings import session, step, undo
from tests.support.folders import remove, write
from tests.support.histories import shell

IGNORE = {".gitignore": ".env*\n"}


@pytest.fixture
def start(recorder, folder):
    write(folder, IGNORE | {".env": "0", ".env.mine": "0", ".env.old": "0", "app": "0"})
    return step(recorder, {}).seq


def rewind(recorder, seq, *paths):
    target = target_after(recorder.ledger, seq)
    return apply(recorder, PathRestore(target, paths) if paths else Rewind(target), Actor.CLI)


def private(folder):
    return {path.name: path.read_text() for path in folder.glob(".env*")}


@pytest.mark.parametrize("recorded", [True, False])
def test_what_only_the_user_changed_stays(recorder, folder, start, recorded):
    step(recorder, {".env": "agent", ".env.made": "agent", "app": "agent"})
    write(folder, {".env.mine": "mine", ".env.new": "mine"})
    remove(folder / ".env.old")
    if recorded:
        step(recorder, {})
    done = rewind(recorder, start).preview
    assert private(folder) == {".env": "0", ".env.mine": "mine", ".env.new": "mine"}
    assert done.stays == [".env.mine", ".env.new", ".env.old"]
    assert (done.plan.paths, done.flags.get(".env")) == ([".env", ".env.made", "app"], None)


def test_data_added_after_the_target_comes_back_from_the_step_that_deleted_it(
    recorder, folder, start
):
    write(folder, {".env.new": "mine", ".env": "rotated"})
    step(recorder, {".env": "agent"}, remove=[".env.new"])
    rewind(recorder, start)
    assert (private(folder)[".env.new"], private(folder)[".env"]) == ("mine", "rotated")


def test_an_edit_after_a_steps_is_flagged_and_redo_returns_it(recorder, folder, start):
    step(recorder, {".env": "agent"})
    write(folder, {".env": "mine"})
    assert "you?" in rewind(recorder, start).preview.flags[".env"].text
    assert private(folder)[".env"] == "0"
    write(folder, {".env.mine": "since"})
    apply(recorder, next_redo(recorder.project), Actor.CLI)
    assert (private(folder)[".env"], private(folder)[".env.mine"]) == ("mine", "since")


def test_an_abandoned_future_brings_back_only_its_steps(recorder, folder, start):
    future = step(recorder, {".env": "first try"}).seq
    back = rewind(recorder, start).event
    step(recorder, {".env.old": "second try"})
    write(folder, {".env.mine": "mine"})
    rewind(recorder, future)
    assert private(folder) == {".env": "first try", ".env.mine": "mine", ".env.old": "0"}
    rewind(recorder, start)
    apply(recorder, Rewind(target_before(recorder.ledger, back.seq)), Actor.CLI)
    assert private(folder) == {".env": "first try", ".env.mine": "mine", ".env.old": "0"}


def test_a_step_that_was_undone_gives_no_reason_to_touch_a_file(recorder, folder, start):
    undo(recorder, [step(recorder, {".env": "agent"}).seq])
    write(folder, {".env": "mine"})
    assert rewind(recorder, start).preview.plan.paths == []


def test_a_private_file_that_is_named_is_restored(recorder, folder, start):
    step(recorder, {"app": "agent"})
    write(folder, {".env": "mine", ".env.mine": "mine"})
    assert rewind(recorder, start, ".").preview.plan.paths == ["app"]
    assert rewind(recorder, start, ".env").preview.plan.paths == [".env"]


def test_the_users_folders_stay_as_the_user_left_them(korg, folder):
    write(folder, {".gitignore": "data/\n", "data/old/a": "0", "data/b": "0"})
    seq = shell(korg, "mkdir data/made; echo 1 > data/made/c; rm data/b")
    remove(folder / "data/old")
    write(folder, {"data/new/d": "mine"})
    said = korg("rewind", "--before", seq).stdout
    assert sorted(path.name for path in (folder / "data").iterdir()) == ["b", "new"]
    assert "as no step changed them: data/new/d, data/old/a\n" in said


def test_a_checkpoint_works_once_gc_has_dropped_the_snapshots_since(korg, folder):
    write(folder, IGNORE | {".env": "0"})
    with session(folder) as recorder:
        create_checkpoint(recorder, "good")
        first, *_ = (step(recorder, {name: "1"}).seq for name in (".env", ".env.made", "a"))
    with session(folder) as recorder:
        collect(recorder.project, plan_drop(recorder.project, -60, Actor.CLI))
        assert first in dropped_seqs(recorder.ledger)
    korg("checkpoints", "restore", "good")
    assert private(folder) == {".env": "0"}


@pytest.mark.parametrize("seed", range(3))
def test_any_walk_through_history_restores_the_steps_files_and_spares_the_users(
    recorder, folder, start, seed
):
    chance, mine = random.Random(seed), "0"
    moments = {start: private(folder)}
    for turn in range(16):
        kind = chance.choice(["step", "step", "user", "rewind", "rewind"])
        if kind == "user":
            write(folder, {".env.mine": (mine := str(turn))})
            continue
        if kind == "step":
            name = chance.choice([".env", ".env.old", ".env.made"])
            gone = name in private(folder) and chance.random() < 0.3
            seq = step(recorder, {name: str(turn)}, remove=[name] * gone).seq
        else:
            seq = rewind(recorder, target := chance.choice(list(moments))).event.seq
            assert private(folder) == moments[target] | {".env.mine": mine}
        moments[seq] = private(folder)
