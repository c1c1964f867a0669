"""Whatever a file holds, `korg verify` gives a verdict that it can print, or one of its errors.

KORG_TEST_EXAMPLES sets how many inputs each test tries.
"""

import hashlib
import json
import os
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korg.cli.render.verdict import show_verdict
from korg.errors import KorgError
from korg.ledger.certificates.attestation import attest
from korg.ledger.certificates.sealing import original_of, relink, seal, summarize
from korg.ledger.verify.files import read_anchors, verify_file
from korg.ledger.verify.verdict import Options
from tests.ledger.verify.chains import KEY, ZERO, anchor, finish, ledger, save
from tests.ledger.verify.minted import mint_certificates
from tests.ledger.verify.specimens import ODD_BYTES, Specimen, nested, places

EXAMPLES = settings(max_examples=int(os.environ.get("KORG_TEST_EXAMPLES", "60")))
TEXT = st.text(max_size=4) | st.sampled_from(
    [
        *("\x1b[2J[/x]\r\n✓", "\ud800", "\x00", "a" * 40, ZERO, f"sha256:{ZERO}", "MAA="),
        *("_str", "_ref", "_int", "_pairs", "agent", "100644", "git-tip", "rfc3161", "Gap"),
        *("RestoreStarted", "LedgerRewind", "check", "land", "passed", "session_complete"),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 2, -1, 2**53 - 1, 0.5, nested(120)]) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
CONTROL_CHARACTER = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


@pytest.fixture
def answer(tmp_path, capsys):
    def run(content, **options):
        with suppress(KorgError):
            verdict = verify_file(save(tmp_path / "input", content), Options(**options))
            json.dumps(verdict.as_json(), allow_nan=False)
            show_verdict(verdict)
            shown = capsys.readouterr().out
            assert shown.startswith("✓" if verdict.valid else "✗")
            assert "\n✓ " not in shown
            assert not CONTROL_CHARACTER.search(shown)
            assert verdict.valid == all(verdict.checks.values())
            return verdict

    return run


def anchors_of(event):
    git_tip = {"anchor_proof": {"repo": "../r", "commit": "0" * 40}, "anchored_at": "2026"}
    stamp = {"anchor_kind": "rfc3161", "anchor_proof": {"token": "MAA="}}
    return [anchor(event) | git_tip, anchor(event) | stamp]


def spoil(data, holder, key):
    """Replace or remove `holder[key]` or a part of it. All field names are equally likely."""
    by_name = {}
    for place in [(holder, key), *places(holder[key])]:
        by_name.setdefault(place[1] if isinstance(place[1], str) else "", []).append(place)
    holder, key = data.draw(st.sampled_from(by_name[data.draw(st.sampled_from(list(by_name)))]))
    if data.draw(st.integers(0, 4)) == 4:
        del holder[key]
    else:
        holder[key] = data.draw(VALUES)


def signed_again(originals):
    """The events of an excerpt, by someone who holds the key and skips no link."""
    signed, tips = [], {}
    for event in originals:
        session = event["metadata"]["tags"]["session"]
        links = {"prev_hash": signed[-1]["entry_hash"] if signed else ZERO, "signer": KEY.public}
        signed.append(finish(event | links | {"session_prev_hash": tips.get(session, ZERO)}, KEY))
        tips[session] = signed[-1]["entry_hash"]
    return list(relink(signed))


def test_certificates_that_their_own_signer_spoiled(korg, repo, answer):
    sound = mint_certificates(korg, repo)[-1]
    sound["anchors"] = anchors_of(sound["events"][-1])[:1]
    assert {"blobs", "change"} <= sound.keys()
    assert answer(seal(sound, KEY)).valid
    outcomes = set()

    @EXAMPLES
    @given(st.data(), st.sampled_from(["excerpt", "attestation", "blobs", "change", "anchors"]))
    def spoil_envelope(data, key):
        document = json.loads(json.dumps(sound))
        if key == "anchors":
            document[key] = anchors_of(sound["events"][-1])
        spoil(
            data, document, data.draw(st.sampled_from([key, key, "claim", "issued_at", "issuer"]))
        )
        outcomes.add(answer(json.dumps(seal(document, KEY))).valid)

    @EXAMPLES
    @given(st.data(), st.booleans())
    def spoil_what_is_attested(data, in_blob):
        document = json.loads(json.dumps(sound))
        originals = [original_of(event) for event in document["events"]]
        event = data.draw(st.sampled_from(originals))
        if in_blob:
            blob = [json.loads(*document["blobs"].values())[:2]]
            spoil(data, blob, 0)
            text = json.dumps(*blob or [None])
            sha256 = hashlib.sha256(text.encode()).hexdigest()
            document["blobs"][sha256], event["event"]["changes"] = (
                text,
                {"_ref": f"sha256:{sha256}"},
            )
        else:
            spoil(data, event, "event")
        events = signed_again(originals)
        del document["anchors"], document["change"]
        document |= {"events": events, "tip": events[-1]["entry_hash"]}
        document |= {"summary": summarize(events), "attestation": attest(events, document["blobs"])}
        outcomes.add(answer(json.dumps(seal(document, KEY))).valid)

    spoil_envelope()
    spoil_what_is_attested()
    assert outcomes == {True, False}


@EXAMPLES
@given(st.integers(0), st.integers(0), st.just(b"") | st.sampled_from(ODD_BYTES))
def test_damaged_journals_receipts_and_certificates(answer, seed, at, added):
    data = Specimen(seed).data
    at %= len(data) + 1
    answer(data[:at] + added + data[at:])


@EXAMPLES
@given(st.data(), st.just(b"") | st.sampled_from(ODD_BYTES))
def test_damaged_anchors_files(tmp_path, answer, data, added):
    events = ledger(2)
    holder = [anchors_of(events[-1])]
    spoil(data, holder, 0)
    path = save(tmp_path / "anchors", json.dumps(*holder or [[]]).encode() + added)
    with suppress(KorgError):
        answer(events, anchors=read_anchors(path))


@pytest.mark.parametrize("shape", ["[{}0]", '{{"events":[{}0]}}'])
def test_document_of_too_many_events_is_refused_before_any_is_checked(verify, shape, monkeypatch):
    monkeypatch.setattr("korg.ledger.reading.MAX_DOCUMENT_EVENTS", 10)
    assert verify(shape.format("0," * 9)).event_count == 10
    with pytest.raises(KorgError, match="more than 10 events"):
        verify(shape.format("0," * 10))
