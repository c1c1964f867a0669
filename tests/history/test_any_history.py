"""After any history, a rewind to any seq gives that exact folder, and redo gives the present.

To cover a new operation, add a function of a `World` to `EDITS` or `ACTIONS` in worlds.py, or to
`TRAVELS` in world_travels.py. The `recorder` fixture verifies the chain at the end.
"""

import os

import pytest

from korg.errors import Refusal
from korg.history.events import Actor
from korg.history.storage.gc import collect
from korg.history.storage.retention import plan_drop
from tests.history.world_travels import TRAVELS, restore_checkpoint, write_journal
from tests.history.worlds import ACTIONS, World, rewind, run_step, take_back
from tests.support.folders import contents, git

SEEDS = int(os.environ.get("KORG_TEST_SEEDS", 4))


def rewind_unless_dropped(world, seq):
    before = contents(world.root)
    try:
        return rewind(world, seq)
    except Refusal as refusal:
        said = refusal.message
    assert "dropped" in said
    assert contents(world.root) == before
    return world.catch_up()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_rewind_to_any_seq_is_exact_and_redo_returns_the_present(folder, recorder, seed):
    if seed % 2:
        git(folder, "init")
    world = World(recorder, seed)
    for action in [run_step, *world.dice.choices(ACTIONS, k=14)]:
        action(world)
    for seq in world.dice.sample(list(world.states), len(world.states)):
        rewind(world, seq)
        take_back(world)


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_time_travel_loses_no_state_until_gc_is_asked_to_drop_it(folder, recorder, seed):
    if seed % 2:
        git(folder, "init")
    world = World(recorder, seed)
    actions = [*TRAVELS, *world.dice.choices(ACTIONS, k=6)]
    for action in [run_step, write_journal, *world.dice.sample(actions, len(actions))]:
        action(world)
    distinct = list({repr(sorted(state.items())): n for n, state in world.states.items()}.values())
    for seq in world.dice.sample(distinct, len(distinct)):
        rewind(world, seq)

    assert collect(recorder.project, plan_drop(recorder.project, 0, Actor.CLI)).snapshots_dropped
    world.catch_up()
    for seq in world.dice.sample(distinct, 3):
        rewind_unless_dropped(world, seq)
    for name in world.checkpoints:
        restore_checkpoint(world, name)
