from korg.ledger.events import INFERENCE, PROMPT
from tests.support.transcripts import events, imported, outline


def test_groks_agents_each_hang_from_the_prompt(project, public_data):
    imported(project, public_data / "adapters/grok-heavy.ndjson")
    assert outline(project) == [
        *((PROMPT, None), (INFERENCE, 0), (INFERENCE, 0), ("web_search", 2)),
        *((INFERENCE, 0), ("chatroom_send", 2), ("chatroom_send", 4)),
    ]
    assert events(project)[3].args == {"query": "codex-re findings"}
