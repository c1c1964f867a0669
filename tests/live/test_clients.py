"""`korg setup`, then a session of each real client."""

import json
import os
import re
import tomllib
from collections import Counter

import pytest

from korg.agents.codex.setup import list_hooks
from korg.history.project.projects import project_at
from korg.ledger.events import TOOL_CALL
from tests.support.folders import commit, contents, write
from tests.support.model_server import say

pytestmark = pytest.mark.live

only_codex = pytest.mark.parametrize("client", ["codex"], indirect=True)

DENIED = "touch forbidden.txt"
FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "korg.toml": f'[policy]\ndeny_commands = ["{DENIED}"]\n',
}
# The calls of the session below, as each client names them.
TOOLS = {
    "claude": {"Read": 1, "Edit": 1, "Bash": 3, "Agent": 1},
    "codex": {
        "apply_patch": 1,
        "Bash": 3,
        "collaborationspawn_agent": 1,
        "collaborationwait_agent": 1,
    },
    "gemini": {"replace": 1, "run_shell_command": 3, "invoke_agent": 1, "complete_task": 1},
}


def calls_of(client):
    with project_at(client.folder) as project:
        return list(project.ledger.find(type=TOOL_CALL))


def status_of(client):
    return json.loads(client.korg("status", "--json").stdout)


def hook_state(client):
    (hook,) = status_of(client)["hooks"]
    return hook["state"]


def run_session(client):
    """The folder at the start and after each of three changes, as the model's server saw it."""
    states = [contents(client.folder)]

    def looking(answer):
        return lambda: states.append(contents(client.folder)) or answer

    client.server.scripts |= {
        "Fix add and tidy up": [
            *client.edit("calc.py", "    return a - b", "    return a + b"),
            looking(client.shell("rm notes.txt")),
            looking(client.shell(DENIED)),
            *client.delegate("Leave a marker"),
            say("All done."),
        ],
        "Leave a marker": [client.shell("echo here > marker.txt"), looking(client.report("Left."))],
    }
    client.run("Fix add and tidy up")
    assert not any(client.server.scripts.values())
    return states


def test_a_session_is_recorded_once_and_rewinds_to_every_step(client):
    write(client.folder, FILES)
    commit(client.folder)
    write(client.folder, {"notes.txt": "git has never seen this\n"})
    client.korg("setup", client.name, "--yes")
    states = run_session(client)

    assert sorted(contents(client.folder)) == ["calc.py", "korg.toml", "marker.txt"]
    assert b"a + b" in (client.folder / "calc.py").read_bytes()
    assert "policy denies" in json.dumps(client.server.requests[-1])

    events = calls_of(client)
    prompts = [event for event in events if event.agent == "human:user"]
    turns = [event for event in events if event.tool == "llm_inference"]
    calls = [
        e for e in events if e.tool not in ("user_prompt", "llm_inference", "session_complete")
    ]
    assert [prompt.args["prompt"] for prompt in prompts] == ["Fix add and tidy up"]
    assert Counter(call.tool for call in calls) == TOOLS[client.name]
    assert [call.args["command"] for call in calls if not call.success] == [DENIED]
    assert len({event.session for event in events}) == 1
    counted = [(turn.args["prompt_tokens"], turn.result["completion_tokens"]) for turn in turns]
    assert counted == [answer.usage for answer in client.server.answered]
    status = status_of(client)
    assert (status["gaps"], status["running"], hook_state(client)) == ([], [], "ok")

    client.korg("import", "--all")
    assert status_of(client)["events"] == status["events"]

    changing = [call for call in calls if call.body.get("changes")]
    paths = [[change["path"] for change in call.body["changes"]] for call in changing]
    assert paths == [["calc.py"], ["notes.txt"], ["marker.txt"]]
    for step in [*prompts, *calls]:
        # From a folder that no step left, so that each rewind has work to do.
        write(client.folder, {"calc.py": "spoilt", "stray.txt": ""})
        client.korg("rewind", "--seq", step.seq, "--yes")
        done = sum(change.seq <= step.seq for change in changing)
        assert contents(client.folder) == states[done], step.tool
    client.korg("verify")


def test_after_removal_the_settings_are_as_before_and_nothing_is_recorded(client):
    def settings():
        names = (".claude/settings.json", ".codex/hooks.json", ".codex/config.toml")
        paths = (client.home / name for name in (*names, ".gemini/settings.json"))
        return {path: path.read_bytes() for path in paths if path.exists()}

    before = settings()
    client.korg("setup", client.name, "--yes")
    assert settings() != before
    client.korg("setup", client.name, "--remove")
    assert settings() == before
    client.server.scripts["Go"] = [client.shell("touch made.txt"), say("Done.")]
    client.run("Go")
    assert (client.folder / "made.txt").exists()
    assert calls_of(client) == []


@only_codex
def test_codex_is_trusted_only_with_consent_and_status_agrees_with_it(client):
    def is_recorded(prompt):
        client.run(prompt)
        return prompt in [call.args.get("prompt") for call in calls_of(client)]

    config, hooks = (client.home / ".codex" / name for name in ("config.toml", "hooks.json"))
    client.korg("setup", "codex", code=1)
    assert "hooks" not in tomllib.loads(config.read_text())
    assert (hook_state(client), is_recorded("one")) == ("untrusted", False)
    client.korg("setup", "codex", "--yes")
    assert (hook_state(client), is_recorded("two")) == ("ok", True)
    hooks.write_text(re.sub(r'"timeout": \d+', '"timeout": 2', hooks.read_text()))
    assert (hook_state(client), is_recorded("three")) == ("untrusted", False)


@only_codex
def test_a_users_codex_hook_stays_trusted_when_removal_moves_it_up(client, monkeypatch):
    config, hooks = (client.home / ".codex" / name for name in ("config.toml", "hooks.json"))
    client.korg("setup", "codex", "--yes")
    value, marker = json.loads(hooks.read_text()), client.home / "ran"
    value["hooks"]["Stop"].append({"hooks": [{"type": "command", "command": f"touch {marker}"}]})
    hooks.write_text(json.dumps(value))
    with monkeypatch.context() as patch:
        for name in list(os.environ):
            patch.delenv(name)
        for name, text in client.env.items():
            patch.setenv(name, text)
        listing = list_hooks(client.folder)
    assert listing.warnings == []
    (mine,) = [hook for hook in listing.hooks if hook.key.endswith(":stop:1:0")]
    with open(config, "a") as file:
        print(f'[hooks.state."{mine.key}"]\ntrusted_hash = "{mine.current_hash}"', file=file)
    client.korg("setup", "codex", "--remove")
    client.run("Go")
    assert marker.exists()
