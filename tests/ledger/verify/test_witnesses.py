from dataclasses import replace

import pytest

from korg.ledger.head import Head
from korg.ledger.verify.files import verify_ledger
from tests.ledger.verify.chains import (
    KEY,
    LEDGER_ID,
    OTHER_KEY,
    anchor,
    append,
    call,
    change_signer,
    flat,
    ledger,
    lines,
    save,
)

EVENTS = ledger()


def head_at(event, key=KEY, ledger_id=LEDGER_ID):
    return Head.sign(key, ledger_id, event["seq_id"], event["entry_hash"])


HEAD = head_at(EVENTS[-1])


@pytest.fixture
def against(tmp_path):
    def run(content, head, size=None):
        path = save(tmp_path / "ledger.jsonl", content)
        return verify_ledger(path, size or path.stat().st_size, head)

    return run


def test_tip_proves_the_end(verify):
    verdict = verify(EVENTS, tip=HEAD.entry_hash)
    assert (verdict.valid, verdict.end_proven_by) == (True, "tip")


def test_cut_end_fails_against_the_tip(verify):
    assert verify(EVENTS[:3]).valid
    assert verify(EVENTS[:3], tip=HEAD.entry_hash).checks["tip"] is False


def test_events_added_after_the_tip_are_invalid(verify):
    [error] = verify(ledger(6), tip=HEAD.entry_hash).errors
    assert error == "seq 5: has the given tip's hash, but more events follow it"


def test_only_an_anchor_of_the_last_event_proves_the_end(verify):
    assert verify(EVENTS, anchors=[anchor(EVENTS[-1])]).end_proven_by == "anchor"
    earlier = verify(EVENTS, anchors=[anchor(EVENTS[2])])
    assert (earlier.valid, earlier.end_proven_by) == (True, None)


def test_cut_end_fails_against_an_anchor(verify):
    [error] = verify(EVENTS[:3], anchors=[anchor(EVENTS[-1])]).errors
    assert error.startswith("seq 5: is anchored but missing")


def test_ledger_rewritten_with_the_real_key_fails_against_an_anchor(verify):
    rewritten = append(ledger(4), call("another past"))
    anchors = [anchor(EVENTS[-1]), anchor(rewritten[-1])]
    assert verify(rewritten, anchors=anchors).errors == [
        "seq 5: entry_hash differs from its anchor"
    ]


def test_malformed_anchor_is_invalid(verify):
    assert not verify(EVENTS, anchors=[anchor(EVENTS[0]) | {"seq_id": True}]).valid


def test_head_proves_the_end(against):
    verdict = against(EVENTS, HEAD)
    assert (verdict.errors, verdict.end_proven_by) == ([], "head")


def test_head_may_lag_even_behind_a_change_of_signer(against):
    verdict = against(change_signer(ledger()), HEAD)
    assert (verdict.errors, verdict.end_proven_by) == ([], None)


@pytest.mark.parametrize(
    ("content", "head", "error"),
    [
        pytest.param(EVENTS[:3], HEAD, "seq 5: the signed head names it", id="end cut off"),
        pytest.param([], HEAD, "holds no events", id="emptied"),
        pytest.param([], None, "holds no events", id="emptied and head removed"),
        pytest.param(EVENTS[:2], None, "head is missing", id="head removed"),
        pytest.param(EVENTS[:1], ValueError("truncated"), "unreadable", id="head damaged"),
        pytest.param(EVENTS, head_at(EVENTS[-1], ledger_id="x"), "another ledger", id="other id"),
        pytest.param(EVENTS, head_at(EVENTS[-1], OTHER_KEY), "not signed by", id="other key"),
        pytest.param(
            EVENTS[:4],
            replace(HEAD, seq=4, entry_hash=EVENTS[3]["entry_hash"]),
            "not signed by",
            id="head moved back",
        ),
        pytest.param(append(ledger(4), call("x")), HEAD, "rewritten", id="event replaced"),
        pytest.param(lines(EVENTS)[:-20], HEAD, "seq 5: the signed head", id="head's line torn"),
        pytest.param(flat(1), None, "not a signed LedgerCreated", id="replaced by a journal"),
        pytest.param(lines(EVENTS) + '{"seq\n', HEAD, "line 6: not JSON", id="whole bad line"),
    ],
)
def test_tampering_fails_against_the_head(against, content, head, error):
    assert error in against(content, head).errors[0]


def test_first_event_needs_no_head(against):
    verdict = against(EVENTS[:1], None)
    assert (verdict.errors, verdict.end_proven_by) == ([], None)


def test_whole_last_event_counts_without_its_newline(against):
    verdict = against(lines(EVENTS)[:-1], HEAD)
    assert (verdict.errors, verdict.notes, verdict.end_proven_by) == ([], [], "head")


def test_torn_line_beyond_the_head_is_only_noted(against):
    verdict = against(lines(ledger(6))[:-2], HEAD)
    assert (verdict.errors, verdict.event_count) == ([], 5)
    assert verdict.notes[0].startswith("Line 6 is torn")


def test_bytes_written_after_the_size_was_read_are_left_alone(against):
    verdict = against(lines(EVENTS) + "half a li", HEAD, size=len(lines(EVENTS)))
    assert (verdict.errors, verdict.notes) == ([], [])
