import hashlib
import json
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from korg.errors import KorgError
from korg.ledger.blobs import MissingBlob
from korg.ledger.events import Draft
from tests.ledger.stores import call, checked, open_ledger
from tests.support.blobs import unpack

TEXT = st.text("ab é\n\0\x7f\ud83d\ude00😀", max_size=5)
KEYS = TEXT | st.sampled_from(["_float", "_int", "_str", "_pairs", "_ref", "json", "path"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT | TEXT.map(lambda t: t * 400),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


def exactly(value):
    """Tells 1 from 1.0 and True, and two lone surrogates from the character that they spell."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


@settings(max_examples=60)
@given(VALUES)
@example([2**53 - 1, 2**53, -(2**53), -0.0, float("nan"), float("-inf"), 1.0])
@example({"_ref": "sha256:" + "0" * 64, "size_bytes": 1})
@example({"_float": "1.5"})
def test_any_json_value_is_stored_safely_and_comes_back(value):
    with tempfile.TemporaryDirectory() as home:
        store = Path(home, "store")
        store.mkdir()
        with closing(open_ledger(store)) as ledger:
            ledger.append(Draft("Note", {"args": value}))
            assert exactly(unpack(ledger, checked(store)[-1]["event"]["args"])) == exactly(value)


@pytest.mark.parametrize("depth", [61, 5000])
def test_nesting_past_the_limit_is_refused(ledger, store, depth):
    value = []
    for _ in range(depth):
        value = [value]
    with pytest.raises(KorgError, match="60 levels"):
        ledger.append(call({"deep": value}))
    assert len(checked(store)) == 1


def test_only_values_over_a_kibibyte_become_blobs(ledger, store):
    long, path = "é" * 513, "a/" * 600
    event = ledger.append(call({"path": path, "fits": "x" * 1024}, {"out": long, "exit_code": 1}))
    sha256 = hashlib.sha256(long.encode()).hexdigest()
    assert event.args == {"path": path, "fits": "x" * 1024}
    assert event.result == {"out": {"_ref": f"sha256:{sha256}", "size_bytes": 1026}, "exit_code": 1}
    assert event.body["payload_refs"] == [
        {"sha256": sha256, "size_bytes": 1026, "label": "result.out"}
    ]
    assert (store / "blobs" / sha256[:2] / sha256).read_text() == long


def test_a_long_message_is_stored_once_however_often_it_is_sent(ledger, store):
    message = {"role": "user", "content": "long " * 1000}
    ledger.append(call({"messages": [message]}))
    event = ledger.append(call({"messages": [message, message]}))
    assert len(list(store.glob("blobs/*/*"))) == len(event.body["payload_refs"]) == 1


@pytest.mark.parametrize("count", [20, 21])
def test_a_long_list_of_changes_is_one_blob(ledger, count):
    changes = [{"path": f"f{n}\udcff", "after": "0" * 40} for n in range(count)]
    event = ledger.append(Draft("FilesChanged", {"changes": changes}))
    assert len(event.body["payload_refs"]) == count - 20
    assert unpack(ledger, event.body["changes"]) == changes


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("other")])
def test_a_lost_blob_is_reported_and_leaves_the_chain_whole(ledger, store, harm):
    event = ledger.append(call({"text": "x" * 2000}))
    harm(next(store.glob("blobs/*/*")))
    with pytest.raises(MissingBlob):
        unpack(ledger, event.args)
    ledger.append(call({"again": "x" * 2000}))
    assert unpack(ledger, event.args) == {"text": "x" * 2000}
    assert len(checked(store)) == 3
