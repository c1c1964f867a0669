import json

import pytest

from korg.agents.identity import call_key, numbered
from korg.agents.registry import agent_named
from korg.capture.importing.importer import sync_transcript
from korg.history.read.descriptions import describe
from korg.ledger.events import INFERENCE, PROMPT
from tests.ledger.stores import call
from tests.support import transcripts as t
from tests.support.hooking import Agent, entries

FOOTER = "\nProcess Group PGID: 7\n</untrusted_context>"


@pytest.mark.parametrize(
    ("response", "trouble"),
    [
        ({"llmContent": f"Output: boom\nExit Code: 3{FOOTER}"}, "exit 3"),
        ({"llmContent": f"Output: a\nExit Code: 3\nquoted{FOOTER}"}, ""),
        ({"llmContent": f"Output: a\nSignal: 9{FOOTER}"}, "failed"),
        ({"llmContent": "", "error": {"message": "no"}}, "failed"),
    ],
)
def test_a_result_says_only_what_the_client_did(folder, response, trouble):
    agent = Agent(folder, "gemini")
    agent.post(agent.begin(), response)
    assert describe(entries(folder)[-1]).trouble == trouble


def test_an_older_gemini_chat_is_one_document(project, tmp_path):
    header, *messages = t.gemini_chat()
    (path := tmp_path / "chat.json").write_text(
        json.dumps(header | {"messages": messages}, indent=2)
    )
    t.imported(project, path)
    assert t.outline(project) == [(PROMPT, None), (INFERENCE, 0), ("read_file", 1)]


def test_equal_gemini_calls_are_told_apart_by_their_number(project, tmp_path):
    key = call_key("read_file", {"file_path": "herd.txt"})
    project.ledger.append(call(session="gemini-g1", source_id=numbered(key, 1)))
    for calls in (2, 3):
        path = t.write(tmp_path / "chat.jsonl", t.gemini_chat(calls=calls))
        sync_transcript(project, agent_named("gemini", "transcripts"), path, final=True)
    found = [e.tag("source_id") for e in t.events(project) if e.tool == "read_file"]
    assert found == [project.ledger.disguised(numbered(key, number)) for number in (2, 3)]
