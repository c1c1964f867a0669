"""Look-ups in the index agree with a reading of every event."""

import random

import pytest

from korg.ledger.events import Draft


@pytest.mark.parametrize("near", [1, 5, 20, 1000])
def test_the_latest_sessions_are_those_that_began_last(ledger, monkeypatch, near):
    monkeypatch.setattr("korg.ledger.index._NEAR_THE_END", near)
    dice, seqs = random.Random(near), {}
    with ledger.batch() as batch:
        for n in range(300):
            batch.add(Draft("Note", {}, session=f"s{dice.randint(0, n // 10)}"))
    for event in ledger.find():
        seqs.setdefault(event.session, []).append(event.seq)
    newest_first = [(name, own[0], own[-1]) for name, own in reversed(seqs.items())]
    for limit in (1, 3, 10, 100):
        assert ledger.latest_sessions(limit) == newest_first[:limit]
