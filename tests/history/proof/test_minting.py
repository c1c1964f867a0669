import copy
import hashlib
import json
from collections import Counter

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from korg.cli.render.verdict import show_verdict
from korg.history.project.stores import open_project
from korg.history.proof.minting import certify, latest_session
from korg.ledger.canonical import ZERO_HASH, entry_hash, preimage
from korg.ledger.certificates.sealing import certificate_of, issue, seal
from korg.ledger.keys import SigningKey, key_path
from korg.ledger.verify.files import verify_document
from korg.ledger.verify.verdict import Options
from tests.history.recordings import rewind_to
from tests.support.folders import git
from tests.support.histories import call, edit, session
from tests.support.hooking import Agent
from tests.support.systems import needs_byte_names

MANY = {f"many/{number}.txt": f"{number}" for number in range(25)}


@pytest.fixture
def minted(folder):
    """A session with another one's events in its middle."""
    with session(folder, "ours") as ours, session(folder, "theirs") as theirs:
        ours.prompt("Fix it é😀")
        edit(ours, {"a.py": "one\n"})
        theirs.prompt("PRIVATE " * 300)
        edit(theirs, {f"PRIVATE/{name}": "x" for name in MANY})
        call(ours, "Read", {"path": "a.py"}, {"output": "long " * 300})
        edit(ours, MANY)
        return issue(certify(ours.project, ["ours"]), "Fixed.", SigningKey.load(key_path()))


def plainly_verify(certificate):
    """korgcert@v1 and nothing more, with none of korg's code."""

    def without(value, *keys):
        kept = {key: value[key] for key in value if key not in keys}
        return json.dumps(kept, sort_keys=True, separators=(",", ":")).encode()

    events, tip = certificate["events"], "0" * 64
    seqs = [event["seq_id"] for event in events]
    for event in events:
        assert event["prev_hash"] == tip
        assert event["metadata"]["triggered_by"] in [None, *seqs]
        tip = hashlib.sha256(without(event, "entry_hash", "event_sig")).hexdigest()
        assert event["entry_hash"] == tip
    calls = [event["event"] for event in events if "tool_name" in event["event"]]
    assert (certificate["tip"], certificate["event_count"]) == (tip, len(set(seqs)))
    assert certificate["summary"] == {
        "agents": sorted({each["source_agent"] for each in calls}),
        "by_tool": Counter(each["tool_name"] for each in calls),
        "files": sorted({each["args"]["path"] for each in calls if "path" in each["args"]}),
        "seq_first": min(seqs),
        "seq_last": max(seqs),
    }
    pubkey, sig = (bytes.fromhex(certificate["seal"][key]) for key in ("pubkey", "sig"))
    Ed25519PublicKey.from_public_bytes(pubkey).verify(sig, without(certificate, "events", "seal"))


def test_an_excerpt_holds_its_own_session_only_and_any_verifier_accepts_it(minted, folder):
    plainly_verify(minted)
    verdict = verify_document(minted)
    assert (verdict.errors, verdict.claim, verdict.excerpt["sessions"]) == ([], "Fixed.", ["ours"])
    text = json.dumps(minted)
    assert not [word for word in ("PRIVATE", "theirs", "long long") if word in text]
    paths = {entry["path"]: entry["after"] for entry in verdict.attestation["paths"]}
    assert paths.keys() == {"a.py", *MANY}
    assert paths["a.py"] == git(folder, "hash-object", "a.py").strip()


def resealed(certificate):
    """What the holder of the key can do without signing the events again."""
    previous = ZERO_HASH
    for event in certificate["events"]:
        event["prev_hash"] = previous
        previous = event["entry_hash"] = entry_hash(preimage(event))
    derived = certificate_of(certificate["events"], certificate["blobs"])
    derived["attestation"] = certificate["attestation"]
    return seal(certificate | derived, SigningKey.load(key_path()))


def rehash_original(event):
    origin = event["korg_origin"]
    event["event"]["args"] = {}
    rest = {key: value for key, value in event.items() if key != "korg_origin"}
    origin["entry_hash"] = entry_hash(preimage(rest | origin))


TAMPERING = [
    (lambda c: c["events"][0]["event"].update(args={}), "original entry_hash does not match"),
    (lambda c: rehash_original(c["events"][0]), "original event_sig does not verify"),
    (lambda c: c["events"].pop(3), "before it in its session is missing"),
    (lambda c: c["events"].pop(0), "before it in its session is missing"),
    (lambda c: c["events"].reverse(), "before it in its session is missing"),
    (lambda c: c["events"][1].pop("korg_origin"), "korg_origin is missing"),
    (lambda c: c["events"][1]["korg_origin"].update(extra="x"), "malformed"),
    (lambda c: c["events"][1]["korg_origin"].update(signer=1), "malformed"),
    (lambda c: c["events"][0].update(session_prev_hash=ZERO_HASH), "malformed"),
    (lambda c: c.pop("excerpt"), "names no excerpt"),
    (lambda c: c.update(excerpt=None), "ledger_id is not a string"),
    (lambda c: c["excerpt"]["sessions"].append("theirs"), "sessions does not match"),
    (lambda c: c["attestation"]["paths"].pop(), "does not match the events: paths"),
    (lambda c: c["attestation"]["checks"].append({"result": "passed"}), "events: checks"),
    (lambda c: c["attestation"].update(version=True), "events: version"),
    (lambda c: c["attestation"].update(reviewed=None), "events: reviewed"),
    (lambda c: c["blobs"].update(dict.fromkeys(c["blobs"], "[]")), "does not match its hash"),
    (lambda c: c["blobs"].clear(), "events: not_captured, paths"),
]


def test_tampering_is_found_even_when_sealed_again_with_the_real_key(minted):
    assert verify_document(resealed(copy.deepcopy(minted))).valid
    for tamper, problem in TAMPERING:
        forged = copy.deepcopy(minted)
        tamper(forged)
        assert not verify_document(forged).valid, problem
        assert problem in " ".join(verify_document(resealed(forged)).errors)


def test_events_must_be_signed_by_the_pinned_key(minted):
    for pin, valid in ((minted["seal"]["pubkey"], True), ("1" * 64, False)):
        assert verify_document(minted, Options(event_pubkey=pin)).valid is valid


def test_any_value_in_the_envelope_gives_a_verdict_that_can_be_shown(minted, capsys):
    key = SigningKey.load(key_path())
    for name in ("claim", "excerpt", "attestation", "blobs"):
        for value in (None, True, "\x1b\ud800", [[]], {"sessions": {}, "version": [], "\ud800": 1}):
            verdict = verify_document(seal(minted | {name: value}, key))
            assert verdict.valid is (name == "claim")
            show_verdict(verdict)
    assert "\x1b" not in capsys.readouterr().out


def test_a_newer_attestation_is_not_repeated_as_checked(minted):
    minted["attestation"]["version"] = 3
    verdict = verify_document(resealed(minted))
    assert (verdict.valid, verdict.attestation) == (True, None)
    assert "Not checked: the attestation" in verdict.notes[0]


@needs_byte_names
def test_work_that_another_session_rewound_is_reported_without_that_session(folder):
    with session(folder, "ours") as ours, session(folder, "rewind-1") as other:
        prompt = ours.prompt("Try")
        step = edit(ours, {"caf\udce9.txt": "one\n"})
        rewind_to(other, prompt.seq)
        assert latest_session(ours.project) == "ours"
        certificate = certify(ours.project, ["ours"])
    assert certificate["excerpt"]["abandoned"] == [step.started, step.seq]
    assert "rewind-1" not in json.dumps(certificate)
    # A name that is not UTF-8 must not keep other verifiers from reading the certificate.
    assert json.dumps(certificate, ensure_ascii=False).encode()


def test_a_hooked_session_is_attested_with_its_test_run_and_its_open_step(folder):
    agent = Agent(folder)
    agent.prompt()
    agent.step({"a.py": "one\n"})
    agent.post(agent.begin(command="pytest -q"), {"stdout": "1 passed"})
    agent.begin()
    with open_project(folder) as project:
        found = certify(project, [latest_session(project)])["attestation"]
    assert [(each["path"], each["by"]) for each in found["paths"]] == [("a.py", "agent")]
    assert [(each["command"], each["result"]) for each in found["checks"]] == [
        ("pytest -q", "passed")
    ]
    assert len(found["not_captured"]["open_steps"]) == 1
