import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korg.agents.transcripts.files import Line
from korg.agents.transcripts.parser import Memory
from korg.agents.transcripts.records import Record
from korg.capture.importing.importer import sniff
from korg.history.read.timeline import Timeline
from korg.ledger.events import TOOL_CALL
from korg_bridge import Bridge
from tests.support import transcripts as t
from tests.support.blobs import unpack

META = t.codex_row("session_meta", id="t1")


def test_only_the_key_is_redacted_and_the_source_is_untouched(project, tmp_path):
    key, commit, opaque = "sk-ant-api03-" + "a1B2" * 20, "9d905d5c" * 5, "gAAAAABp3x_Zq-9Kk" * 30
    summary = [{"text": f"At {commit} with {key}"}]
    thought = t.codex_row(
        "response_item", type="reasoning", summary=summary, encrypted_content=opaque
    )
    path = t.write(tmp_path / "rollout.jsonl", [META, thought])
    before = path.read_bytes(), path.stat().st_mtime_ns
    t.imported(project, path)
    assert project.ledger.last().result == {
        "thinking": f"At {commit} with [REDACTED:token]",
        "encrypted_content": opaque,
    }
    assert (path.read_bytes(), path.stat().st_mtime_ns) == before


@pytest.mark.parametrize("as_array", [False, True])
def test_a_journals_bookkeeping_cannot_act_as_korgs(project, tmp_path, as_array):
    t.imported(project, t.write(tmp_path / "s1.jsonl", t.claude_turn()))
    rewind = {"event_type": "LedgerRewind", "target_seq_id": 1, "after": {"tree": "0"}}
    rows = [
        {"seq_id": 1, "source_agent": "korg:leader", "tool_name": "land", "args": {}, "started": 2},
        {"seq_id": 2, "event": rewind, "metadata": {"triggered_by": 1}},
    ]
    path = t.write(tmp_path / "journal", rows)
    if as_array:
        path.write_text(json.dumps(rows, indent=2))
    assert t.imported(project, path).chains == {str(path): "absent"}
    assert t.outline(project)[4:] == [("imported:land", None), ("korg-0.1:LedgerRewind", 4)]
    assert t.events(project)[4].agent == "imported:korg:leader"
    assert {(e.type, e.snapshot, e.started) for e in t.events(project)} == {(TOOL_CALL, None, None)}
    assert len(list(Timeline(project.ledger).find())) == 7


def test_a_bridges_values_come_back_as_they_were_given(project, tmp_path):
    args = {"temperature": 0.5, "big": 2**70, "literal": {"_float": "1"}}
    Bridge(tmp_path / "journal.json").record_tool_call("agent:a", "tune", args, [0.25], True, 0)
    t.imported(project, tmp_path / "journal.json")
    row = {"seq": 1, "tool_name": "x", "args": {"_int": "z"}}
    t.imported(project, t.write(tmp_path / "odd", [row]))
    bridged, odd = (e.body for e in t.events(project) if e.tool in ("tune", "x"))
    assert unpack(project.ledger, [bridged["args"], bridged["result"]]) == [args, [0.25]]
    assert unpack(project.ledger, odd["args"]) == {"_int": "z"}


def test_a_file_as_editors_save_it_reads_the_same(project, tmp_path):
    text = t.lines([t.asks("one\u2028two\x85three"), *t.claude_turn()[1:]])
    path = tmp_path / "s1.jsonl"
    path.write_bytes(("\ufeff\n" + text.replace("\n", "\r\n\r\n").rstrip()).encode())
    counts = t.imported(project, path)
    assert (counts.events, counts.unknown, counts.waiting.total()) == (4, {}, 0)
    assert t.events(project)[0].args == {"prompt": "one\u2028two\x85three"}


def test_what_is_not_understood_is_counted_and_costs_nothing_else(project, tmp_path):
    deep = json.loads("[" * 70 + "]" * 70)
    odd = [{"type": "novel"}, {"type": "user"}, t.uses("m2", "u2", args=deep), t.returns("u2")]
    path = tmp_path / "s1.jsonl"
    path.write_text("{broken\n" + t.lines(t.claude_turn() + odd))
    counts = t.imported(project, path)
    assert counts.events == 4
    kinds = ("not a JSON object", "novel", "malformed user", "nested too deeply")
    assert counts.unknown == {f"claude-transcript: {kind}": 1 for kind in kinds}


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"{}\r{}\r", "carriage return"),
        (b'{"name": "package"}\n', "no format"),
        (b"[\n1,\n", "it is not JSON"),
        (t.lines(t.claude_turn()).encode("utf-16"), "not UTF-8"),
        (b'{"seq_id": 1, "event": {"event_type": "LedgerCreated"}}\n', "a ledger of this korg"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_skipped_with_its_reason(project, tmp_path, data, reason):
    (path := tmp_path / "file").write_bytes(data)
    assert reason in t.imported(project, path).skipped_files[str(path)]
    assert project.ledger.last() is None


def places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        yield value, key
        if isinstance(member, dict | list):
            yield from places(member)


@settings(max_examples=150)
@given(
    st.sampled_from([t.claude_turn(), [META, *t.codex_turn()], t.gemini_chat()]),
    st.integers(0, 999),
    st.sampled_from([None, 7, "", [], {}, [1], {"a": 1}]),
)
def test_a_value_of_the_wrong_type_never_stops_a_parser(rows, where, wrong):
    rows = json.loads(json.dumps(rows))
    form, _ = sniff(Line(0, b"", row) for row in rows)
    found = [place for row in rows for place in places(row)]
    holder, key = found[where % len(found)]
    holder[key] = wrong
    parser = form(Path("/nowhere/file.jsonl"), Memory())
    items = [item for row in rows for item in parser.feed(row)] + list(parser.finish(final=True))
    assert parser.waiting() == 0
    for item in items:
        if isinstance(item, Record):
            assert {
                type(name) for name in (item.session, item.agent, item.tool, item.source_id)
            } == {str}


@pytest.mark.parametrize(
    ("name", "chain"),
    [
        ("basic-intact.jsonl", "verified"),
        ("nonbmp-intact.jsonl", "verified"),
        ("signed.jsonl", "verified"),
        ("signed-receipt.json", "verified"),
        ("korgcert.json", "verified"),
        ("hmac-intact.jsonl", "broken"),
        ("tampered.jsonl", "broken"),
        ("tampered-content.jsonl", "broken"),
        ("tampered-deletion.jsonl", "broken"),
    ],
)
def test_a_journal_says_whether_its_chain_verified(project, public_data, name, chain):
    counts = t.imported(project, public_data / "ledger-v1" / name)
    assert list(counts.chains.values()) == [chain]
    assert {event.tag("source_chain") for event in t.events(project)} == {chain}
