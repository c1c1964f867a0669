"""A store of each format version must open, verify and rewind in every later korg."""

import json
import subprocess

import pytest

from korg.ledger.events import FORMAT_VERSION
from tests.release.pinned import FIXTURES, accept_earlier_keys
from tests.support.folders import fingerprints


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_an_old_store_opens_verifies_and_rewinds(korg, folder, home, version):
    archive = FIXTURES / f"store-format-{version}.tar.gz"
    (home / ".korg").mkdir()
    subprocess.run(["tar", "--no-same-owner", "-xzf", archive], cwd=home / ".korg", check=True)
    ledger = home / ".korg/projects/sample/ledger.jsonl"
    as_stored = ledger.read_bytes()
    folders = json.loads((home / ".korg/folders.json").read_text())

    korg("projects", "attach", "sample", folder)
    accept_earlier_keys(korg)
    korg("verify")
    assert "Fix the failing test" in korg("log", "--all").stdout
    assert json.loads(korg("status", "--json").stdout)["last_run"]["check"] == "passed"
    for seq, expected in folders.items():
        korg("rewind", "--seq", seq)
        assert fingerprints(folder) == expected, f"seq {seq}"
    korg("verify")
    assert ledger.read_bytes().startswith(as_stored)
