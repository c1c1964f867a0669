import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korg.errors import KorgError
from korg.ledger.head import Head
from korg.ledger.verify.files import verify_file, verify_ledger
from korg.ledger.verify.verdict import Options
from tests.ledger.verify.chains import (
    KEY,
    LEDGER_ID,
    anchor,
    certificate,
    change_signer,
    dumps,
    finish,
    ledger,
    lines,
    receipt,
    save,
)

EVENTS = change_signer(ledger(2))
ORIGINALS = {"ledger": lines(EVENTS).encode(), "certificate": dumps(certificate()).encode()}
HEAD = Head.sign(KEY, LEDGER_ID, 2, EVENTS[1]["entry_hash"])

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from([2**64, "\ud800", KEY.public, "SignerChanged", "LedgerCreated"])
    | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


def meaning(data):
    try:
        return [dumps(json.loads(line)) for line in data.split(b"\n") if line.strip()]
    except ValueError:
        return None


def assert_caught(verify, original, changed):
    with suppress(KorgError):
        assert not verify(changed).valid or meaning(changed) == meaning(original)


def mutate(data, value):
    """`value` with one part, at any depth, removed or replaced by arbitrary JSON."""
    if not (value and isinstance(value, dict | list)) or data.draw(st.integers(0, 5)) == 5:
        return data.draw(JSON)
    copy = value.copy()
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if data.draw(st.integers(0, 5)) == 5:
        del copy[key]
    else:
        copy[key] = mutate(data, value[key])
    return copy


def assert_answers(path):
    """A verdict that can be printed, or one of korg's own errors."""
    options = Options(anchors=[anchor(EVENTS[0])])
    for run in (
        lambda: verify_file(path),
        lambda: verify_file(path, Options(pubkey=KEY.public, tip=HEAD.entry_hash)),
        lambda: verify_ledger(path, path.stat().st_size, HEAD, options),
    ):
        with suppress(KorgError):
            verdict = run()
            json.dumps(verdict.as_json(), allow_nan=False, ensure_ascii=False).encode()
            assert verdict.valid == all(verdict.checks.values())


@pytest.mark.parametrize("name", ORIGINALS)
def test_flipping_a_bit_of_each_byte_in_turn_is_caught(verify, name):
    original = ORIGINALS[name]
    assert verify(original).valid
    for at, byte in enumerate(original):
        assert_caught(verify, original, original[:at] + bytes([byte ^ 1]) + original[at + 1 :])


@settings(max_examples=250)
@given(st.integers(0, len(ORIGINALS["ledger"])), st.integers(0, 1), st.binary(max_size=1))
def test_any_byte_changed_added_or_removed_is_caught_if_it_alters_the_meaning(
    verify, at, removed, added
):
    original = ORIGINALS["ledger"]
    assert_caught(verify, original, original[:at] + added + original[at + removed :])


@given(st.binary() | st.text('{}[]":,\n\\u1e-', max_size=30) | JSON.map(json.dumps))
def test_arbitrary_input_gets_an_answer(tmp_path, content):
    assert_answers(save(tmp_path / "input", content))


@settings(max_examples=150)
@given(st.data(), st.integers(0, 2), st.booleans())
def test_malformed_event_gets_an_answer(tmp_path, data, index, rehash):
    events = EVENTS.copy()
    events[index] = mutate(data, events[index])
    if rehash and isinstance(events[index], dict):
        events[index] = finish(events[index], KEY)
    assert_answers(save(tmp_path / "input", events))


@settings(max_examples=150)
@given(st.data(), st.sampled_from([certificate(anchors=[anchor(EVENTS[0])]), receipt()]))
def test_malformed_envelope_gets_an_answer(tmp_path, data, document):
    assert_answers(save(tmp_path / "input", json.dumps(mutate(data, document))))
