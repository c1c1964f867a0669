"""The JavaScript verifier, by itself and against korg's own.

KORG_TEST_SEEDS=START:STOP compares them on another range of specimens.
"""

import json
import os
import re
import subprocess
from base64 import b64encode
from collections import Counter
from dataclasses import replace
from pathlib import Path

import korg.serve
from korg.errors import KorgError
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.certificates.sealing import seal
from korg.ledger.verify.files import read_anchors, verify_file
from korg.ledger.verify.verdict import Options
from tests.ledger.verify.chains import OTHER_KEY, anchor, certificate, chain, ledger, lines, save
from tests.ledger.verify.minted import mint_certificates
from tests.ledger.verify.specimens import Forger, Specimen
from tests.support.programs import needs

pytestmark = needs("node")

RUNNER = Path(korg.serve.__file__).with_name("verifier") / "run.mjs"
SEEDS = range(*map(int, os.environ.get("KORG_TEST_SEEDS", "0:1000").split(":")))
SHARED_CHECKS = {"chain", "dag", "tip", "signature", "event_sigs", "anchors", "summary", "excerpt"}


def judge(*cases, node=()):
    """The verdicts on (bytes, options) pairs, from one Node process."""
    sent = [{"data": b64encode(data).decode(), "options": options} for data, options in cases]
    command = ["node", *node, Path(__file__).with_name("judge.mjs")]
    return json.loads(subprocess.check_output(command, input=json.dumps(sent).encode()))


def javascript_view(verdict):
    if verdict["status"] == "unreadable":
        return {"status": "unreadable"}
    view = {key: verdict[key] for key in ("status", "kind", "eventCount", "tip")}
    view["seqs"] = {problem["seq"] for problem in verdict["problems"]} - {None, 0}
    if verdict["status"] == "valid":
        view["signers"] = [tuple(signer.values()) for signer in verdict["signers"]]
        view["end"], view["sandboxes"] = verdict["endProvenBy"], verdict["sandboxes"]
    return view


def python_view(path, pins):
    options = Options(
        hmac_key=pins.get("key", "").encode() or None,
        pubkey=pins.get("pubkey"),
        event_pubkey=pins.get("eventPubkey"),
        tip=pins.get("tip"),
    )
    try:
        if "anchors" in pins:
            anchors = read_anchors(save(path.with_name("anchors"), pins["anchors"]))
            options = replace(options, anchors=anchors)
        verdict = verify_file(path, options)
    except KorgError:
        return {"status": "unreadable"}, set()
    seqs = {int(seq[1]) for error in verdict.errors if (seq := re.match(r"seq (-?\d+):", error))}
    view = {
        "status": "valid" if verdict.valid else "invalid",
        "kind": verdict.kind,
        "eventCount": verdict.event_count,
        "tip": verdict.tip,
        # An excerpt's event without a usable seq is called seq 0.
        "seqs": {seq for seq in seqs if 0 < abs(seq) <= MAX_SAFE_INTEGER},
    }
    if verdict.valid:
        view["signers"] = [(s.pubkey, s.signed, bool(s.confirmed_by)) for s in verdict.signers]
        view["sandboxes"] = verdict.as_json()["sandboxes"]
        view["end"] = verdict.end_proven_by
    return view, {check for check, held in verdict.checks.items() if not held}


def test_both_verifiers_agree_on_all_that_both_support(tmp_path, korg, repo):
    minted = mint_certificates(korg, repo)
    specimens = [Specimen(seed, minted) for seed in SEEDS]
    verdicts = judge(*((each.data, each.options) for each in specimens))
    seen, disagreements = Counter(), []
    for seed, specimen, verdict in zip(SEEDS, specimens, verdicts, strict=True):
        expected, failed = python_view(save(tmp_path / "input", specimen.data), specimen.options)
        if verdict["status"] == "unsupported":
            assert re.search("20 digits", verdict["problems"][0]["message"]), seed
        elif failed and failed.isdisjoint(SHARED_CHECKS) and verdict["status"] == "valid":
            assert re.search("attestation|change", " ".join(verdict["notChecked"])), seed
        else:
            seen.update([verdict["status"], (specimen.shape, verdict["status"]), *failed])
            if javascript_view(verdict) != expected:
                disagreements.append((seed, javascript_view(verdict), expected))
    assert disagreements == []
    assert seen["valid"] + seen["invalid"] + seen["unreadable"] > 0.9 * len(SEEDS)
    assert min(seen["valid"], seen["invalid"]) > 0.25 * len(SEEDS)
    assert all(seen[check] for check in [*SHARED_CHECKS, "unreadable"])
    assert all(seen[each.shape, "valid"] and seen[each.shape, "invalid"] for each in specimens)


def test_both_refuse_a_pass_that_the_events_do_not_show(tmp_path, korg, repo):
    honest = mint_certificates(korg, repo)[0]
    checks = honest["attestation"]["checks"]
    assert [check["result"] for check in checks] == ["unconfirmed", "passed"]
    raised = honest["attestation"] | {"checks": [check | {"result": "passed"} for check in checks]}
    for document, valid in (
        (honest, True),
        (seal(honest | {"attestation": raised}, OTHER_KEY), False),
    ):
        (path := tmp_path / "certificate").write_text(json.dumps(document))
        assert verify_file(path).valid is valid
        assert (judge((path.read_bytes(), {}))[0]["status"] == "valid") is valid


def test_both_refuse_a_credit_that_the_counts_and_steps_do_not_show(tmp_path, korg, repo):
    honest = mint_certificates(korg, repo)[1]
    change, cases = honest["change"], []
    hand = next(file for file in change["files"] if file["path"] == "notes.txt")
    for lie in ({"by": "agent"}, {"by": "agent", "agent_lines": 1}, {"steps": [1]}):
        forged = seal(honest | {"change": change | {"files": [hand | lie]}}, OTHER_KEY)
        (path := tmp_path / "certificate").write_text(json.dumps(forged))
        assert not verify_file(path).valid
        cases.append((path.read_bytes(), {}))
    sound, *forged = judge((json.dumps(honest).encode(), {}), *cases)
    assert [file["agentLines"] for file in sound["files"]] == [0, 1, 1]
    assert [each["status"] for each in forged] == ["invalid"] * 3


def test_conformance_vectors(public_data):
    files = public_data / "ledger-v1"
    vectors = json.loads((files / "conformance.json").read_text())["vectors"]
    assert vectors
    cases = [((files / each["file"]).read_bytes(), {"key": each["key"]}) for each in vectors]
    for vector, verdict in zip(vectors, judge(*cases), strict=True):
        if vector["verify"] == "intact":
            assert (verdict["status"], verdict["tip"]) == ("valid", vector["tip_entry_hash"])
        else:
            assert f"seq {verdict['problems'][0]['seq']}" == vector["error_contains"]


def test_what_cannot_be_judged_is_unsupported_and_never_valid():
    long_float = lines(chain({"cost": 0.1})).replace("0.1", "0.1" + "0" * 30 + "1")
    assert [each["status"] for each in judge((long_float.encode(), {}))] == ["unsupported"]


def test_seal_that_anyone_could_make_is_invalid_in_both(tmp_path):
    path = tmp_path / "forged.json"
    path.write_text(json.dumps(certificate(Forger())))
    assert verify_file(path).errors == ["seal does not verify"]
    assert [each["status"] for each in judge((path.read_bytes(), {}))] == ["invalid"]


def test_engine_without_ed25519_judges_only_unsigned_files():
    older = "crypto.subtle.importKey=async()=>{throw new DOMException('','NotSupportedError')}"
    cases = [(lines(events).encode(), {}) for events in (ledger(), chain({"seq_id": 1}))]
    verdicts = judge(*cases, node=["--import", f"data:text/javascript,{older}"])
    assert [each["status"] for each in verdicts] == ["unsupported", "valid"]


def test_runner_has_the_flags_and_exit_codes_of_korg_verify(tmp_path):
    def run(*args):
        return subprocess.run(["node", RUNNER, *args], capture_output=True, text=True, check=False)

    journal = save(tmp_path / "journal", ledger())
    done = run(journal, "--anchors", save(tmp_path / "anchors", [anchor(ledger()[-1])]))
    assert (done.returncode, json.loads(done.stdout)["endProvenBy"]) == (0, "anchor")
    assert run(journal, "--pin-event-pubkey", OTHER_KEY.public).returncode == 1
    assert run(journal, "--anchors", save(tmp_path / "empty", "")).returncode == 2
    done = run(journal, "--wrong")
    assert done.returncode == 2
    assert "Usage:" in done.stderr
