"""A SQLite database comes back with its committed rows, whatever its files were doing."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from korg.workspace.content import Content
from korg.workspace.disk import NotStorable, read_entry
from korg.workspace.trees.meta import private_paths
from tests.support.folders import write

WRITER = """
import sqlite3, sys, time
db = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=0)
db.executescript("pragma synchronous = off; pragma wal_autocheckpoint = 20")
print(flush=True)
while True:
    db.executescript("begin; update t set x = x + 1; commit")
    time.sleep(0.001)
"""


@pytest.fixture(params=["wal", "delete"])
def db(request, space):
    with closing(sqlite3.connect(space.root / "dev.db", isolation_level=None)) as connection:
        connection.execute(f"pragma journal_mode = {request.param}")
        connection.executescript("pragma synchronous = off; create table t(x, padding)")
        add(connection, 50)
        yield connection


def add(db, number):
    db.executemany("insert into t values (1, zeroblob(2000))", [()] * number)


def ask(path, query="select count(*) from t"):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
        return db.execute(query).fetchone()[0]


@pytest.mark.parametrize("rules", ["", "dev.db"])
def test_only_committed_rows_come_back_and_later_ones_are_not_lost(space, db, rules):
    # So small a cache spills the open transaction into the files.
    db.executescript("pragma cache_size = 2; begin; update t set x = 2")
    add(db, 100)
    first = space.snapshot({".gitignore": rules})
    held = space.store.paths(first.tree), private_paths(space.store, first)
    assert held == (([".gitignore"], ["dev.db"]) if rules else ([".gitignore", "dev.db"], []))
    db.execute("commit")
    plan = space.restore(first)
    assert plan.work.databases == {"dev.db"}
    assert ask(space.root / "dev.db", "select sum(x) from t") == 50
    space.restore(plan.present)
    assert ask(space.root / "dev.db") == 150


def test_a_checkpoint_changes_no_snapshot_and_a_commit_does(space, db):
    first = space.snapshot()
    db.execute("pragma wal_checkpoint(truncate)")
    assert space.snapshot() == first
    add(db, 1)
    assert space.snapshot().tree != first.tree


@pytest.mark.parametrize("db", ["wal"], indirect=True)
def test_a_log_without_its_database_is_private_saved_and_not_replayed(space, db):
    first = space.snapshot({".gitignore": "dev.db"})
    add(db, 7)
    (space.root / "dev.db").unlink()
    log = (space.root / "dev.db-wal").read_bytes()
    assert space.paths() == [".gitignore"]
    plan = space.restore(first)
    assert ask(space.root / "dev.db") == 50
    space.restore(plan.present)
    assert (space.root / "dev.db-wal").read_bytes() == log


@pytest.mark.parametrize("db", ["wal"], indirect=True)
def test_a_torn_transaction_is_left_out(space, db, tmp_path):
    add(db, 1)
    shutil.copytree(space.root, tmp_path / "copy")
    log = tmp_path / "copy/dev.db-wal"
    log.write_bytes(log.read_bytes()[:-8] + b"damaged!")
    write(tmp_path, {"read.db": read_entry(tmp_path / "copy/dev.db", Content.whole)[0]})
    assert ask(tmp_path / "read.db") == ask(tmp_path / "copy/dev.db") == 50


def test_an_active_writer_is_neither_disturbed_nor_caught_halfway(space, db, tmp_path):
    db.close()
    command, copies = [sys.executable, "-c", WRITER, space.root / "dev.db"], set()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            while len(copies) < 25 and writer.poll() is None:
                with suppress(NotStorable):
                    copies.add(read_entry(space.root / "dev.db", Content.whole)[0])
            assert writer.poll() is None
        finally:
            writer.kill()
    for number, data in enumerate(copies):
        write(tmp_path, {f"{number}.db": data})
        assert ask(tmp_path / f"{number}.db", "select count(distinct x) from t") == 1


def test_this_process_keeps_its_locks(space, db):
    db.execute("begin exclusive")
    space.snapshot()
    other = (
        "import sqlite3; sqlite3.connect('dev.db', timeout=0).execute('pragma journal_mode=off')"
    )
    ran = subprocess.run([sys.executable, "-c", other], cwd=space.root, capture_output=True)
    assert b"locked" in ran.stderr


def test_a_file_that_is_only_named_like_a_journal_is_stored(space):
    space.snapshot({"travel": "a", "travel-journal": "b"})
    assert space.paths() == ["travel", "travel-journal"]
