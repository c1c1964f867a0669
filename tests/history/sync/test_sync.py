"""Pushing and pulling through a bare repository, and using what was pulled."""

import json
import os
import shutil
import signal
import socket
import time

import pytest

from korg.board import Board
from korg.errors import Refusal
from korg.history.proof.verification import verify_project
from korg.history.sync import parcels, pull
from korg.ledger.events import Draft
from korg.workspace.objects import object_id
from tests.support.folders import contents, git, write
from tests.support.forks import Forked
from tests.support.histories import json_of
from tests.support.machines import Machine, bare
from tests.support.serving import serving
from tests.support.terminals import finish, spawn_korg


def test_a_teammate_verifies_reads_forks_and_restores(ann, bob, remote):
    write(ann.folder, {".env": "COLOUR=ultramarine-77\n", ".env.example": "COLOUR=\n"})
    step = ann.edit({"app.py": "one\ntwo\n"})
    ann.korg("checkpoints", "create", "good")
    ann.edit({"app.py": "one\ntwo\nthree\n", ".env.example": "COLOUR=red\n"})
    refused = ann.korg("sync", "push", remote, code=1).stderr
    assert "will leave the machine" in refused
    assert "stay here: .env" in refused
    assert "app.py" in json_of(ann.korg, "sync", "push", remote, "--dry-run")["paths"]
    assert git(remote, "for-each-ref") == ""
    ann.korg("sync", "push", remote, "--yes")

    said = bob.korg("sync", "pull", remote).stdout
    (pulled,) = bob.pulled()
    name, ledger = pulled.name, pulled.ledger.path.read_bytes()
    assert f"korg verify --deep --repo {name}" in said
    there = "--repo", name
    verdict = json_of(bob.korg, "verify", "--deep", *there)
    assert (verdict["store"]["lost"], verdict["store"]["withheld"]) == (0, 3)
    assert "write_file" in bob.korg("log", *there).stdout
    assert "+two" in bob.korg("show", step, *there).stdout
    diff = bob.korg("diff", "good", *there)
    assert "+three" in diff.stdout
    assert ".env.example: a version of it was withheld" in diff.stderr
    assert json_of(bob.korg, "blame", "app.py", *there)[1]["seq"] == step
    assert "good" in bob.korg("checkpoints", *there).stdout
    assert [each["state"] for each in json_of(bob.korg, "projects")] == ["pulled"]

    bob.korg("fork", *there, "--seq", "good", "../theirs")
    fork = bob.folder.parent / "theirs"
    assert sorted(os.listdir(fork)) == [".gitignore", "app.py"]
    assert json_of(bob.korg, "blame", "app.py", cwd=fork)[1]["seq"] == step

    write(bob.folder, {".env.example": "MINE=\n"})
    before = contents(bob.folder)
    restored = json_of(bob.korg, "sync", "restore", name)
    assert (bob.folder / "app.py").read_text() == "one\ntwo\nthree\n"
    assert (bob.folder / ".env.example").read_text() == "MINE=\n"
    bob.korg("undo", restored["seq"])
    assert contents(bob.folder) == before
    assert pulled.ledger.path.read_bytes() == ledger


def test_nothing_appends_to_a_pulled_history(ann, bob, monkeypatch):
    step = ann.edit({"app.py": "two\n"})
    ann.push()
    bob.pull()
    (pulled,) = bob.pulled()
    before = pulled.ledger.path.read_bytes()
    for words in (
        ["exec", "--", "true"],
        ["rewind", "--seq", "2"],
        ["undo", step],
        ["checkpoints", "create", "x", "--seq", "2"],
        ["forget", "app.py", "--yes"],
        ["gc"],
        ["projects", "attach", pulled.name, bob.folder],
        ["sync", "push", ann.remote, "--yes"],
    ):
        assert "pulled history" in bob.korg("--repo", pulled.name, *words, code=1).stderr
    bob.korg("gc", "--all", "--older-than", "1s", "--yes")
    with pytest.raises(Refusal, match="pulled history"):
        pulled.ledger.append(Draft("Gap", {}))
    monkeypatch.setenv("KORG_HOME", str(bob.home))
    with Board(pulled.path) as board:
        assert board.tip() == step
        with pytest.raises(Refusal, match="pulled history"):
            board.switch_mode("instant")
    assert pulled.ledger.path.read_bytes() == before


def test_a_large_file_travels_as_the_pieces_that_are_new(ann, bob, remote):
    data = os.urandom(1_000_000)
    versions = [data, data + b"more", b"first" + data]
    for each in versions:
        ann.edit({"large.bin": each})
        ref = ann.push().ref
        assert bob.pull()[0].problem is None
    rows = [row.split() for row in git(remote, "ls-tree", "-rl", ref).splitlines()]
    assert sum(int(row[3]) for row in rows) < 1.3 * len(data)
    (pulled,) = bob.pulled()
    assert [pulled.store.read_blob(object_id("blob", each)) for each in versions] == versions


def test_a_large_file_with_a_secret_stays(ann):
    write(ann.folder, {".env": "TOKEN=ultramarine-7741-plum\n"})
    data = os.urandom(2_500_000) + b" ultramarine-7741-plum "
    ann.edit({"large.bin": data})
    assert ann.push().sending.withheld_files[object_id("blob", data)] == "large.bin"


def test_a_second_push_holds_only_what_is_new(ann, bob, remote, monkeypatch):
    monkeypatch.setattr(parcels, "PART_BYTES", 40_000)
    ann.edit({"large.bin": os.urandom(100_000)})
    ann.say("long " * 1000)
    ref = ann.push().ref
    assert bob.pull()[0].state == "new"
    ann.edit({"app.py": "two\n"})
    ann.say("long " * 1000)
    second = ann.push().sending
    assert (second.events, len(second.objects), second.blobs) == (3, 2, [])
    rows = [row.split() for row in git(remote, "ls-tree", "-rl", ref).splitlines()]
    assert "000001/pack.0002" in [row[4] for row in rows]
    assert sum(int(row[3]) for row in rows if row[4].startswith("000002")) < 8000
    assert ann.push().sending is None
    assert [(each.state, each.new_events) for each in bob.pull()] == [("updated", 3)]
    assert bob.pull()[0].state == "unchanged"
    with ann.project() as project:
        assert bob.pulled()[0].ledger.path.read_bytes() == project.ledger.path.read_bytes()


def test_two_machines_and_a_copy_stay_side_by_side(ann, bob, remote, tmp_path, korg):
    ann.edit({"app.py": "two\n"})
    bob.edit({"mine.txt": "more\n"})
    ann.push(), bob.push()
    twin = Machine(tmp_path / "ann", remote, korg)
    twin.home = shutil.copytree(ann.home, tmp_path / "twin")
    ann.edit({"app.py": "ann\n"})
    ours = ann.push()
    assert twin.push().sending is None
    twin.edit({"app.py": "twin\n"})
    theirs = twin.push()
    assert theirs.diverged
    assert theirs.ref.startswith(f"{ours.ref}_")
    twin.edit({"app.py": "twin again\n"})
    again = twin.push()
    assert (again.ref, again.after) == (theirs.ref, theirs.head.seq)
    for machine in (ann, bob):
        assert sorted(each.state for each in machine.pull()) == ["new", "new", "own"]
    assert {each.ledger.last().hash for each in bob.pulled()} == {
        ours.head.entry_hash,
        again.head.entry_hash,
    }


def test_another_remote_with_other_pushes_continues_the_same_store(ann, bob, tmp_path):
    ann.edit({"app.py": "two\n"})
    ann.push(), bob.pull()
    ann.edit({"app.py": "three\n"})
    ann.remote = bob.remote = bare(tmp_path / "other.git")
    ann.push()
    assert [(each.state, each.new_events) for each in bob.pull()] == [("updated", 2)]


def test_dropped_and_forgotten_versions_stay_behind(ann, bob):
    ann.edit({"app.py": "dropped\n"})
    ann.edit({"app.py": "kept\n"})
    time.sleep(1.1)
    ann.korg("gc", "--older-than", "1s", "--yes")
    leak = ann.edit({"leak.txt": "forgotten\n"})
    (ann.folder / "leak.txt").unlink()
    ann.edit({"sent.txt": "sent\n"})
    ann.korg("forget", "leak.txt", "--yes")
    sending = ann.push().sending
    assert list(sending.withheld_files.values()) == ["leak.txt"]
    there = "--repo", bob.pull()[0].name
    store = json_of(bob.korg, "verify", "--deep", *there)["store"]
    assert (store["forgotten"], store["dropped_snapshots"]) == (1, 2)
    assert "forgotten" in bob.korg("show", leak, *there).stdout
    assert "dropped" in bob.korg("fork", "--seq", 4, "../old", *there, code=1).stderr

    (ann.folder / "sent.txt").unlink()
    ann.korg("forget", "sent.txt", "--yes")
    assert not list((ann.home / "sync").iterdir())
    assert ann.push().sending.forgotten_but_sent == 1
    assert bob.pull()[0].state == "updated"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_push_is_done_again(ann, bob, remote, tmp_path, number):
    ann.edit({"app.py": "two\n"})
    reached, go = tmp_path / "reached", tmp_path / "go"
    wait = f"for n in $(seq 500); do [ -e {go} ] || sleep .02; done"
    write(remote, {"hooks/pre-receive": f"#!/bin/sh\ntouch {reached}\n{wait}\nexit 1\n"})
    (remote / "hooks/pre-receive").chmod(0o755)
    pushing = Forked(["sync", "push", str(remote), "--yes"], ann.folder, env=ann.env)
    while not reached.exists():
        assert pushing.poll() is None
        time.sleep(0.01)
    pushing.send_signal(number)
    pushing.communicate(30)
    go.touch()
    assert pushing.returncode == (130 if number == signal.SIGINT else -number)
    assert git(remote, "for-each-ref") == ""
    shutil.rmtree(remote / "hooks")
    ann.push()
    assert bob.pull()[0].state == "new"


@pytest.mark.parametrize("name", ["ledger.jsonl", "head.json", "pulled.json"])
def test_a_pull_that_stops_halfway_leaves_a_valid_history(ann, bob, monkeypatch, name):
    ann.edit({"app.py": "two\n"})
    ann.push(), bob.pull()
    last = ann.edit({"app.py": "three\n"})
    ann.push()
    (pulled,), replace = bob.pulled(), os.replace

    def stopping(source, target):
        if target == pulled.path / name:
            raise KeyboardInterrupt
        replace(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(pull.os, "replace", stopping)
        with pytest.raises(KeyboardInterrupt):
            bob.pull()
    assert verify_project(pulled).valid
    assert [(each.state, each.events) for each in bob.pull()] == [("updated", last)]
    assert verify_project(pulled).event_count == last


def test_remotes_by_name_and_those_that_are_refused(ann, remote, tmp_path):
    git(ann.folder, "init")
    git(ann.folder, "remote", "add", "origin", "../../remote.git")
    git(ann.folder, "config", "remote.odd.url", f"ext::touch {tmp_path}/ran")
    ann.edit({"app.py": "two\n"})
    before = contents(ann.folder / ".git")
    for word, why in {
        f"--upload-pack=touch {tmp_path}/ran": "start with -",
        "odd": "not allowed",
        "backups/typo.git": "no remote of this project",
        str(tmp_path / "gone.git"): "git ls-remote failed",
        ".": "own repository",
    }.items():
        assert why in ann.korg("sync", "push", "--yes", "--", word, code=2).stderr
    assert not (tmp_path / "ran").exists()
    pushed = json.loads(ann.korg("sync", "push", "origin", "--yes", "--json").stdout)
    assert pushed["ref"] in git(remote, "for-each-ref")
    assert contents(ann.folder / ".git") == before


def test_the_first_push_asks_on_a_terminal(ann, remote):
    ann.edit({"app.py": "two\n"})
    for answer, code in (("n", 1), ("y", 0)):
        child = spawn_korg(ann.folder, "sync", "push", remote, env=ann.env)
        child.expect("(?s)will leave the machine.*Push it")
        child.sendline(answer)
        finish(child, code)
        assert bool(git(remote, "for-each-ref")) == (answer == "y")


def test_a_host_that_refuses_or_never_answers(ann):
    with socket.socket() as host:
        host.bind(("127.0.0.1", 0))
        url = f"git://127.0.0.1:{host.getsockname()[1]}/x.git"
        assert "unable to connect" in ann.korg("sync", "pull", url, code=2).stderr
        host.listen()
        assert "out of time" in ann.korg("sync", "pull", url, "--timeout", 1, code=2).stderr


def test_the_cockpit_browses_a_pulled_history_with_withheld_parts(ann, bob, monkeypatch):
    printed = ann.say("-" * 2000 + "ultramarine-77")
    write(ann.folder, {".env": "COLOUR=ultramarine-77\n"})
    step = ann.edit({"app.py": "two\n", "copy.txt": "ultramarine-77\n"})
    ann.push()
    name = bob.pull()[0].name
    assert "withheld" in bob.korg("show", printed, "--repo", name).stdout
    monkeypatch.setenv("KORG_HOME", str(bob.home))
    with serving(bob.folder, "--repo", name) as served:
        assert "withheld" in str(served.get(f"/api/detail/{printed}"))
        assert "withheld" in str(served.get("/api/diff", **{"from": 2, "to": step}))
        assert "copy.txt" in str(served.get(f"/api/files/{step}"))
        assert "two" in str(served.get(f"/api/blame/{step}", path="app.py"))
        assert "withheld" in str(served.get(f"/api/file/{step}", 400, path="copy.txt"))


def test_a_restore_without_a_withheld_file_names_it_and_shows_no_tick(ann, bob):
    ann.edit({".gitignore": ".env\n", ".env": "COLOUR=ultramarine-77\n"})
    ann.edit({"config.py": "colour = 'ultramarine-77'\n", "app.py": "public\n"})
    ann.push()
    bob.pull()
    said = bob.korg("sync", "restore", bob.pulled()[0].name, "--yes", code=1).stdout
    assert "Cannot restore config.py" in said
    assert "✓" not in said
    assert (bob.folder / "app.py").read_text() == "public\n"
