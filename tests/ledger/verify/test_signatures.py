import pytest

from korg.errors import KorgError
from korg.ledger.verify.chain import MAX_SIGNERS
from korg.ledger.verify.verdict import Signer
from tests.ledger.verify.chains import (
    KEY,
    OTHER_KEY,
    append,
    call,
    change_signer,
    finish,
    flat,
    ledger,
)

PINS = pytest.mark.parametrize("pin", ["pubkey", "event_pubkey"])


def test_signer_that_nobody_pinned_is_valid_but_unconfirmed(verify):
    verdict = verify(ledger())
    assert verdict.valid
    assert verdict.signers == [Signer(KEY.public, "events", 1, 5, None)]


@PINS
def test_pinned_signer_is_confirmed(verify, pin):
    for events in (ledger(4), flat(key=KEY)):
        verdict = verify(events, **{pin: KEY.public})
        assert verdict.valid
        assert verdict.signers == [Signer(KEY.public, "events", 1, 4, "pinned")]


@PINS
def test_pin_rejects_other_keys_and_unsigned_events(verify, pin):
    for events in (ledger(key=OTHER_KEY), flat(key=OTHER_KEY), flat(), change_signer(ledger())):
        assert verify(events, **{pin: KEY.public}).checks["event_sigs"] is False


def test_both_pins_are_enforced(verify):
    assert not verify(flat(key=KEY), event_pubkey=KEY.public, pubkey=OTHER_KEY.public).valid


def test_signatures_without_a_known_key_are_reported_as_unchecked(verify):
    verdict = verify(flat(key=KEY))
    assert (verdict.valid, verdict.signers, verdict.checks.get("event_sigs")) == (True, [], None)
    assert verdict.notes[0].startswith("Not checked: 4 signatures")


def test_stripped_signature_is_invalid(verify):
    events = ledger()
    del events[2]["event_sig"]
    assert verify(events).errors == ["seq 3: event_sig is missing"]


def test_signature_of_another_event_is_invalid(verify):
    events = ledger()
    events[2]["event_sig"] = events[1]["event_sig"]
    assert verify(events).errors == [f"seq 3: event_sig is not a signature by {KEY.public}"]


def test_last_event_rehashed_without_the_key_is_invalid(verify):
    events = ledger()
    events[-1] = finish(events[-1] | {"event": call("forged")}, OTHER_KEY)
    assert verify(events).errors == [f"seq 5: event_sig is not a signature by {KEY.public}"]


def test_dropped_signer_is_invalid(verify):
    events = ledger()
    del events[-1]["signer"]
    events[-1] = finish(events[-1])
    assert verify(events).errors == ["seq 5: names no signer, though an earlier event does"]


def test_edited_signer_is_one_problem(verify):
    events = ledger()
    events[2]["signer"] = OTHER_KEY.public
    assert verify(events).errors == ["seq 3: entry_hash mismatch (content was tampered)"]


def test_announced_change_of_signer_names_both_with_their_seqs(verify):
    verdict = verify(
        append(change_signer(ledger()), call(), OTHER_KEY),
        own_keys={KEY.public: "this machine's key"},
    )
    assert verdict.valid
    assert verdict.signers == [
        Signer(KEY.public, "events", 1, 5, "this machine's key"),
        Signer(OTHER_KEY.public, "events", 6, 7, None),
    ]


def test_silent_change_of_signer_is_invalid(verify):
    events = append(ledger(), call(), OTHER_KEY)
    assert verify(events).errors == ["seq 6: the signer changes without a SignerChanged event"]


def test_change_of_signer_must_name_the_real_old_key(verify):
    events = change_signer(ledger(), previous=OTHER_KEY)
    assert verify(events).errors == ["seq 6: SignerChanged names the wrong old key"]


def test_change_of_signer_must_be_signed_by_the_new_key(verify):
    body = {"event_type": "SignerChanged", "previous": KEY.public, "signer": OTHER_KEY.public}
    [error] = verify(append(ledger(), body, KEY)).errors
    assert error == "seq 6: SignerChanged is not signed by the key that it announces"


def test_more_signers_than_the_limit_are_refused(verify):
    events, keys = ledger(1), [KEY, OTHER_KEY]
    for _ in range(MAX_SIGNERS):
        change_signer(events, *keys)
        keys.reverse()
    with pytest.raises(KorgError, match="more than 1,000 signers"):
        verify(events)
