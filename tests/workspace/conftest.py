import os
import tempfile
from pathlib import Path

import pytest

from korg.workspace.git.checkout import remove_all
from korg.workspace.objects.store import Store
from tests.workspace.support import Space

NOBODY = 65534


@pytest.fixture(autouse=True)
def quick_disk(monkeypatch):
    """Syncs matter only when power fails; one test checks that they are asked for."""
    monkeypatch.setattr(os, "fsync", lambda fd: None)


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store")


@pytest.fixture
def space(tmp_path, folder):
    return Space(tmp_path)


@pytest.fixture
def unprivileged(space, monkeypatch):
    """A space whose user is bound by permissions, also when the tests run as root."""
    if os.geteuid() != 0:
        yield space
        return
    space.snapshot()  # Imports what is loaded lazily, while it can still be read.
    base = Path(tempfile.mkdtemp())
    os.chown(base, NOBODY, NOBODY)
    monkeypatch.setenv("HOME", str(base))
    monkeypatch.delenv("KORG_HOME")
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield Space(base)
    finally:
        os.setresuid(0, 0, 0)
        remove_all(base)
