"""Which prompt a step belongs to. The fold and `prompt_of` must give the same answer."""

import pytest

from korg.history.events import Usage
from korg.history.project.stores import open_project
from korg.history.read.timeline import Timeline
from korg.history.sessions.prompt_list import newest_prompts
from korg.history.sessions.prompts import prompt_of
from korg.history.sessions.reading import latest_sessions, read_session
from tests.support import transcripts
from tests.support.boards import recorded_campaign
from tests.support.histories import shell
from tests.support.hooking import Agent


@pytest.fixture
def project(folder):
    with open_project(folder) as project:
        yield project


def prompts_of(project):
    """Those of the latest session."""
    [name] = latest_sessions(project, 1)
    prompts = list(read_session(project, name).prompts.values())
    for prompt in prompts:
        events = map(project.ledger.event, (*prompt.steps, *prompt.edits))
        found = {prompt_of(project.ledger, event).seq for event in events}
        assert found <= {prompt.seq}
    return prompts


def changes(project, prompt):
    return [(change.status, change.path) for change in prompt.changes(Timeline(project.ledger))]


def test_a_step_belongs_to_the_prompt_under_which_it_or_its_sub_agent_started(folder, project):
    agent = Agent(folder)
    agent.prompt("First")
    agent.step({"one": "1"}, agent_id="helper")
    slow = agent.begin({"slow": "1"}, agent_id="other")
    agent.prompt("Second")
    agent.post(slow)
    agent.step({"late": "1"}, agent_id="helper")
    agent.step({"two": "1"})
    agent.step({"new": "1"}, agent_id="newcomer")
    first, second = prompts_of(project)
    assert (first.text, len(first.steps), second.counts.steps) == ("First", 3, 2)
    assert [path for _, path in changes(project, first)] == ["late", "one", "slow"]
    assert [path for _, path in changes(project, second)] == ["new", "two"]
    assert (first.restorable, first.folder) == (True, project.ledger.id)


def test_changes_are_net_and_leave_out_what_was_rewound(folder, korg, project):
    (folder / "old").write_text("0")
    agent = Agent(folder)
    agent.prompt()
    agent.step({"kept": "1", "scratch": "1", "old": "1"})
    removal = agent.begin({"kept": "2"})
    for name in ("scratch", "old"):
        (folder / name).unlink()
    agent.post(removal)
    agent.step({"abandoned": "1"})
    korg("rewind", "--before", project.ledger.last().seq)
    [prompt] = newest_prompts(project)
    assert changes(project, prompt) == [("added", "kept"), ("deleted", "old")]
    assert prompt.counts.steps == 3


def test_imported_work_goes_by_its_time_and_not_by_its_place(tmp_path, project):
    def at(minute):
        return {"timestamp": f"2026-03-04T05:0{minute}:00.000Z"}

    main = [
        transcripts.asks("First", "p1", **at(1)),
        transcripts.says("m1", "One.", **at(2)),
        transcripts.asks("Second", "p2", **at(5)),
        transcripts.says("m2", "Two.", **at(6)),
    ]
    aside = {"isSidechain": True, "agentId": "helper"}
    helper = [
        transcripts.asks("Look around", "p1", **at(3), **aside),
        transcripts.uses("m3", "u1", **at(7), **aside),
        transcripts.returns("u1", **at(8), **aside),
    ]
    for name, rows in (("s1.jsonl", main), ("agent-helper.jsonl", helper)):
        transcripts.imported(project, transcripts.write(tmp_path / name, rows))
    first, second = prompts_of(project)
    assert (first.counts.steps, first.counts.model_calls, first.restorable) == (1, 2, False)
    assert (second.steps, second.counts.usage) == ([], Usage(input=31, output=6))


def test_a_command_and_a_run_are_one_prompt_each(folder, korg, project):
    seq = shell(korg, "touch made")
    [command] = prompts_of(project)
    assert (command.entry.seq, command.text) == (seq, "sh -c 'touch made'")
    assert changes(project, command) == [("added", "made")]
    run = recorded_campaign(folder)
    [prompt] = prompts_of(project)
    assert (prompt.seq, prompt.counts.steps, list(prompt.edits)) == (run.prompt, 8, [run.landing])
