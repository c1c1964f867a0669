import os
import shutil
import subprocess

import pytest

from korg.errors import KorgError
from korg.settings import SnapshotSettings
from korg.workspace.scan.folder import Folder
from tests.support.folders import contents, git, write
from tests.support.histories import json_of, session, shell

FILES = {".gitignore": ".env\n", ".env": "secret", "src/a": "a"}


def test_a_step_that_deletes_the_folder_is_recorded_and_rewound(korg, folder, home):
    write(folder, FILES)
    before = contents(folder)
    assert f"--before 4 --repo {folder}" in korg("exec", "--", "rm", "-rf", folder).stderr
    korg("verify", "--repo", folder, cwd=home)
    assert "is gone" in korg("exec", "--repo", folder, "--", "true", cwd=home, code=2).stderr
    rewind = "rewind", "--before", 4, "--repo", folder
    assert "./" in json_of(korg, *rewind, "--dry-run", cwd=home)["paths"]
    assert not folder.exists()
    korg(*rewind, cwd=home)
    assert contents(folder) == before
    assert folder.stat().st_mode & 0o777 == 0o700
    korg("redo")
    assert contents(folder) == {}


def test_a_folder_deleted_by_hand_comes_back_with_its_parents(korg, folder, home):
    root = folder / "work/app"
    write(root, FILES)
    before, seq = contents(root), shell(korg, "true", cwd=root)
    shutil.rmtree(folder / "work")
    korg("rewind", "--seq", seq, "--repo", "work/app")
    assert contents(root) == before


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("script", ['rm -rf "$PWD"', "find . -mindepth 1 -delete", "rm -rf *"])
def test_a_folder_emptied_by_hand_gets_its_latest_data_and_git_back(korg, repo, script, recorded):
    write(repo, FILES | {".gitignore": ".env\ndata/\n", "data/rows": "1", "data/agents": "1"})
    git(repo, "init", "-q", "data/clone")
    seq = shell(korg, "true")
    write(repo, {"data/rows": "2", "data/new": "3"})
    before = contents(repo)
    shell(korg, "echo 2 > data/agents; touch data/made")
    subprocess.run(["sh", "-ec", script], cwd=repo, check=True)
    if recorded:
        repo.mkdir(exist_ok=True)
        shell(korg, "touch later")
    korg("rewind", "--seq", seq, "--repo", repo, cwd=repo.parent)
    assert contents(repo) == before
    assert all((repo / path / ".git/HEAD").exists() for path in (".", "data/clone"))


def test_an_emptied_folder_keeps_what_was_made_anew_and_names_what_is_lost(korg, folder):
    write(folder, FILES | {".gitignore": ".env\n*.db\n", "dev.db": "rows", "big.db": ""})
    os.truncate(folder / "big.db", 20 << 30)
    seq = shell(korg, "true")
    subprocess.run(["find", ".", "-mindepth", "1", "-delete"], cwd=folder, check=True)
    shell(korg, "true")
    write(folder, {".env": "anew"})
    assert korg("rewind", "--seq", seq, code=1).stdout.startswith("Cannot restore big.db")
    assert [(folder / name).read_text() for name in (".env", "dev.db")] == ["anew", "rows"]


def test_a_shell_that_stands_in_the_deleted_folder_can_rewind(korg, folder):
    write(folder, FILES)
    before = contents(folder)
    shell(korg, "true")
    lines = 'cd src; korg exec -- rm -rf "$1"; korg log --path a; korg rewind --before 6'
    subprocess.run(["sh", "-ec", lines, "sh", folder], cwd=folder, input=b"", check=True)
    assert contents(folder) == before


def test_a_deleted_worktree_is_not_taken_for_an_empty_one(folder, tmp_path):
    with session(folder) as recorder, pytest.raises(KorgError, match="Cannot read the folder"):
        Folder(tmp_path / "gone", recorder.project.store, SnapshotSettings()).snapshot()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_brings_back_belongs_to_the_owner_of_its_place(korg, folder):
    root = folder / "app"
    write(root, FILES)
    os.chown(folder, 1234, 1234)
    seq = shell(korg, 'rm -rf "$PWD"', cwd=root)
    korg("rewind", "--before", seq, "--repo", root)
    assert {path.stat().st_uid for path in (root, *root.rglob("*"))} == {1234}


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_place_that_cannot_be_written_is_refused_before_anything_is_begun(korg, folder):
    root = folder / "app"
    write(root, FILES)
    seq = shell(korg, 'rm -rf "$PWD"', cwd=root)
    folder.chmod(0o555)
    assert "may not make" in korg("rewind", "--before", seq, "--repo", root, code=1).stderr
    assert korg("log", "--repo", root).stderr == ""
