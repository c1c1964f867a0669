import json
import os
import subprocess
import sys
import time

import pytest

from korg.capture.hooks.handling import handle
from korg.capture.hooks.session import LAPSE_SECONDS
from korg.history.project.stores import open_project
from korg.history.read.timeline import Timeline
from korg.history.restore.rewind import target_after
from korg.history.sessions.prompt_list import newest_prompts
from korg.history.sessions.status import gaps_and_running
from tests.history.recordings import rewind
from tests.support.folders import contents, write
from tests.support.histories import session
from tests.support.hooking import Agent, entries, story

CLIENTS = ("claude", "codex", "gemini")


@pytest.fixture
def agent(folder):
    agent = Agent(folder)
    agent.prompt()
    return agent


def test_a_rewind_to_any_step_gives_that_folder(folder):
    write(folder, {"old": "kept", "a": "0"})
    agent, states = Agent(folder), {}
    agent.prompt()
    for files in ({"a": "1"}, {"sub/b": "2"}, {"a": "3"}):
        use = agent.begin(files)
        if "sub/b" in files:
            (folder / "old").unlink()
        agent.post(use)
        states[entries(folder)[-1].seq] = contents(folder)
    with session(folder) as recorder:
        for seq, state in states.items():
            rewind(recorder, target_after(recorder.ledger, seq))
            assert contents(folder) == state


def test_an_open_step_is_running_though_its_hook_has_ended(folder, agent):
    agent.begin()
    with session(folder) as recorder:
        recorder.observe()
        assert gaps_and_running(recorder.project) == ([], [4])


def test_writes_between_steps_go_to_nobody(folder, agent):
    agent.step({"a": "1"})
    write(folder, {"late": "1"})
    agent.step({"b": "1"})
    write(folder, {"later": "1"})
    agent.send("Stop")
    assert story(folder)[1:] == ["Bash a", "nobody late", "Bash b", "nobody later"]


@pytest.mark.parametrize("event", ["Stop", "SessionEnd", "SessionStart", "UserPromptSubmit"])
def test_a_step_that_never_ends_becomes_a_gap(folder, agent, event):
    agent.begin({"a": "1"})
    agent.send(event, prompt="Next.")
    assert story(folder)[1] == "gap a"


def test_compaction_closes_no_step(folder, agent):
    agent.begin()
    agent.send("SessionStart", source="compact")
    agent.send("SubagentStop", agent_id="summary")
    assert story(folder)[1:] == ["running"]


def test_a_background_sub_agent_outlives_the_turn(folder, agent):
    agent.begin(agent_id="interrupted")
    use = agent.begin(agent_id="busy")
    agent.send("Stop", background_tasks=[{"id": "busy"}])
    agent.prompt("<task-notification>done")
    write(folder, {"sub": "1"})
    agent.post(use)
    assert story(folder)[1:] == ["gap*", "user_prompt", "Bash* sub"]
    assert entries(folder)[-1].agent == "agent:claude-code/busy"
    with open_project(folder) as project:
        [prompt] = newest_prompts(project)
        [change] = prompt.changes(Timeline(project.ledger))
        assert (change.status, change.path) == ("added", "sub")


def test_a_crashed_agent_does_not_share_edits_for_ever(folder, agent, monkeypatch):
    agent.begin({"a": "1"})
    later = time.time() + LAPSE_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert story(folder)[1:] == ["gap"]
    Agent(folder, "codex").step({"b": "1"})
    assert story(folder)[1:] == ["gap a", "Bash b"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_late_end_is_kept_and_claims_no_change(folder, client):
    agent = Agent(folder, client)
    use = agent.begin({"a": "1"})
    agent.send("Stop")
    write(folder, {"b": "1"})
    agent.post(use)
    assert story(folder) == ["gap a", "nobody b", use["tool_name"]]


def test_an_end_with_no_start_is_a_call_and_a_gap(folder, agent):
    write(folder, {"a": "1"})
    agent.post(agent.shell())
    assert story(folder)[1:] == ["nobody a", "Bash", "gap"]


@pytest.mark.parametrize("client", CLIENTS)
def test_repeated_deliveries_count_once_and_repeated_calls_twice(folder, client):
    agent = Agent(folder, client)
    for turn in "12":
        use = agent.shell()
        ids = {} if client == "gemini" else {"turn_id": turn}
        for event, fields in (
            ("UserPromptSubmit", {"prompt": "Go."} | ids),
            ("PreToolUse", use),
            ("PostToolUse", use),
        ):
            data = agent.payload(event, **fields)
            handle(client, data)
            handle(client, data)
    assert story(folder) == ["user_prompt", use["tool_name"]] * 2


def test_two_agents_in_one_folder_share_only_what_overlaps(folder, agent):
    other = Agent(folder, "gemini")
    use = agent.begin({"a": "1"})
    other.step({"b": "1"})
    other.send("SessionEnd")
    agent.post(use)
    agent.step({"c": "1"})
    assert story(folder)[1:] == ["run_shell_command* b", "Bash* a b", "Bash c"]


def test_only_tools_that_may_write_are_snapshotted(folder, agent):
    for tool in ("Read", "Agent", "mcp__db__query"):
        use = agent.use(tool, {"file_path": str(folder / "src/a.py"), "path": "/elsewhere"})
        agent.pre(use)
        agent.post(use)
    found = entries(folder)[3:]
    assert [bool(entry.event.snapshot) for entry in found] == [False, False, True]
    assert all(e.call.args == {"file_path": "src/a.py", "path": "/elsewhere"} for e in found)
    assert {entry.parent for entry in found} == {3}


def test_a_call_that_the_user_refused_is_a_denial_and_no_gap(folder, agent):
    told = {"tool_response": "The user doesn't want to proceed with this tool use."}
    agent.send("PostToolBatch", tool_calls=[agent.begin() | told])
    agent.send("PostToolBatch", tool_calls=[agent.begin() | {"tool_response": "built"}])
    assert story(folder)[1:] == ["Bash", "gap"]
    assert entries(folder)[3].call.tool_result.denied


def test_a_session_keeps_its_project_when_the_agent_changes_folder(folder, agent, tmp_path):
    (other := tmp_path / "other").mkdir()
    Agent(other)
    agent.step({"a": "1"}, cwd=str(other))
    assert story(folder)[1:] == ["Bash a"]


def test_only_enrolled_projects_are_recorded_unless_global(folder, home):
    codex = Agent(folder, "codex")
    data = codex.payload("UserPromptSubmit", prompt="Go.")
    handle("claude", data)
    assert entries(folder) == []
    handle("claude", data, everywhere=True)
    assert story(folder) == ["user_prompt"]
    for place in (home, home / ".korg/projects"):
        data = codex.payload("Stop", cwd=str(place), session_id="other")
        handle("codex", data, everywhere=True)
    assert len(list(home.glob(".korg/projects/*"))) == 1
    assert not (home / ".korg/logs").exists()


def test_hook_processes_at_once_make_one_chain(folder, korg):
    agent = Agent(folder, "gemini")
    command = [sys.executable, "-P", "-m", "korg.capture.hooks", "gemini"]
    for event in ("PreToolUse", "PostToolUse"):
        hooks = [subprocess.Popen(command, stdin=subprocess.PIPE) for _ in range(3)]
        for hook in hooks:
            hook.stdin.write(agent.payload(event, **agent.shell()))
            hook.stdin.close()
        assert [hook.wait() for hook in hooks] == [0, 0, 0]
    assert story(folder) == ["run_shell_command*"] * 3
    korg("verify")


def test_a_mistyped_agent_does_not_exit_as_a_denial(korg):
    assert "Name one of claude" in korg("hook", "claude-code", input="{}", code=1).stderr


def test_the_command_answers_a_probe_and_can_be_switched_off(folder, agent, korg):
    probe = json.dumps({"hook_event_name": "KorgProbe", "cwd": os.fspath(folder)})
    assert json.loads(korg("hook", "claude", input=probe).stdout) == {"korg": "ok"}
    data = agent.payload("PreToolUse", **agent.shell("korg gc")).decode()
    assert korg("hook", "claude", input=data, env={"KORG_NO_CAPTURE": "1"}).stdout == ""
    assert story(folder) == ["user_prompt"]
