from contextlib import closing

import pytest

from korg.ledger.assistant import Assistant
from tests.ledger.stores import call, checked
from tests.support.blobs import unpack


@pytest.fixture
def assistant():
    with closing(Assistant()) as made:
        yield made


def add_many(ledger, assistant, then=lambda: None):
    """Two shares for the assistant, and a rest. Each tenth event has a blob."""
    texts = [f"{ledger.prepare().seq} and {n} " * (1 if n % 10 else 300) for n in range(140)]
    with ledger.batch(assistant) as batch:
        for text in texts:
            batch.add(call({"text": text}))
        then()
    return texts


def assert_holds(ledger, store, texts):
    assert len(checked(store)) == 1 + len(texts)
    assert [unpack(ledger, event.body)["args"]["text"] for event in ledger.find(after=1)] == texts


def test_every_event_is_signed_and_every_blob_is_stored(ledger, store, assistant, monkeypatch):
    # The assistant is a process of its own, so this takes the work only from the writer.
    monkeypatch.setattr("korg.ledger.blobs.replace_files", None)
    assert_holds(ledger, store, add_many(ledger, assistant) + add_many(ledger, assistant))


def test_a_blob_that_cannot_be_stored_records_nothing(ledger, store, assistant):
    (store / "blobs").write_text("in the way")
    with pytest.raises(NotADirectoryError):
        add_many(ledger, assistant)
    (store / "blobs").unlink()
    assert_holds(ledger, store, add_many(ledger, assistant))


def test_a_killed_assistant_records_nothing(ledger, store, assistant):
    with pytest.raises(ChildProcessError):
        add_many(ledger, assistant, then=lambda: assistant._running[1].kill())
    assert_holds(ledger, store, add_many(ledger, assistant))


def test_the_signatures_of_a_failed_batch_do_not_reach_the_next(ledger, store, assistant):
    with pytest.raises(ZeroDivisionError):
        add_many(ledger, assistant, then=lambda: 1 / 0)
    assert_holds(ledger, store, add_many(ledger, assistant))
