import pytest

from korg.history.read.descriptions import describe
from korg.ledger.events import INFERENCE, PROMPT
from tests.support import transcripts as t
from tests.support.hooking import Agent, entries


@pytest.mark.parametrize(
    ("response", "trouble"),
    [
        ({"stdout": "Exit code 3"}, ""),
        ({"stdout": "", "interrupted": True}, "failed"),
    ],
)
def test_a_result_says_only_what_the_client_did(folder, response, trouble):
    agent = Agent(folder, "claude")
    agent.post(agent.begin(), response)
    assert describe(entries(folder)[-1]).trouble == trouble


def test_a_sub_agents_edit_appears_once_under_its_parent(project, tmp_path):
    rows = [t.asks("Go"), t.uses("m1", "u1", "Agent"), t.returns("u1"), t.says("m2", "Done.")]
    t.write(tmp_path / "all/s1.jsonl", rows)
    own = {"agentId": "1", "isSidechain": True}
    rows = [t.asks("Edit", **own), t.uses("m3", "u2", "Edit", **own), t.returns("u2", **own)]
    sub = t.write(tmp_path / "all/s1/subagents/agent-1.jsonl", rows)
    sub.with_suffix(".meta.json").write_text('{"toolUseId": "u1"}')
    counts = t.imported(project, tmp_path / "all")
    assert (counts.sessions, counts.skipped_files) == ({"claude-s1"}, {})
    assert t.outline(project)[4:] == [(PROMPT, 1), (INFERENCE, 4), ("Edit", 5)]
    assert project.ledger.last().agent == "agent:claude-code/1"


def test_a_result_between_the_rows_of_one_message_does_not_split_it(project, tmp_path):
    rows = [t.asks("Go"), t.uses("m1", "u1"), t.returns("u1"), t.uses("m1", "u2"), t.returns("u2")]
    rows[3]["message"]["usage"] = {"output_tokens": 90}
    t.imported(project, t.write(tmp_path / "s.jsonl", rows))
    assert t.outline(project) == [(PROMPT, None), (INFERENCE, 0), ("Bash", 1), ("Bash", 1)]
    assert t.events(project)[1].result == {"completion_tokens": 90}
