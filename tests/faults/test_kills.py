"""`kill -9` at a random moment between an operation's first lock and its end."""

from signal import SIGKILL

from tests.faults.operations import OPERATIONS
from tests.faults.scale import scaled
from tests.faults.victims import Victim

KILLS = scaled(3, 1000 // len(OPERATIONS))


def test_a_kill_loses_nothing(operation, scene, dice, tally):
    scene.reset()
    seconds = Victim(operation.run).start().outcome().seconds
    hits = late = 0
    while hits < KILLS:
        scene.reset()
        outcome = Victim(operation.run).start().kill_after(dice.uniform(0, seconds)).outcome()
        if outcome.seconds is None:
            assert outcome.code == -SIGKILL
            operation.judge(outcome, dice)
            hits += 1
            # The machine's load changes, and the end of the work must stay within reach.
            seconds *= 1.02
        else:
            assert outcome.acknowledged, outcome.stderr
            late, seconds = late + 1, outcome.seconds
            assert late < 20 * KILLS
    tally(f"{hits} kills inside the work; {late} more came too late")
