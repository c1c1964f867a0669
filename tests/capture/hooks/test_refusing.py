"""An input beyond a limit is a gap that the user hears of, and lets no call through."""

import json
import subprocess
import sys
import tempfile

import pytest

from korg.capture.hooks.handling import handle
from korg.capture.resident import client
from tests.support.folders import write
from tests.support.hooking import Agent, entries, story

PADS = {
    "is larger than": b'"' + b"x" * (1 << 20) + b'"',
    "values": b"[" + b"0," * 1000 + b"0]",
    "levels deep": b"[" * 100_000 + b"]" * 100_000,
}


@pytest.fixture
def agent(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(client, "_MOST_MIB", 1)
    write(folder, {"korg.toml": '[policy]\ndeny_commands = ["curl"]'})
    agent = Agent(folder)
    agent.prompt()
    return agent


def send(agent, data, monkeypatch):
    with tempfile.TemporaryFile("w+") as stdin, monkeypatch.context() as patch:
        stdin.buffer.write(data)
        stdin.seek(0)
        patch.setattr(sys, "stdin", stdin)
        told = handle(agent.client, client.read_input())
        assert not stdin.read()
    return told and json.loads(told)


@pytest.mark.parametrize("limit", PADS)
def test_a_padded_call_is_denied_whatever_its_arguments_claim(agent, monkeypatch, limit):
    if limit == "values":
        monkeypatch.setattr(client, "_MOST_VALUES", 1000)
    args = {"command": "curl x", "hook_event_name": "Stop", "cwd": "/", "pad": "PAD"}
    fields = {"tool_input": args} | json.loads(agent.payload("PreToolUse", tool_name="Bash"))
    told = send(agent, json.dumps(fields).encode().replace(b'"PAD"', PADS[limit]), monkeypatch)
    assert told["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert limit in told["hookSpecificOutput"]["permissionDecisionReason"]
    assert story(agent.folder) == ["user_prompt", "gap"]
    assert entries(agent.folder)[-1].event.session == "claude-s1"


def test_a_number_too_long_for_python_hides_no_command(agent, monkeypatch):
    data = agent.payload("PreToolUse", **agent.shell("curl x"), pad="PAD")
    assert "deny" in str(send(agent, data.replace(b'"PAD"', b"9" * 5000), monkeypatch))


def test_a_step_whose_output_is_refused_can_be_undone(agent, monkeypatch, korg):
    use = agent.begin({"a": "1"})
    data = agent.payload("PostToolUse", **use, tool_response="x" * (2 << 20))
    assert list(send(agent, data, monkeypatch)) == ["systemMessage"]
    agent.send("Stop")
    korg("undo", "--yes")
    assert not (agent.folder / "a").exists()


def test_brackets_in_texts_and_many_flat_lists_are_within_the_limits(agent, monkeypatch):
    use = agent.begin()
    response = {"stdout": '[{\\"' * 50_000, "rows": [[1]] * 5000}
    assert not send(agent, agent.payload("PostToolUse", **use, tool_response=response), monkeypatch)
    assert story(agent.folder) == ["user_prompt", "Bash"]


def test_a_folder_that_is_not_recorded_is_left_alone(agent, monkeypatch, tmp_path_factory):
    monkeypatch.chdir(other := tmp_path_factory.mktemp("other"))
    data = agent.payload("PreToolUse", cwd=str(other), session_id="s2", pad="x" * (2 << 20))
    assert not send(agent, data, monkeypatch)


def test_an_input_that_stalls_is_given_up():
    code = "import korg.capture.resident.client as c; c._MOST_SECONDS = 0.1; print(c.read_input())"
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], bufsize=0, **pipes) as reader:
        reader.stdin.write(b'{"a": "')
        assert b"did not end in 0.1 seconds" in reader.stdout.read()
