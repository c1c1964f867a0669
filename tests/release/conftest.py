"""These tests use only korg's commands and public Python API, on files that a release wrote."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.release.pinned import RELEASES, envelopes, unpack


def keep_index_valid(store):
    """korg rebuilds the index of a copied ledger, but a user who upgrades keeps the old rows."""
    ledger = (store / "ledger.jsonl").stat()
    with closing(sqlite3.connect(store / "cache/index-1.sqlite")) as index, index:
        update = "UPDATE progress SET inode = ?, changed = ?"
        index.execute(update, (str(ledger.st_ino), ledger.st_ctime_ns))
    (store / "cache/index-1.sqlite-stamp").unlink()


class Unpacked:
    """A fixture whose home is this test's HOME, and whose `app` is the test's project folder."""

    def __init__(self, top, home, folder, korg):
        self.top, self.korg = top, korg
        if (top / "expected.json").exists():
            self.expected = json.loads((top / "expected.json").read_text())
        (top / "app").replace(folder)
        if (top / "home").exists():
            shutil.copytree(top / "home", home, symlinks=True, dirs_exist_ok=True)
            [self.store] = home.glob(".korg/projects/app-*")
            self.stored = envelopes(self.store)
            keep_index_valid(self.store)
            korg("projects", "attach", self.store.name, folder)

    def json(self, *args, **how):
        return json.loads(self.korg(*args, "--json", **how).stdout)

    def added(self):
        """The events since the release's last, after checking that the release's are unchanged."""
        now = envelopes(self.store)
        assert now[: len(self.stored)] == self.stored
        return now[len(self.stored) :]


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def released(release, tmp_path, home, folder, korg):
    return lambda name: Unpacked(unpack(name, tmp_path / name, release), home, folder, korg)
