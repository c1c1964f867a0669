"""A call that the user interrupts or declines never ends, and the user then edits by hand."""

import os
import time
from datetime import UTC, datetime

import pytest

from tests.support import transcripts as t
from tests.support.folders import write
from tests.support.histories import json_of
from tests.support.hooking import Agent

WAYS = ["chat", "terminal", "after the next prompt"]


@pytest.fixture
def agent(folder):
    write(folder, {"app.py": "old\n", "notes": "old\n"})
    agent = Agent(folder)
    agent.prompt(transcript_path=str(folder.parent / "chat.jsonl"))
    agent.step({"made": "1"})
    return agent


def undo(agent, korg, way, *flags):
    if way == "chat":
        return agent.prompt("korg undo")["reason"]
    if way != "terminal":
        agent.prompt("Never mind")
    return korg("undo", *flags).stdout


def files(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("way", WAYS)
def test_a_declined_edit_takes_no_edit_by_hand(agent, folder, korg, way):
    edit = {"file_path": str(folder / "app.py"), "old_string": "old", "new_string": "new"}
    agent.pre(agent.use("Edit", edit))
    agent.pre(agent.use("Write", {"file_path": str(folder / "new.py"), "content": "theirs"}))
    write(folder, mine := {"app.py": "mine\n", "notes": "mine\n", "new.py": "mine\n"})
    said = undo(agent, korg, way)
    assert ("✓" in said, "running" in said) == (True, False)
    assert files(folder) == mine
    first = json_of(korg, "prompts")[0]
    assert (first["paths"], first["undone"]) == (["made"], True)
    assert json_of(korg, "blame", "notes")[0]["origin"] != "step"
    korg("verify", "--deep")


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_that_ran_takes_only_its_own_file(agent, folder, korg, way):
    agent.pre(agent.use("Write", {"file_path": str(folder / "app.py"), "content": "new\n"}))
    write(folder, {"app.py": "new\n", "notes": "mine\n", "more": "mine\n"})
    undo(agent, korg, way, "--yes")
    assert files(folder) == {"app.py": "old\n", "notes": "mine\n", "more": "mine\n"}
    korg("redo")
    assert files(folder) == {"app.py": "new\n", "notes": "mine\n", "more": "mine\n", "made": "1"}
    korg("verify", "--deep")


@pytest.mark.parametrize("way", WAYS)
def test_a_transcript_tells_when_a_command_was_interrupted(agent, folder, korg, way):
    call = agent.begin({"app.py": "half\n"})["tool_use_id"]
    # A command is given a second to stop.
    ended = os.stat(folder / "app.py").st_ctime - 0.99
    use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": "make"}}
    result = {"type": "tool_result", "tool_use_id": call, "is_error": True, "content": "Stopped"}
    common = {"sessionId": "s1", "timestamp": datetime.fromtimestamp(ended, UTC).isoformat()}
    rows = [
        common | {"type": "assistant", "uuid": "a", "message": {"id": "m", "content": [use]}},
        common | {"type": "user", "uuid": "u", "message": {"content": [result]}},
    ]
    t.write(folder.parent / "chat.jsonl", rows)
    time.sleep(0.05)
    write(folder, {"notes": "mine\n"})
    if way == "terminal":
        recorded, shown = korg("log", "--json").stdout, korg("undo", "--dry-run").stdout
        assert "2 paths would change" in shown
        assert not any(words in shown for words in ("notes", "running", "cut short"))
        assert korg("log", "--json").stdout == recorded
    undo(agent, korg, way)
    assert files(folder) == {"app.py": "old\n", "notes": "mine\n"}


def test_without_a_transcript_a_command_needs_a_yes_and_the_doubt_is_named(agent, folder, korg):
    agent.begin({"app.py": "half\n"})
    assert "--yes" in korg("undo", code=1).stderr
    assert "was cut short" in korg("undo", "--yes").stdout
    assert files(folder) == {"app.py": "old\n", "notes": "old\n"}
    agent.prompt()
    assert [each["undone"] for each in json_of(korg, "prompts")] == [True, False]


@pytest.mark.parametrize("goes_on", [False, True])
def test_without_a_transcript_the_chat_refuses_and_names_the_command(agent, folder, korg, goes_on):
    agent.begin({"app.py": "half\n"})
    write(folder, {"notes": "mine\n"})
    if goes_on:
        agent.prompt("Never mind")
    before, seq = files(folder), json_of(korg, "prompts")[0]["seq"]
    assert f"In a terminal: `korg undo {seq} --dry-run`" in undo(agent, korg, "chat")
    assert "edits by hand" in korg("undo", code=1).stderr
    assert files(folder) == before
    korg("undo", seq, "--yes")
    assert files(folder) == {"app.py": "old\n", "notes": "old\n"}


def test_a_command_that_changed_nothing_is_not_said_to_run(agent, korg):
    agent.pre(agent.shell())
    said = korg("undo").stdout
    assert ("Unless you declined" in said, "running" in said) == (True, False)


def test_a_command_that_the_client_refused_takes_no_edit_by_hand(agent, folder, korg):
    use = agent.begin({"notes": "mine\n"})
    # The user thinks it over, so the edit's time lies well inside the step.
    time.sleep(0.05)
    agent.send("PostToolBatch", tool_calls=[use | {"tool_response": "Permission denied"}])
    korg("undo")
    assert files(folder) == {"app.py": "old\n", "notes": "mine\n"}


def test_parallel_calls_and_another_chats_waiting_edit_need_no_yes(agent, folder):
    other = Agent(folder, session="s2")
    other.pre(other.use("Write", {"file_path": str(folder / "theirs"), "content": "x"}))
    declined = agent.use("Write", {"file_path": str(folder / "new.py"), "content": "x"})
    agent.pre(declined)
    first, second = agent.begin({"a": "1"}), agent.begin({"b": "1"}, agent_id="helper")
    agent.post(second)
    agent.post(first)
    assert "✓" in agent.prompt("korg undo")["reason"]
    assert files(folder) == {"app.py": "old\n", "notes": "old\n"}
