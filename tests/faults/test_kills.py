"""`kill -9` at a random moment of an operation, or of a hook that a resident serves."""

import os
import time
from contextlib import suppress
from signal import SIGKILL

import psutil
import pytest

from korg.workspace.restore.plan import temp_path
from tests.faults.operations import OPERATIONS, DatabaseRewind
from tests.faults.scale import rounds_of_kills
from tests.faults.scenes import files_to_store, stored_files
from tests.faults.victims import Outcome, Victim
from tests.support.hooking import story
from tests.support.residents import Hooked, parent_of, residents, stop_residents, until

# A resident at work; one that the hook has just asked for; their parent while it is asked.
PROCESSES = "resident", "new resident", "parent"
in_rounds = pytest.mark.parametrize("kills", rounds_of_kills(len(OPERATIONS) + len(PROCESSES)))


@in_rounds
def test_a_kill_loses_nothing(operation, kills, scene, dice, count_kills):
    """The moment lies between the operation's first lock and its end."""
    scene.reset()
    seconds = Victim(operation.run).start().outcome().seconds
    hits = late = 0
    while hits < kills:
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
            assert late < 20 * max(kills, 3)
    count_kills(type(operation).__name__, hits)


@pytest.fixture
def agent(scene, tmp_path, monkeypatch):
    agent = Hooked(scene.folder)
    agent.send("SessionStart")
    scene.save(tmp_path / "saved")
    # Not sooner, as a resident that starts would change what is being copied.
    monkeypatch.delenv("KORG_RESIDENT")
    yield agent
    stop_residents()


def family(agent):
    """The resident's pid and its parent. Both are started anew if either is missing."""
    while not ((resident := agent.pid()) and (parent := parent_of(resident))):
        stop_residents()
        agent.warm()
    return resident, psutil.Process(parent)


@in_rounds
@pytest.mark.parametrize("victim", PROCESSES)
def test_a_hook_counts_once_whichever_process_is_killed(
    agent, victim, kills, scene, dice, count_kills
):
    hits, seconds, expected = 0, {}, []

    def send(event, **fields):
        """Sends the hook, and kills the victim within the time that such a hook last took."""
        nonlocal hits
        resident, parent = family(agent)
        if victim != "resident":
            os.kill(resident, SIGKILL)
            until(lambda: not agent.pid())
        hook, began, delay = agent.launch(event, **fields), time.monotonic(), seconds.get(event)
        if delay and hits < kills:
            time.sleep(dice.uniform(0, delay))
            doomed = [parent] if victim == "parent" else parent.children()
            if doomed and hook.poll() is None:
                for process in doomed:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                hits += 1
                until(lambda: not {process.pid for process in doomed} & {*residents()})
        assert agent.finish(hook) is None
        seconds.setdefault(event, time.monotonic() - began)

    for turn in range(20 * max(kills, 3)):
        send("UserPromptSubmit", prompt=f"Turn {turn}.")
        send("PreToolUse", **(use := agent.shell()))
        (scene.folder / f"{turn}.txt").write_text(f"Turn {turn}.")
        send("PostToolUse", **use, tool_response="")
        expected += ["user_prompt", f"Bash {turn}.txt"]
        assert story(scene.folder) == expected
        step = [body for body in scene.events().values() if body.get("tool_name") == "Bash"][-1]
        assert stored_files(scene.folder, step["after"]) == files_to_store(scene.folder)
        if hits == kills:
            break
    assert hits == kills
    scene.check_history()
    count_kills(victim, hits)


def test_a_database_is_rewound_past_the_copy_that_a_killed_restore_staged(scene, tmp_path, dice):
    operation = DatabaseRewind(scene)
    scene.save(tmp_path / "saved")
    (staged := scene.folder / temp_path("dev.db")).write_bytes(b"half")
    acknowledged = []
    assert operation.run(acknowledged.append) == 0
    assert not staged.exists()
    operation.judge(Outcome(0, acknowledged, "", None), dice)
