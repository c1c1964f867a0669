import json

import pytest

from korg.ledger.keys import SigningKey, key_path
from tests.history.recordings import rewind_to
from tests.support.histories import edit, session


@pytest.fixture
def ledger(folder):
    with session(folder, "first-1") as recorder:
        edit(recorder, {"a.py": "a"})
    with session(folder, "second-1") as recorder:
        prompt = recorder.prompt("Add b")
        edit(recorder, {"test_\x1b[2J.py": "b"})
    with session(folder, "rewind-1") as recorder:
        rewind_to(recorder, prompt.seq)
        return recorder.ledger.path


def test_the_latest_session_is_sealed_and_the_verdict_says_what_it_is(korg, ledger, folder):
    minted = korg("seal", "mint", "-o", "c.json")
    assert minted.stdout == ""
    for words in ("3 events of second-1", "private text", "1 prompt", "rewind abandoned 2"):
        assert words in minted.stderr
    shown = korg("seal", "verify", "c.json", "--pin", SigningKey.load(key_path()).public).stdout
    checked, reported = shown.split("The signer reports")
    assert "an excerpt: only second-1" in checked
    for words in (
        "record of session second-1",
        "rewind abandoned",
        "changed: test_\\x1b",
        "no recorded end",
    ):
        assert words in reported
    assert "Add b" not in shown
    assert "claim" not in korg("seal", "verify", "c.json", "--pin", "1" * 64, code=1).stdout


def test_another_session_is_named_by_a_prefix(korg, ledger):
    certificate = json.loads(korg("seal", "mint", "--session", "fir", "--claim", "Mine").stdout)
    assert (certificate["excerpt"]["sessions"], certificate["claim"]) == (["first-1"], "Mine")


def test_a_file_is_sealed_whole_with_the_given_key_issuer_and_time(korg, ledger):
    events = [json.loads(line) for line in ledger.read_text().splitlines()]
    public = korg("seal", "key", "--key", "other.key").stdout.strip()
    flags = ("--claim", "All", "--key", "other.key", "--issued-at", 7)
    certificate = json.loads(korg("seal", "mint", "-", *flags, input=json.dumps(events)).stdout)
    assert (certificate["events"], certificate["issued_at"]) == (events, 7)
    assert certificate["issuer"] == {"agent": f"agent:korg-seal#{public[:16]}"}
    assert "excerpt" not in certificate


def test_a_ledger_that_does_not_verify_is_sealed_only_on_request(korg, ledger, folder):
    ledger.write_text(ledger.read_text().replace("user_prompt", "user_prompx", 1))
    for source in (["--session", "first"], [ledger, "--claim", "x"]):
        assert "does not verify" in korg("seal", "mint", *source, "-o", "c.json", code=2).stderr
    assert not (folder / "c.json").exists()
    done = korg("seal", "mint", ledger, "--claim", "x", "--allow-unverified", "-o", "c.json")
    assert "does not verify" in done.stderr
    korg("seal", "verify", "c.json", code=1)


def test_neither_a_ledger_nor_a_key_is_overwritten(korg, ledger, folder):
    kept = ledger.read_bytes()
    (folder / "copy.jsonl").write_bytes(kept)
    (folder / "link").symlink_to("copy.jsonl")
    for words in (["-o", ledger], ["copy.jsonl", "-o", "link"], ["--key", "k", "-o", "k"]):
        assert "could overwrite" in korg("seal", "mint", "--claim", "x", *words, code=2).stderr
    assert ledger.read_bytes() == (folder / "copy.jsonl").read_bytes() == kept


def test_the_public_certificate_verifies_and_its_events_seal_to_the_same_summary(korg, public_data):
    sample = public_data / "ledger-v1" / "korgcert.json"
    theirs = json.loads(sample.read_text())
    assert theirs["claim"] in korg("seal", "verify", sample).stdout
    events = json.dumps(theirs["events"])
    ours = json.loads(korg("seal", "mint", "-", "--claim", "x", input=events).stdout)
    assert (ours["summary"], ours["tip"]) == (theirs["summary"], theirs["tip"])
