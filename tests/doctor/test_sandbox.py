import os
import shutil
import sys

import pytest

from korg.runtime.sandbox import backend_named, choosing
from tests.support.sandboxes import works

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they stand in for bubblewrap")


@pytest.fixture
def only_bubblewrap(monkeypatch):
    monkeypatch.setattr(choosing, "BACKENDS", ("bubblewrap",))


def fake_bubblewrap(tools, text):
    (tools / "bwrap").write_text(f"#!/bin/sh\n{text}\n")
    (tools / "bwrap").chmod(0o755)


@pytest.mark.skipif(not works("bubblewrap"), reason="bubblewrap is missing or cannot start")
def test_the_strongest_passes_and_no_other_is_mentioned(found, tools):
    (tools / "bwrap").symlink_to(shutil.which("bwrap", path=os.environ["REAL_PATH"]))
    assert "confined by bubblewrap" in found("sandbox trial", "ok")
    found("sandbox stronger")


@pytest.mark.skipif(not works("landlock"), reason="this kernel has no Landlock")
def test_a_weaker_one_is_named_with_its_gaps_and_what_stops_the_stronger(found, tools):
    fake_bubblewrap(tools, "echo No permissions to create new namespace >&2; exit 1")
    said = found("sandbox trial", "ok")
    assert "confined by landlock" in said
    assert backend_named("landlock").gaps()[0] in said
    assert "No permissions" in found("sandbox stronger", "warning")


@pytest.mark.parametrize(("policy", "state"), [("auto", "warning"), ("require", "broken")])
def test_none_works(found, configure, only_bubblewrap, policy, state):
    configure(f'[policy]\nsandbox = "{policy}"\n')
    assert "not installed" in found("sandbox trial", state)
    found("sandbox stronger")


def test_one_that_confines_nothing_or_is_off(found, tools, configure):
    skip_options = 'while [ "$1" != --chdir ]; do shift; [ "$1" ] || exit 0; done; shift 2'
    fake_bubblewrap(tools, f'{skip_options}; exec "$@"')
    assert "wrote outside" in found("sandbox trial", "broken")
    configure('[policy]\nsandbox = "off"\n')
    assert "switched off" in found("sandbox trial", "warning")


def test_a_mac_hears_of_no_back_end_for_linux(found, monkeypatch):
    monkeypatch.setattr(choosing, "sys", type("sys", (), {"platform": "darwin"}))
    monkeypatch.setattr(choosing, "BACKENDS", [n for n in choosing.BACKENDS if n != "wasm"])
    monkeypatch.setattr(backend_named("bubblewrap"), "obstacle", pytest.fail)
    said = found("sandbox trial", "warning") + found("sandbox stronger")
    assert "No sandbox works" in said
    assert not any(name in said.lower() for name in ("bubblewrap", "landlock"))
