import json

import pytest

from korg.history.read.describe import describe
from tests.support.hooking import Agent, entries

FOOTER = "\nProcess Group PGID: 7\n</untrusted_context>"


@pytest.mark.parametrize(
    ("client", "response", "trouble"),
    [
        ("gemini", {"llmContent": f"Output: boom\nExit Code: 3{FOOTER}"}, "exit 3"),
        ("gemini", {"llmContent": f"Output: a\nExit Code: 3\nquoted{FOOTER}"}, ""),
        ("gemini", {"llmContent": f"Output: a\nSignal: 9{FOOTER}"}, "failed"),
        ("gemini", {"llmContent": "", "error": {"message": "no"}}, "failed"),
        ("claude", {"stdout": "Exit code 3"}, ""),
        ("claude", {"stdout": "", "interrupted": True}, "failed"),
        ("codex", "Exit code: 3", "exit code unknown"),
    ],
)
def test_a_result_says_only_what_the_client_did(folder, client, response, trouble):
    agent = Agent(folder, client)
    agent.post(agent.begin(), response)
    assert describe(entries(folder)[-1]).trouble == trouble


def test_a_codex_exit_code_comes_from_its_rollout(folder, tmp_path):
    agent, rollout = Agent(folder, "codex"), tmp_path / "rollout.jsonl"
    use = agent.begin()
    item = {"type": "CommandExecution", "id": use["tool_use_id"], "exit_code": 3}
    row = {"type": "event_msg", "payload": {"type": "item_completed", "item": item}}
    rollout.write_text(json.dumps(row) + "\n")
    agent.post(use, "boom", transcript_path=str(rollout))
    assert describe(entries(folder, tool="Bash")[0]).trouble == "exit 3"
