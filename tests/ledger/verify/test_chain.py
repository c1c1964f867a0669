import pytest

from korg.ledger.verify.verdict import MAX_ERRORS_KEPT
from tests.ledger.verify.chains import ZERO, append, call, chain, finish, flat, ledger, lines


def test_intact_journal_is_valid_and_its_end_unproven(verify):
    events = flat()
    verdict = verify(events)
    assert (verdict.errors, verdict.event_count) == ([], 4)
    assert (verdict.tip, verdict.end_proven_by) == (events[-1]["entry_hash"], None)
    assert verdict.notes == ["No signature on 4 events. Anyone can write such a chain."]


def test_edited_event_is_one_problem_at_its_seq(verify):
    events = ledger()
    events[3]["event"] = call("forged")
    verdict = verify(events)
    assert verdict.errors == ["seq 4: entry_hash mismatch (content was tampered)"]
    assert verdict.checks == {"chain": False, "dag": True, "event_sigs": False}


def test_edited_and_rehashed_event_breaks_the_next_link(verify):
    events = flat()
    events[1] = finish(events[1] | {"tool_name": "Read"})
    [error] = verify(events).errors
    assert error.startswith("seq 3: prev_hash breaks the chain")


@pytest.mark.parametrize(
    ("order", "seq"),
    [
        pytest.param([0, 1, 3], 4, id="deleted event"),
        pytest.param([2, 3], 3, id="start cut off"),
        pytest.param([0, 2, 1, 3], 3, id="swapped events"),
        pytest.param([0, 1, 1, 2, 3], 2, id="repeated event"),
    ],
)
def test_rearranged_events_break_the_chain(verify, order, seq):
    events = flat()
    assert verify([events[n] for n in order]).errors[0].startswith(f"seq {seq}: prev_hash")


def test_unchained_journal_is_invalid(verify):
    assert verify([{"seq_id": 1}]).errors == [
        "seq 1: missing entry_hash (the event is not chained)"
    ]


@pytest.mark.parametrize("content", ["", "\n \r\n", "\ufeff", "[]"])
def test_empty_file_is_invalid(verify, content):
    assert verify(content).errors == ["the journal holds no events"]


def test_hmac_chain_needs_its_key(verify):
    events = flat(hmac_key=b"secret")
    assert verify(events, hmac_key=b"secret").valid
    assert not verify(events, hmac_key=b"other").valid
    assert "--key" in verify(events).notes[0]


def test_plain_chain_cannot_stand_in_for_an_hmac_chain(verify):
    assert not verify(flat(), hmac_key=b"secret").valid


def test_all_problems_are_counted_but_only_the_first_are_kept(verify):
    verdict = verify(flat(300), hmac_key=b"wrong")
    assert (verdict.error_count, len(verdict.errors)) == (300, MAX_ERRORS_KEPT)


def test_unknown_event_types_and_events_without_a_seq_verify(verify):
    assert verify(append(ledger(), {"event_type": "NotYetInvented"})).valid
    assert verify(chain({"any": "object"}, {})).valid


def test_gaps_and_a_cause_later_in_the_file_are_legal(verify):
    seqs = [{"seq_id": 5}, {"seq_id": 9, "triggered_by": 7}, {"seq_id": 7, "triggered_by": 5}]
    assert verify(chain(*seqs)).valid


@pytest.mark.parametrize("seqs", [(1, 2, 1), (1, 5, 5), (1, 3, 2, 3), (4, 2, 2)])
def test_duplicate_seq_is_invalid(verify, seqs):
    events = chain(*({"seq_id": seq} for seq in seqs))
    assert verify(events).errors == [f"seq {seqs[-1]}: duplicate seq_id"]


@pytest.mark.parametrize("seq", [True, 1.0, "1", None, [1]])
def test_seq_must_be_an_integer(verify, seq):
    events = chain({"seq_id": 0}, {"seq_id": seq})
    assert verify(events).errors == ["line 2: seq_id is not an integer"]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("cause", [0, 2, 3, 4, True, 1.0, "1", False])
def test_cause_must_be_an_existing_smaller_seq(verify, nested, cause):
    link = {"metadata": {"triggered_by": cause}} if nested else {"triggered_by": cause}
    verdict = verify(chain({"seq_id": 1}, {"seq_id": 3} | link, {"seq_id": 4}))
    assert verdict.checks == {"chain": True, "dag": False}
    assert verdict.errors[0].startswith("seq 3: triggered_by")


def test_session_link_must_name_the_sessions_last_event(verify):
    for wrong in (ZERO, ledger()[1]["entry_hash"], None):
        [error] = verify(append(ledger(), call(), session_prev_hash=wrong)).errors
        assert error.startswith("seq 6: session_prev_hash")


def test_new_session_must_start_from_the_zero_hash(verify):
    events = ledger()
    append(events, call(), session="\ud800", session_prev_hash=events[-1]["entry_hash"])
    assert not verify(events).valid


@pytest.mark.parametrize("real", ['"tool_name":"Edit"', '"path":"a.py"'])
def test_repeated_key_with_the_forged_value_first_is_invalid(verify, real):
    key = real.split(":")[0]
    text = lines(flat()).replace(real, f'{key}:"forged",{real}', 1)
    expected = [f"seq 1: the key {key} appears twice in one object"]
    assert verify(text).errors == expected
    assert verify(f"[{','.join(text.splitlines())}]").errors == expected


@pytest.mark.parametrize("number", [2**53, -(2**53), 10**300, float("nan"), float("-inf")])
def test_unsafe_number_is_invalid_even_when_its_hash_matches(verify, number):
    [error] = verify(chain({"seq_id": 1, "args": [{"n": number}]})).errors
    assert error.startswith("seq 1: a")


@pytest.mark.parametrize("number", ["1e999", "9" * 5000], ids=["float", "integer"])
def test_number_too_large_to_parse_is_named_by_its_seq(verify, number):
    text = lines(chain({"seq_id": 1, "n": "N"})).replace('"N"', number)
    assert verify(text).errors == ["seq 1: a number is NaN, infinite or too large"]


@pytest.mark.parametrize("value", [2**53 - 1, 1 - 2**53, 1.0, 1e-7, "\ud800", "\x7f\x00"])
def test_edge_values_of_old_files_verify(verify, value):
    assert verify(chain({"seq_id": 1, "value": value})).valid
