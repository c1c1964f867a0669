import json

import pytest

from korg.ledger.verify.files import verify_file
from korg.ledger.verify.verdict import Options


@pytest.fixture
def files(public_data):
    return public_data / "ledger-v1"


def test_conformance_vectors(files):
    vectors = json.loads((files / "conformance.json").read_text())["vectors"]
    assert vectors
    for vector in vectors:
        key = vector["key"] and vector["key"].encode()
        verdict = verify_file(files / vector["file"], Options(hmac_key=key))
        if vector["verify"] == "intact":
            assert (verdict.errors, verdict.tip) == ([], vector["tip_entry_hash"])
        else:
            assert vector["error_contains"] in verdict.errors[0]


@pytest.mark.parametrize(
    ("name", "kind", "events"),
    [
        ("journal.json", "journal", 2),
        ("session.jsonl", "journal", 6),
        ("signed.jsonl", "journal", 2),
        ("signed-receipt.json", "receipt", 2),
        ("korgcert.json", "korgcert", 5),
    ],
)
def test_valid_samples(files, name, kind, events):
    verdict = verify_file(files / name)
    assert (verdict.errors, verdict.kind, verdict.event_count) == ([], kind, events)


@pytest.mark.parametrize(
    ("name", "key"), [("signed.jsonl", "signed.pubkey"), ("korgcert.json", "korgcert-v1.pubkey")]
)
def test_samples_verify_under_their_pinned_keys(files, name, key):
    verdict = verify_file(files / name, Options(pubkey=(files / key).read_text().strip()))
    assert (verdict.errors, verdict.signers[0].confirmed_by) == ([], "pinned")


def test_tampered_sample(files):
    errors = verify_file(files / "tampered.jsonl").errors
    assert errors == ["seq 4: entry_hash mismatch (content was tampered)"]
