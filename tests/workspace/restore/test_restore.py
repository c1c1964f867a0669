import os
import shutil
import subprocess
import sys

from korg.settings import SnapshotSettings
from korg.workspace.trees.meta import private_paths
from tests.support.folders import commit, contents, git, write
from tests.support.systems import ODD_BYTE


def test_deleted_files_return_with_their_bytes_and_permissions(repo, space):
    git(repo, "config", "core.autocrlf", "true")
    write(repo, {"crlf": b"a\r\nb\n", "run": "#!/bin/sh\n", ".gitattributes": "* text eol=crlf"})
    (repo / "run").chmod(0o755)
    commit(repo)
    write(repo, {"d/untracked": "café".encode("cp1252"), f"{ODD_BYTE}\n": ""})
    (repo / "d/untracked").chmod(0o600)
    (repo / "d").chmod(0o710)
    (repo / "e/mpty").mkdir(parents=True)
    first, before = space.snapshot(), contents(repo)
    subprocess.run("rm -r *", shell=True, cwd=repo, check=True)
    plan = space.restore(first)
    assert contents(repo) == before
    assert {change.status for change in plan.changes} == {"added"}
    assert plan.adjusted == ["e/", "e/mpty/"]
    assert space.snapshot() == first
    assert not space.plan(first).paths


def test_only_differing_paths_are_touched_wherever_korg_runs(space, monkeypatch):
    first = space.snapshot({"api/a": "1", "web/b": "2"})
    untouched = (space.root / "web/b").stat()
    write(space.root, {"api/a": "edited"})
    monkeypatch.chdir(space.root / "web")
    space.restore(first)
    assert (space.root / "api/a").read_text() == "1"
    assert os.listdir() == ["b"]
    assert os.stat("b").st_ctime_ns == untouched.st_ctime_ns


def test_files_shielded_by_a_later_rule_survive(space):
    space.settings = SnapshotSettings(max_ignored_mb=0)
    first = space.snapshot({".gitignore": ""})
    write(space.root, {".gitignore": "data/", "data/x": "precious"})
    plan = space.restore(first)
    assert (space.root / "data/x").read_text() == "precious"
    assert plan.kept == ["data/"]
    assert not space.plan_recovery(plan.present, first).paths
    space.restore(plan.present)
    assert (space.root / "data/x").read_text() == "precious"


def test_files_that_the_target_would_not_have_seen_survive(space):
    space.settings = SnapshotSettings(max_file_mb=1, max_ignored_mb=0)
    first = space.snapshot({".gitignore": "*.db", "old.db": "1", "big": bytes(2**20 + 1)})
    write(space.root, {".gitignore": "", "d/new.db": "2", "big": "small now", "d/code": ""})
    plan = space.restore(first)
    assert plan.kept == ["big", "d/new.db", "old.db"]
    assert sorted(contents(space.root)) == [".gitignore", "big", "d", "d/new.db", "old.db"]


def test_a_file_included_only_later_survives(space):
    space.settings = SnapshotSettings(max_ignored_mb=0)
    first = space.snapshot({".gitignore": "data\n*.key", "data/dev.db": "1"})
    space.settings = SnapshotSettings(include=("data/dev.db", "*.key"))
    write(space.root, {"a.key": ""})
    assert space.restore(first).kept == ["a.key", "data/dev.db"]
    assert (space.root / "data/dev.db").exists()


def test_private_files_are_restored_and_stay_out_of_the_changes(space):
    first = space.snapshot({".gitignore": ".env*", ".env": "KEY=1"})
    before = contents(space.root)
    write(space.root, {".env": "KEY=2", ".env.local": "new"})
    plan = space.restore(first)
    assert (plan.changes, plan.private) == ([], [".env", ".env.local"])
    assert contents(space.root) == before


def test_ignored_and_oversized_files_are_saved_before_they_are_overwritten(space):
    space.settings = SnapshotSettings(max_file_mb=1)
    first = space.snapshot({"out/a": "1", "out/gone": "2", "big": "3", "x/y": "4"})
    then = contents(space.root)
    (space.root / "out/gone").unlink()
    shutil.rmtree(space.root / "x")
    write(space.root, {".gitignore": "out\nx", "out/a": "new", "big": bytes(2**21), "x": "file"})
    (space.root / "out/a").chmod(0o600)
    (space.root / "out").chmod(0o700)
    now = contents(space.root)
    plan = space.restore(first)
    assert contents(space.root) == then
    assert private_paths(space.store, plan.present) == plan.private == ["big", "out/a", "x"]
    space.restore(plan.present)
    assert contents(space.root) == now


def test_vanished_ignored_paths_are_named_without_noise(space):
    space.settings = SnapshotSettings(max_ignored_mb=0)
    names = ["data/x", "a.log", "b.log", "__pycache__/a.pyc", "lib/.git/HEAD", "lib/a"]
    first = space.snapshot({".gitignore": "data\n*.log\n__pycache__"} | dict.fromkeys(names, ""))
    subprocess.run("rm -r data a.log __pycache__ lib", shell=True, cwd=space.root, check=True)
    assert space.restore(first).vanished == ["a.log", "data/", "lib/.git/"]


def test_nothing_is_written_through_a_link(space, tmp_path):
    first = space.snapshot({"d/a": "1", "b": "2", "c": "3"})
    before = contents(space.root)
    write(tmp_path, {"outside/a": "theirs"})
    subprocess.run("rm -r *", shell=True, cwd=space.root, check=True)
    (space.root / "d").symlink_to(tmp_path / "outside")
    (space.root / "b").symlink_to(tmp_path / "outside/a")
    (space.root / "c").hardlink_to(tmp_path / "outside/a")
    outside = contents(tmp_path / "outside")
    space.restore(first)
    assert contents(space.root) == before
    assert contents(tmp_path / "outside") == outside


def test_read_only_folders_are_restored_and_stay_read_only(unprivileged):
    space = unprivileged
    write(space.root, {"ro/a": "1", "ro/deep/b": "2"})
    subprocess.run(["chmod", "-R", "a-w", space.root / "ro"], check=True)
    first, then = space.snapshot(), contents(space.root)
    script = "chmod -R u+w ro; mv ro/deep ro/other; echo 3 > ro/a; chmod -R a-w ro"
    subprocess.run(script, shell=True, cwd=space.root, check=True)
    now = contents(space.root)
    plan = space.restore(first)
    assert contents(space.root) == then
    space.restore(plan.present)
    assert contents(space.root) == now


def test_python_runs_the_restored_code(space, monkeypatch):
    def run():
        command = [sys.executable, "-E", "-c", "import m, other; print(m.x)"]
        return subprocess.run(command, cwd=space.root, capture_output=True, text=True).stdout

    first = space.snapshot({".gitignore": "__pycache__", "m.py": "x = 1", "other.py": ""})
    write(space.root, {"m.py": "x = 2", "pkg/n.py": "", "pkg/__pycache__/n.cpython-311.pyc": ""})
    os.utime(space.root / "m.py", (1, 1))
    assert run() == "2\n"
    assert space.restore(first).adjusted == []
    assert [path.name[:6] for path in space.root.glob("__pycache__/*")] == ["other."]
    assert not (space.root / "pkg").exists()
    os.utime(space.root / "m.py", (1, 1))
    assert run() == "1\n"
