"""The tests that every registered agent inherits, for each part that it has.

An agent supplies `tests/agents/NAME/samples.py`. All samples tell one story: the prompt
"Add a llama", one model call, and one tool call that changes herd.txt.

hooks        `hooks(cwd)`: the payloads `prompt`, `edit_start`, `edit_end`, and `curl`, the start
             of a shell command that runs curl. `denial(reason)`: the answer that denies a call.
             `later_prompt(text, turn)`: the fields in which another prompt differs from `prompt`.
setup        `SETTINGS`: by name, texts that the user may have in the hooks' file, None for no file.
             `PROGRAM`: a Python script that stands in for the client, if setup starts it.
transcripts  `transcript(cwd)`: its rows. `USAGE`. `TRANSCRIPT_PATH`: its place in the agent's
             folder, or None if it has none. `beside(cwd)`: by name, the JSON files it needs there.
conversations  `LATER`: the rows of turn "n2", "Add a goat". `FORK_PROGRAM`: a stand-in for the
             client that prints the reopened history, unless the client is given that as a file.
headless     `STREAM`: rows that end with the claim "Added.". `STREAM_USAGE`. `REFUSAL`: how its
             arguments or rule files forbid `git push`.
"""

import json
import subprocess
import sys
from importlib import import_module

import pytest

from korg.agents.headless import Launch
from korg.agents.registry import agents_with, all_agents
from korg.agents.setup.protocol import Receipt
from korg.capture.hooks.faults import log_path
from korg.capture.hooks.handling import handle
from korg.capture.importing.importer import past_sessions
from korg.capture.setup.plans import plan_install, plan_removal
from korg.history.events import AgentToolCall, Usage
from korg.history.project.enrolment import enrol
from korg.ledger.events import INFERENCE, PROMPT
from korg.runtime.headless.streams import Stream
from korg.runtime.protocol.messages import ClientCall, ClientReply
from korg.runtime.sandbox.requests import _secrets
from tests.support import transcripts as t
from tests.support.folders import contents, write
from tests.support.hooking import entries

# Stands in for a client, and prints the files that it is given.
SHOW_FILES = """
import os, sys
print(*(open(word).read() for word in sys.argv[1:] if os.path.isfile(word)))
"""


def each(part):
    return pytest.mark.parametrize("agent", agents_with(part), ids=lambda agent: agent.name)


def samples(agent):
    return import_module(f"tests.agents.{agent.name}.samples")


@pytest.fixture
def hook(agent, korg, folder, tools):
    """Runs `korg setup`. Gives a function that runs the installed line, as the client would."""
    if program := getattr(samples(agent), "PROGRAM", None):
        write(tools, {agent.name: f"#!{sys.executable}{program}"})
        (tools / agent.name).chmod(0o755)
    write(folder, {"herd.txt": "12\n", "korg.toml": '[policy]\ndeny_commands = ["curl"]'})
    korg("setup", agent.name, "--yes")
    (line,) = agent.setup.inspect(Receipt()).commands
    payloads = samples(agent).hooks(str(folder))

    def run(payload):
        data = json.dumps(payloads[payload]).encode() if isinstance(payload, str) else payload
        done = subprocess.run(line, shell=True, cwd=folder, input=data, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        answer = done.stdout.decode().strip()
        return None if answer == agent.no_objection else json.loads(answer)

    return run


def calls(project):
    return list(AgentToolCall.find(project.ledger))


@pytest.mark.parametrize("agent", all_agents(), ids=lambda agent: agent.name)
def test_it_has_samples_its_parts_load_and_the_sandbox_hides_its_logins(agent, home):
    assert samples(agent)
    assert all(getattr(agent, part).agent is agent for part in agent.parts)
    if "headless" in agent.parts:
        write(agent.folder, dict.fromkeys(agent.headless.logins, "token"))
        assert agent.folder.resolve() in _secrets()


@each("hooks")
def test_a_prompt_and_an_edit_are_recorded_and_can_be_undone(agent, hook, korg, folder, project):
    assert (hook("prompt"), hook("edit_start")) == (None, None)
    write(folder, {"herd.txt": "13\n"})
    assert hook("edit_end") is None
    prompt, edit = calls(project)
    assert (prompt.agent, prompt.args) == ("human:user", {"prompt": "Add a llama"})
    assert (edit.agent, edit.success) == (agent.recorded_as, True)
    assert (edit.event.parent, [c.path for c in edit.changes]) == (prompt.event.seq, ["herd.txt"])
    assert edit.event.session.startswith(f"{agent.name}-")
    korg("undo", edit.event.seq, "--yes")
    assert (folder / "herd.txt").read_text() == "12\n"


@each("hooks")
def test_a_denied_command_is_answered_in_its_dialect_and_recorded(agent, hook, project):
    reason = "The policy denies `curl`."
    assert hook("curl") == samples(agent).denial(f"korg: {reason}")
    (denied,) = calls(project)
    assert (denied.success, denied.tool_result.denied) == (False, reason)


# What may stand in the place of korg's Python.
FAULTS = {
    "gone": None,
    "korg is gone": f'exec {sys.executable} -I -S -c "import client"',
    "exits with 2": "echo '{' && exit 2",
    "crashes": "kill -KILL $$",
    "prints rubbish": """echo 'Hello {"decision": "deny"}'""",
}


@each("setup")
@pytest.mark.parametrize("fault", FAULTS)
def test_its_line_exits_with_0_and_a_harmless_answer_when_korg_cannot(agent, fault, tmp_path):
    python = tmp_path / "python"
    if FAULTS[fault]:
        python.write_text(f"#!/bin/sh\n{FAULTS[fault]}")
        python.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        plan_install(agent, None).apply()
    (line,) = agent.setup.inspect(Receipt()).commands
    payload = json.dumps(samples(agent).hooks(str(tmp_path))["curl"])
    answer = subprocess.check_output(line, shell=True, input=payload, text=True).strip()
    if answer not in ("", agent.no_objection):
        assert list(json.loads(answer)) == [agent.hooks.message_key]


@each("hooks")
def test_garbage_never_blocks_it_and_becomes_a_gap(agent, hook, folder):
    assert hook(b"\xff{") is None
    assert any(entry.is_gap for entry in entries(folder))
    payload = samples(agent).hooks(str(folder))["edit_end"]
    odd = [[], None, {}, *(payload | {key: [7]} for key in payload)]
    assert {handle(agent.name, json.dumps(each).encode()) for each in odd} == {""}
    assert "Error" not in log_path().read_text()


@pytest.mark.parametrize(
    ("agent", "text"),
    [
        pytest.param(agent, text, id=f"{agent.name}-{name}")
        for agent in agents_with("setup")
        for name, text in samples(agent).SETTINGS.items()
    ],
)
def test_setup_installs_once_keeps_the_users_text_and_removes_to_the_byte(agent, text, home):
    if text is not None:
        write("/", {agent.setup.path: text})
    before = contents(home, skip=[".korg"])
    plan_install(agent, None).apply()
    assert agent.setup.inspect(Receipt()).commands == {agent.setup.command(everywhere=False)}
    assert plan_install(agent, None).edits == []
    after = agent.setup.path.read_bytes().decode()
    if "\r\n" in (text or ""):
        assert "\n" not in after.replace("\r\n", "")
    remaining = iter(after)
    assert all(character in remaining for character in "".join((text or "").split()))
    plan_removal(agent).apply()
    assert contents(home, skip=[".korg"]) == before


@each("setup")
def test_doctor_tells_a_hook_that_works_from_one_that_is_gone(agent, hook, found):
    assert f"{agent.title}: the hook answers" in found("hooks clients", "ok")
    agent.setup.path.unlink()
    assert f"korg setup {agent.name}" in found("hooks clients", "broken")


def saved_transcript(agent, folder):
    place = samples(agent).TRANSCRIPT_PATH
    path = agent.folder / place if place else folder.parent / "saved.jsonl"
    for name, value in getattr(samples(agent), "beside", lambda _: {})(str(folder)).items():
        write(path.parent, {name: json.dumps(value)})
    return t.write(path, samples(agent).transcript(str(folder)))


@each("transcripts")
def test_its_transcript_is_found_and_imports_once_with_its_usage(agent, project, folder):
    path = saved_transcript(agent, folder)
    assert past_sessions(folder) == ([path] if samples(agent).TRANSCRIPT_PATH else [])
    assert past_sessions(folder.parent / "another") == []
    first, again = (t.imported(project, path) for _ in range(2))
    assert (first.events, first.unknown, again.events) == (3, {}, 0)
    prompt, reply, call = calls(project)
    assert (prompt.tool, prompt.args) == (PROMPT, {"prompt": "Add a llama"})
    assert (reply.tool, reply.usage) == (INFERENCE, samples(agent).USAGE)
    assert (reply.event.parent, call.event.parent) == (prompt.event.seq, reply.event.seq)


@pytest.mark.parametrize(
    "agent",
    [
        a
        for a in agents_with("hooks")
        if "transcripts" in a.parts and not a.transcripts.parser.partial
    ],
    ids=lambda a: a.name,
)
def test_its_transcript_adds_only_the_model_call_to_what_hooks_saw(agent, project, folder):
    enrol(project, agent.name)
    payloads = samples(agent).hooks(str(folder))
    for name in ("prompt", "edit_start", "edit_end"):
        handle(agent.name, json.dumps(payloads[name]).encode())
    counts = t.imported(project, saved_transcript(agent, folder))
    assert (counts.events, counts.already_recorded) == (1, 2)
    assert [call.usage for call in calls(project)] == [Usage(), Usage(), samples(agent).USAGE]
    assert len({call.event.session for call in calls(project)}) == 1


def able(ability):
    agents = [agent for agent in agents_with("hooks") if getattr(agent.hooks, ability)]
    return pytest.mark.parametrize("agent", agents, ids=lambda agent: agent.name)


def add_a_llama(agent, project, folder):
    """Records the samples' story. Gives a function that sends a later prompt, as turn `turn`."""
    write(folder, {"herd.txt": "12\n"})
    enrol(project, agent.name)
    payloads = samples(agent).hooks(str(folder))
    for name in ("prompt", "edit_start", "edit_end"):
        handle(agent.name, json.dumps(payloads[name]).encode())
        if name == "edit_start":
            write(folder, {"herd.txt": "13\n"})

    def send(text, turn):
        fields = payloads["prompt"] | samples(agent).later_prompt(text, turn)
        return handle(agent.name, json.dumps(fields).encode())

    return send


@able("can_note")
def test_it_is_told_once_what_was_taken_back(agent, project, folder, korg):
    send = add_a_llama(agent, project, folder)
    korg("undo", "--yes")
    assert "herd.txt" in send("Add a goat", "n2")
    assert (send("Add a goat", "n2"), send("Go on", "n3")) == ("", "")
    assert [call.args for call in calls(project)[2:]] == [
        {"prompt": "Add a goat"},
        {"prompt": "Go on"},
    ]


@able("can_block")
def test_undo_in_its_chat_is_blocked_done_once_and_no_prompt(agent, project, folder):
    send = add_a_llama(agent, project, folder)
    first, repeat = (send(" korg undo\n", "n2") for _ in range(2))
    assert "✓ Restored 1 path" in first.encode().decode("unicode-escape")
    assert (repeat, (folder / "herd.txt").read_text()) == (first, "12\n")
    assert first.startswith(agent.hooks.block("korg: ")[:20])
    assert [call.tool for call in calls(project)].count(PROMPT) == 1


@each("conversations")
def test_its_conversation_reopens_without_the_later_prompt(agent, project, folder, korg, tools):
    add_a_llama(agent, project, folder)("Add a goat", "n2")
    rows = samples(agent).transcript(str(folder)) + samples(agent).LATER
    path = t.write(agent.folder / samples(agent).TRANSCRIPT_PATH, rows)
    first, second = (call.event.seq for call in calls(project) if call.tool == PROMPT)
    program = getattr(samples(agent), "FORK_PROGRAM", SHOW_FILES)
    write(tools, {agent.name: f"#!{sys.executable}{program}"})
    (tools / agent.name).chmod(0o755)
    assert f"  korg reopen {second}\n" in korg("rewind", "--before", second, "--yes").stdout
    shown = korg("reopen", second).stdout
    assert ("Add a llama" in shown, "Add a goat" in shown) == (True, False)
    assert path.read_text() == t.lines(rows)
    assert korg("rewind", "--before", first, "--yes").stdout.endswith(f"  {agent.name}\n")


@each("headless")
def test_its_headless_command_carries_the_model_and_the_policy(agent, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    words = agent.headless.arguments(Launch(["git push"], "big-model", scratch, scratch))
    rules = [path.read_text() for path in scratch.rglob("*") if path.is_file()]
    assert any("big-model" in word for word in words)
    assert any(samples(agent).REFUSAL in text for text in [*words, *rules])
    assert agent.headless.unpassed(["git push"], confined=True) == []


@each("headless")
def test_its_stream_gives_its_call_its_claim_and_its_usage(agent):
    stream = Stream(agent.headless)
    heard = stream.feed(b"A warning\n" + t.lines(samples(agent).STREAM).encode()) + stream.close()
    assert [did.success for did in heard if isinstance(did, ClientCall)] == [True]
    assert (stream.claim, stream.failure, stream.ended) == ("Added.", "", True)
    usage = sum((said.usage for said in heard if isinstance(said, ClientReply)), Usage())
    assert usage == samples(agent).STREAM_USAGE
