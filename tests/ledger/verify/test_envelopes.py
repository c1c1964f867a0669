import json

import pytest

from korg.ledger.certificates.sealing import summarize
from korg.ledger.verify.verdict import Signer
from tests.ledger.verify.chains import KEY, OTHER_KEY, ZERO, anchor, certificate, flat, receipt

SUMMARY = certificate()["summary"]


def without(document, *keys):
    return {name: value for name, value in document.items() if name not in keys}


def test_certificate_with_added_keys_and_anchors_is_valid(verify):
    verdict = verify(certificate(extra={"x": 1}, anchors=[anchor(flat(3)[1])]))
    assert (verdict.kind, verdict.end_proven_by) == ("korgcert", "seal")
    passed = ("chain", "dag", "tip", "summary", "anchors", "signature")
    assert verdict.checks == dict.fromkeys(passed, True)
    assert verdict.signers == [Signer(KEY.public, "seal", 1, 3, None)]


@pytest.mark.parametrize("document", [certificate(), receipt()], ids=["certificate", "receipt"])
def test_pinned_key_is_enforced(verify, document):
    pinned = verify(document, pubkey=KEY.public)
    assert (pinned.valid, pinned.signers[0].confirmed_by) == (True, "pinned")
    assert verify(document, pubkey=OTHER_KEY.public).checks["signature"] is False
    assert verify(document, event_pubkey=KEY.public).checks["event_sigs"] is False


@pytest.mark.parametrize(
    ("document", "check"),
    [
        pytest.param(certificate() | {"claim": "More"}, "signature", id="claim edited"),
        pytest.param(certificate() | {"added": 1}, "signature", id="key added"),
        pytest.param(certificate() | {"schema": "other"}, "signature", id="schema edited"),
        pytest.param(without(certificate(), "schema"), "signature", id="schema removed"),
        pytest.param(without(certificate(), "seal"), "signature", id="seal removed"),
        pytest.param(without(certificate(), "events"), "chain", id="events removed"),
        pytest.param(certificate() | {"events": flat(2)}, "tip", id="end cut off"),
        pytest.param(certificate() | {"events": flat(3)[1:]}, "chain", id="start cut off"),
        pytest.param(certificate(schema="korgcert@v2"), "signature", id="unknown version"),
        pytest.param(certificate(tip=ZERO), "tip", id="false tip"),
        pytest.param(certificate(event_count=3.0), "summary", id="count not an integer"),
        pytest.param(certificate(summary=SUMMARY | {"files": []}), "summary", id="file hidden"),
        pytest.param(certificate(summary=SUMMARY | {"x": 1}), "summary", id="sixth summary key"),
        pytest.param(certificate(summary=SUMMARY | {"seq_first": True}), "summary", id="true as 1"),
        pytest.param(certificate(anchors=[anchor(flat(4)[3])]), "anchors", id="false anchor"),
        pytest.param(certificate(anchors="none"), "anchors", id="anchors not a list"),
        pytest.param(certificate(issued_at=float("nan")), "signature", id="NaN"),
        pytest.param(receipt() | {"events": []}, "chain", id="empty receipt"),
        pytest.param(receipt() | {"events": flat(2)}, "tip", id="receipt cut off"),
        pytest.param(without(receipt(), "tip"), "signature", id="signed tip removed"),
        pytest.param(
            receipt() | {"events": flat(2), "tip": flat(2)[1]["entry_hash"]},
            "signature",
            id="receipt cut off and tip moved",
        ),
    ],
)
def test_tampering_is_invalid(verify, document, check):
    verdict = verify(document)
    assert (verdict.valid, verdict.checks[check]) == (False, False)


@pytest.mark.parametrize("document", [certificate(), receipt()], ids=["certificate", "receipt"])
@pytest.mark.parametrize("forged", ['"tip": "forged"', '"events": []'])
def test_repeated_key_in_the_envelope_is_invalid(verify, document, forged):
    [error] = verify("{" + forged + "," + json.dumps(document)[1:]).errors
    assert "appears twice" in error


def test_any_object_with_events_is_an_unsigned_receipt(verify):
    verdict = verify({"events": flat()})
    assert (verdict.kind, verdict.valid, verdict.end_proven_by) == ("receipt", True, None)
    assert not verify({"events": flat()}, pubkey=KEY.public).valid


def test_summary_prefers_the_nested_event_and_skips_what_is_not_a_string():
    nested = {"source_agent": "b", "tool_name": "Edit", "args": {"file_path": "z", "path": 3}}
    events = [
        {"seq_id": 7, "tool_name": "Outer", "event": nested},
        {"seq_id": 2, "source_agent": "a", "tool_name": None, "args": {"path": "y"}, "event": 1},
    ]
    assert summarize(events) == {
        "agents": ["a", "b"],
        "by_tool": {"Edit": 1},
        "files": ["y", "z"],
        "seq_first": 2,
        "seq_last": 7,
    }
