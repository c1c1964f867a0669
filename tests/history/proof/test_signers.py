"""A project's own ledger is valid only under the user's own keys."""

import json
import re

import pytest

import korg as api
from korg.board.chain import Verifier, stamp_of
from korg.history.project.stores import open_project
from korg.ledger.canonical import canonical, entry_hash, preimage
from korg.ledger.keys import key_path
from korg.policy.rules import HookedRules, Rules
from korg.settings.schema import Policy
from tests.support.folders import git
from tests.support.histories import call, session
from tests.support.projects import ledger_path


def record(folder, keys):
    """Records a step under each key in turn: `m` is this machine's, and `f` a foreign one."""
    for name in [*keys, None]:
        key_path().parent.mkdir(exist_ok=True)
        key_path().write_bytes((name or "m").encode() * 32)
        key_path().chmod(0o600)
        if name:
            with session(folder) as recorder:
                call(recorder, "Bash", {"command": "true"})


def validity(folder):
    """What Python and the dashboards say."""
    with api.open_project(folder) as public, open_project(folder) as project:
        verifier, stamp = Verifier(), stamp_of(project)
        list(verifier.advance(stamp))
        chain, verdict = verifier.conclusion(stamp), public.verify()
        verifier.close()
    assert (chain.state == "valid", chain.problems) == (verdict.valid, list(verdict.errors))
    return verdict.valid


@pytest.mark.parametrize("keys", ["f", "mf", "fm", "mfm"])
def test_a_foreign_part_is_invalid_until_its_key_is_accepted(korg, folder, keys):
    record(folder, keys)
    shown = korg("verify", code=1).stdout
    assert "✓" not in shown
    assert not validity(folder)
    korg(*re.search("`korg (seal key [^`]*)`", shown)[1].split())
    assert validity(folder)


def test_nothing_vouches_for_it(korg, folder, tmp_path):
    record(folder, "fm")
    git(tmp_path, "init", "--bare", "remote.git")
    for code, *words in [
        (1, "verify", "--deep"),
        (1, "doctor"),
        (1, "export"),
        (2, "seal", "mint"),
        (1, "sync", "push", tmp_path / "remote.git", "--yes"),
    ]:
        done = korg(*words, code=code)
        assert "--accept" in done.stdout + done.stderr, words
    korg("verify", ledger_path())


def test_a_pin_stands_for_a_missing_key_and_none_is_made(korg, folder):
    record(folder, "m")
    key_path().unlink()
    signer = json.loads(korg("verify", "--json", code=1).stdout)["signer"]
    korg("verify", "--pubkey", signer)
    korg("seal", "key", "--accept", "../x", code=2)
    korg("seal", "key", "--accept", signer)
    assert validity(folder)
    assert not key_path().exists()


def test_a_start_that_nobody_signed_is_invalid(folder):
    record(folder, "m")
    first = json.loads(ledger_path().read_text().splitlines()[0])
    del first["signer"], first["event_sig"], first["event"]["signer"]
    ledger_path().write_bytes(
        canonical(first | {"entry_hash": entry_hash(preimage(first))}) + b"\n"
    )
    ledger_path().with_name("head.json").unlink()
    record(folder, "m")
    assert not validity(folder)


@pytest.mark.parametrize("kind", [Rules, HookedRules])
def test_an_agent_must_ask_to_accept_a_key(kind):
    rules = kind(Policy())
    for command in ("korg seal key --accept ab", "korg-seal key --accept=ab"):
        assert rules.command(command).verdict == "ask"
    assert rules.command("korg seal key").verdict == "allow"
