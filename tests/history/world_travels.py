"""Undo, path rewinds, checkpoints, forks, blame and gc, each checked against a `World`."""

from pathlib import PurePath

import pytest

from korg.errors import KorgError, Refusal
from korg.history.authorship.blaming import blame
from korg.history.forks.lifecycle import create_fork
from korg.history.proof.verification import verify_project
from korg.history.restore.checkpoints import create_checkpoint
from korg.history.restore.conflicts import Conflicted
from korg.history.restore.rewind import checkpoint_target, target_after
from korg.history.restore.undoable import steps_of_session
from korg.history.storage.gc import collect
from tests.history.recordings import land_fork, rewind, rewind_paths, session, undo
from tests.history.worlds import edit_by_hand, files, run_step
from tests.support.folders import contents, remove

JOURNAL = "journal"


def fresh_name(world, word):
    return f"{word}-{len(world.states)}"


def undone(world, seqs, expected):
    before, event = contents(world.root), undo(world.recorder, seqs)
    world.restored(event, before, expected)
    return event.seq


def undo_any_step(world):
    """Whatever came since: what the step left alone stays, and so does everything if refused."""
    for seq in world.dice.sample(list(world.steps), 2):
        found, left = map(files, world.steps[seq])
        before, tip = contents(world.root), world.recorder.ledger.last().seq
        try:
            event = undo(world.recorder, [seq])
        except Refusal:
            assert (contents(world.root), world.recorder.ledger.last().seq) == (before, tip)
            continue
        was, after = files(before), contents(world.root)
        touched = {path for path in {*found, *left} if found.get(path) != left.get(path)}
        if all(was.get(path) == left.get(path) for path in touched):
            others = {path: entry for path, entry in was.items() if path not in touched}
            assert files(after) == others | {path: found[path] for path in touched & found.keys()}
        else:
            # Later edits are merged and renames followed, so only the step's bystanders are known.
            for path in found.keys() - touched:
                assert files(after).get(path) == was.get(path), path
        world.restored(event, before, after)
        undone(world, [event.seq], before)


def undo_the_last_step(world):
    seq = run_step(world)
    before, after = world.steps[seq]
    if before != after:
        undone(world, [undone(world, [seq], before)], after)


def undo_a_session(world):
    """The user's own edit, between its steps, stays."""
    before, mine = contents(world.root), world.root / fresh_name(world, "mine")
    with session(world.root) as other:
        run_step(world, recorder=other)
        mine.write_text("by hand\n")
        kept = {mine.name: contents(world.root)[mine.name]}
        run_step(world, lambda _: mine.with_suffix(".new").write_text("new\n"), other)
    undone(world, steps_of_session(world.recorder.project, other.session), before | kept)


def meet_a_conflict(world):
    path = world.root / fresh_name(world, "contested")
    seq = run_step(world, lambda _: path.write_text("the step's\n"))
    path.write_text("the user's\n")
    before = contents(world.root)
    with pytest.raises(Conflicted) as caught:
        undo(world.recorder, [seq])
    assert [conflict.path for conflict in caught.value.conflicts] == [path.name]
    assert contents(world.root) == before


def rewind_a_path(world):
    seq, before = world.dice.choice(list(world.states)), contents(world.root)
    then = world.states[seq]
    differing = {p for p in {*then, *before} if then.get(p) != before.get(p)}
    name = world.dice.choice(sorted(PurePath(p).parts[0] for p in differing) or ["a"])
    expected = {p: entry for p, entry in before.items() if PurePath(p).parts[0] != name}
    expected |= {p: entry for p, entry in then.items() if PurePath(p).parts[0] == name}
    target = target_after(world.recorder.ledger, seq)
    if differing:
        world.restored(rewind_paths(world.recorder, target, [name])[0], before, expected)
    else:
        with pytest.raises(KorgError):
            rewind_paths(world.recorder, target, [name])
        world.catch_up()


def name_a_checkpoint(world):
    name, seq = fresh_name(world, "point"), world.dice.choice([None, *world.states][::4])
    world.checkpoints[name] = world.states[seq] if seq else contents(world.root)
    create_checkpoint(world.recorder, name, seq)
    world.catch_up()


def restore_checkpoint(world, name=None):
    if not world.checkpoints:
        name_a_checkpoint(world)
    name, before = name or world.dice.choice(list(world.checkpoints)), contents(world.root)
    event, _ = rewind(world.recorder, checkpoint_target(world.recorder.project, name))
    world.restored(event, before, world.checkpoints[name])
    world.rewinds.append((before, world.checkpoints[name]))


def fork_and_apply(world):
    """Only what was done in the fork comes back."""
    seq, name = world.dice.choice(list(world.states)), fresh_name(world, "fork")
    before = contents(world.root)
    with create_fork(world.recorder.project, seq, world.root.with_name(name)) as fork:
        world.catch_up()
        assert contents(fork.root) == world.states[seq]
        assert contents(world.root) == before
        (fork.root / name).write_text("from the fork\n")
        event = land_fork(world.recorder, fork)
        # A file that lands gets the permissions that are usual in its new folder.
        bits = contents(world.root)[name][1]
        world.restored(event, before, before | {name: ("file", bits, b"from the fork\n")})
        assert verify_project(fork).valid


def journal_lines(world):
    """None unless it is still a file of lines that steps wrote."""
    kind, *_, data = contents(world.root).get(JOURNAL, ("gone", None))
    lines = data.decode(errors="replace").splitlines(True) if kind == "file" else []
    return lines if lines and set(lines) <= world.authors.keys() else None


def write_journal(world):
    lines, line = journal_lines(world) or [], fresh_name(world, "line") + "\n"
    lines.insert(world.dice.randint(0, len(lines)), line)
    if len(lines) == 1:
        remove(world.root / JOURNAL)
    world.authors[line] = run_step(
        world, lambda _: (world.root / JOURNAL).write_text("".join(lines))
    )


def blame_journal(world):
    """No rewind, undo or landing takes the credit for a line."""
    write_journal(world)
    found = blame(world.recorder.project, JOURNAL)
    expected = [(line, world.authors[line]) for line in journal_lines(world)]
    assert [(f"{line.text}\n", line.seq) for line in found] == expected


def pack(world):
    edit_by_hand(world)
    before, collected = contents(world.root), collect(world.recorder.project)
    assert (collected.problems, collected.snapshots_dropped, contents(world.root)) == (
        [],
        0,
        before,
    )


TRAVELS = [
    *(undo_any_step, undo_the_last_step, undo_a_session, meet_a_conflict, rewind_a_path),
    *(name_a_checkpoint, restore_checkpoint, fork_and_apply, write_journal, blame_journal, pack),
]
