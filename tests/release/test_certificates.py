"""Certificates that a released korg minted."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.release.pinned import as_far_as
from tests.support.folders import commit, write
from tests.support.programs import needs

SPAN = ("--against", "main..work")


@pytest.fixture
def old(released):
    return released("certificates")


@pytest.mark.parametrize(("name", "flags"), [("plain", ()), ("against", SPAN)])
def test_the_verdict_is_the_same(old, korg, name, flags):
    certificate, expected = old.top / f"{name}.json", old.expected[name]
    assert as_far_as(expected, old.json("verify", certificate, *flags)) == expected
    korg("seal", "verify", certificate, "--pin", old.expected["key"], *flags)


def test_it_does_not_cover_a_later_commit(old, folder):
    write(folder, {"calc.py": "changed\n"})
    commit(folder)
    assert old.json("verify", old.top / "against.json", *SPAN, code=1)["against_ok"] is False


@needs("node")
@pytest.mark.parametrize("name", ["plain", "against"])
def test_the_javascript_verifier_accepts_it(old, name):
    runner = Path(__file__).parents[2] / "korg/serve/verifier/run.mjs"
    command = ["node", runner, old.top / f"{name}.json", "--pubkey", old.expected["key"]]
    verdict = json.loads(subprocess.check_output(command))
    assert (verdict["status"], verdict["tip"]) == ("valid", old.expected[name]["tip"])
