import json
import subprocess

import pytest

from korg.history.project.stores import open_project
from korg.ledger.events import Draft
from korg.ledger.keys import SigningKey, key_path
from tests.ledger.verify.chains import (
    KEY,
    OTHER_KEY,
    anchor,
    call,
    certificate,
    flat,
    ledger,
    lines,
    save,
)


@pytest.fixture
def file(tmp_path):
    return lambda content, name="input": save(tmp_path / name, content)


def record(folder, *sessions):
    with open_project(folder) as project:
        for session in sessions:
            project.ledger.append(Draft("Noted", {"ratio": 0.5, "text": "é"}, session=session))
        return project.ledger.path


def test_valid_journal_names_its_unconfirmed_signer_and_unproven_end(korg, file):
    shown = korg("verify", file(ledger(6))).stdout
    assert shown.startswith("✓ journal VALID — 6 events, hash-chain + DAG intact\n")
    assert f"{KEY.public} signed seq 1 to 6 (unconfirmed" in shown
    assert "unproven" in shown


def test_edited_event_exits_1_from_the_companion_command(file):
    events = ledger(6)
    events[3]["event"] = call("forged")
    done = subprocess.run(["korg-verify", file(events)], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.startswith(
        "✗ journal INVALID — 1 problem(s):\n"
        "    - seq 4: entry_hash mismatch (content was tampered)\n"
    )
    assert "signed seq" not in done.stdout


def test_eight_problems_are_shown(korg, file):
    shown = korg("verify", file(flat(11)), "--key", "wrong", code=1).stdout
    assert shown.count("    - seq") == 8
    assert "… and 3 more" in shown


def test_json_has_null_for_what_was_not_checked(korg, file):
    verdict = json.loads(korg("verify", file(certificate()), "--json").stdout)
    expected = {
        "valid": True,
        "kind": "korgcert",
        "event_count": 3,
        "chain_ok": True,
        "dag_ok": True,
        "tip_ok": True,
        "signature_ok": True,
        "signer": KEY.public,
        "event_sigs_ok": None,
        "anchors_ok": None,
        "summary_ok": True,
        "errors": [],
    }
    assert {key: verdict[key] for key in expected} == expected
    assert verdict["signers"][0]["confirmed"] is False


def test_hmac_key_comes_from_the_flag_before_the_environment(korg, file):
    path = file(flat(hmac_key="sécret".encode()))
    korg("verify", path, env={"KORG_LEDGER_HMAC_KEY": "sécret"})
    korg("verify", path, "--key", "sécret", env={"KORG_LEDGER_HMAC_KEY": "other"})


@pytest.mark.parametrize("flag", ["--pubkey", "--pin-event-pubkey"])
def test_pins_are_enforced(korg, file, flag):
    assert "(pinned)" in korg("verify", file(ledger()), flag, KEY.public.upper()).stdout
    korg("verify", file(ledger()), flag, OTHER_KEY.public, code=1)


def test_cut_end_fails_against_a_tip_or_anchors(korg, file):
    *kept, last = ledger()
    korg("verify", file(kept), "--tip", last["entry_hash"], code=1)
    korg("verify", file(kept), "--anchors", file([anchor(last)], "anchors"), code=1)


def test_dash_reads_stdin(korg):
    assert "5 events" in korg("verify", "-", input=lines(ledger())).stdout


def test_text_from_the_file_cannot_drive_the_terminal(korg, file):
    key = json.dumps("\x1b[2J[/x]\n\ud800")
    shown = korg("verify", file(f"{{{key}:1,{key}:2}}"), code=1).stdout
    assert r"\x1b[2J[/x]\n\ud800" in shown


def test_unusable_input_exits_2(korg, file, tmp_path):
    journal = file(flat())
    assert "not JSON" in korg("verify", file("prose", "notes"), code=2).stderr
    assert "No such file" in korg("verify", tmp_path / "absent", code=2).stderr
    assert "64 hex digits" in korg("verify", journal, "--pubkey", "", code=2).stderr
    assert "no anchors" in korg("verify", journal, "--anchors", file("", "none"), code=2).stderr
    assert "no HMAC key" in korg("verify", "--key", "secret", code=2).stderr


def test_folder_without_history_exits_2_and_creates_nothing(korg, home):
    assert "recorded nothing" in korg("verify", code=2).stderr
    assert not (home / ".korg").exists()


def test_project_verifies_against_its_head_and_this_machines_key(korg, folder, tmp_path):
    record(folder, "a", "b", "a")
    env = {"KORG_LEDGER_HMAC_KEY": "for other files"}
    shown = korg("verify", "--repo", folder, cwd=tmp_path, env=env).stdout
    assert "signed seq 1 to 4 (this machine's key)" in shown
    assert "matches the signed head" in shown


def test_project_with_its_end_cut_off_or_its_ledger_deleted_is_invalid(korg, folder):
    path = record(folder, "a", "a")
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    assert "seq 3: the signed head names it" in korg("verify", code=1).stdout
    path.unlink()
    assert "holds no events" in korg("verify", code=1).stdout


def test_torn_line_is_noted_until_the_next_append_sets_it_aside(korg, folder):
    with record(folder, "a").open("ab") as file:
        file.write(b'{"entry_hash":"')
    assert "Line 3 is torn" in korg("verify").stdout
    record(folder, "a")
    assert "torn" not in korg("verify").stdout


def test_lost_key_leaves_its_events_unconfirmed_and_invalid(korg, folder):
    record(folder, "a")
    lost = SigningKey.load(key_path()).public
    key_path().unlink()
    assert "unconfirmed" in korg("verify", code=1).stdout
    assert not key_path().exists()
    record(folder, "a")
    signers = json.loads(korg("verify", "--json", code=1).stdout)["signers"]
    assert [(s["pubkey"], s["seq_first"], s["seq_last"], s["confirmed"]) for s in signers] == [
        (lost, 1, 2, False),
        (SigningKey.load(key_path()).public, 3, 4, True),
    ]
