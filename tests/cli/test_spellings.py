"""Commands and hooks on a disk that ignores letter case and Unicode form."""

import os
from pathlib import Path

import pytest

from korg.history.project import open_project, project_root, store_paths
from korg.history.project.projects import write_record
from korg.runtime.loop.folder import ToolFolder
from korg.spelling import folded, folding_at
from korg.workspace.scan.listing import is_ignored
from tests.support.folders import contents, git, remove, write
from tests.support.hooking import Agent, entries

NFC, NFD = "Caf\u00e9", "cafe\u0301"


@pytest.fixture
def folder(mac):
    (mac / NFC).mkdir()
    return mac / NFC


def renaming(agent, old, new):
    use = agent.begin()
    os.rename(agent.folder / old, agent.folder / new)
    agent.post(use)
    return entries(agent.folder)[-1].seq


def test_the_disk_is_asked_how_it_compares_names(folder, tmp_path):
    assert folding_at(folder) is folding_at(folder / "not/there") is folded
    (tmp_path / "a").touch()
    assert (folding_at(tmp_path) is folded) == (tmp_path / "A").exists()


@pytest.mark.parametrize("setting", ["true", "false", None])
@pytest.mark.parametrize("disk", ["mac", "tmp_path"])
def test_ignore_rules_follow_gits_setting_on_any_disk(request, disk, setting):
    (root := request.getfixturevalue(disk) / "repo").mkdir()
    git(root, "init")
    git(root, "config", "core.ignorecase", "true")
    git(
        root,
        "config",
        *(("core.ignorecase", setting) if setting else ("--unset", "core.ignorecase")),
    )
    write(root, {".gitignore": "*.key\n!Public.key\nNotes", "public.key": "", "notes": ""})
    by_git = git(root, "ls-files", "--others", "--ignored", "--exclude-standard").split()
    assert [name for name in ("notes", "public.key") if is_ignored(root, name)] == by_git
    assert by_git == ["notes" if setting == "true" else "public.key"]


def test_a_rename_is_undone_redone_and_restored_by_any_spelling(folder, korg):
    write(folder, {"readme.md": "one\n"})
    seq = renaming(Agent(folder), "readme.md", "README.md")
    assert "one" in korg("blame", "ReadMe.MD").stdout
    korg("undo", seq)
    assert os.listdir(folder) == ["readme.md"]
    korg("undo", entries(folder)[-1].seq)
    korg("rewind", "--before", seq)
    assert os.listdir(folder) == ["readme.md"]
    korg("redo")
    assert os.listdir(folder) == ["README.md"]
    korg("rewind", "--before", seq, "--", "Readme.md")
    assert (os.listdir(folder), (folder / "readme.md").read_text()) == (["readme.md"], "one\n")


def test_a_change_of_spelling_lands_from_a_fork(folder, mac, korg):
    write(folder, {"src/a.py": "1"})
    korg("exec", "--", "true")
    korg("fork", fork := mac / "fork")
    korg(
        "exec",
        "--",
        "sh",
        "-c",
        "mv src/a.py A.py && rmdir src && mkdir Src && mv A.py Src",
        cwd=fork,
    )
    write(folder, {"src/b.py": "2"})
    korg("apply", mac / "FORK")
    assert sorted(contents(folder)) == ["Src", "Src/A.py", "Src/b.py"]


def test_undoing_a_folders_rename_takes_later_files_along(folder, korg):
    write(folder, {"src/a": "1", ".gitignore": ".env"})
    seq = renaming(agent := Agent(folder), "src", "Src")
    agent.step({"Src/b": "2", "Src/.env": "3"})
    korg("undo", seq)
    assert sorted(contents(folder)) == [".gitignore", "src", "src/.env", "src/a", "src/b"]


def test_a_file_that_cannot_come_back_beside_its_twin_gets_no_tick(folder, korg):
    write(folder, {"notes": "old", "other": "x"})
    use = (agent := Agent(folder)).begin()
    remove(folder / "notes")
    remove(folder / "other")
    agent.post(use)
    seq = entries(folder)[-1].seq
    agent.step({"NOTES": "new"})
    done = korg("undo", seq, code=1)
    said = done.stdout + done.stderr
    assert "takes its name for NOTES" in said
    assert "✓" not in said
    assert (sorted(os.listdir(folder)), (folder / "NOTES").read_text()) == (
        ["NOTES", "other"],
        "new",
    )


def test_a_rename_of_a_file_too_large_to_store_gets_no_tick(folder, korg):
    write(Path.home(), {".config/korg/korg.toml": "[snapshot]\nmax_file_mb = 1"})
    write(folder, {"big": "x" * 2**21})
    use = (agent := Agent(folder)).begin()
    os.rename(folder / "big", folder / "BIG")
    write(folder, {"other": "x"})
    agent.post(use)
    seq = entries(folder)[-1].seq
    for command in ("undo", seq), ("rewind", "--before", seq):
        done = korg(*command, code=1)
        assert "Cannot restore big" in done.stdout + done.stderr
    assert (os.listdir(folder), (folder / "BIG").stat().st_size) == (["BIG"], 2**21)


@pytest.mark.parametrize("renames", [False, True])
def test_a_file_tools_path_outside_the_project_comes_back(folder, mac, korg, renames):
    write(mac, {"conf/rc": "old"})
    agent = Agent(folder)
    agent.pre(use := agent.use("Write", {"file_path": str(mac / "CONF/RC"), "content": "new"}))
    if renames:
        remove(mac / "conf/rc")
    write(mac, {"CONF/RC": "new"})
    agent.post(use)
    seq = entries(folder)[-1].seq
    os.rename(mac / "conf", mac / "Conf")
    korg("undo", seq)
    assert (os.listdir(mac / "conf"), (mac / "conf/rc").read_text()) == (["rc"], "old")


def test_a_personas_tools_find_a_file_by_any_spelling_and_follow_its_rename(folder):
    write(folder, {"src/a.py": "1"})
    tools = ToolFolder(folder, ["src/a.py"])
    assert tools.locate("SRC/A.py") == "src/a.py"
    with tools.noting_new_files():
        os.rename(folder / "src", folder / "Src")
    assert tools.under(".") == [tools.locate("src/a.py")] == ["Src/a.py"]


def test_every_spelling_of_a_folder_is_one_project(folder, mac, korg):
    agent, other = Agent(folder), mac / NFD
    agent.folder = other
    agent.step({"a": "1"})
    (mac / "link").symlink_to(other)
    for place in other, mac / "LINK":
        assert project_root(place) == folder
    korg("undo", entries(folder)[-1].seq, cwd=other)
    assert (os.listdir(folder), len(store_paths())) == ([], 1)
    folder.rmdir()
    assert project_root(other) == folder


@pytest.mark.parametrize("inner", ["", "sub"])
def test_a_store_that_names_its_folder_otherwise_is_found(folder, mac, inner, monkeypatch):
    write(folder, {"sub/a": "1"})
    store = open_project(folder).path
    write_record(store, mac / NFD, attached=True)
    (store / "folder.json").unlink()
    monkeypatch.chdir(folder / inner)
    assert (open_project(None).path, store_paths()) == (store, [store])


@pytest.mark.parametrize("typed", [f"{NFD}/KEYS/{NFD}", f"{NFC}/keys/{NFC.upper()}"])
def test_a_deny_rule_holds_for_every_spelling(folder, mac, typed):
    write(folder, {"korg.toml": f'[policy]\ndeny_read = ["/keys/{NFC}"]', f"keys/{NFC}": "secret"})
    agent = Agent(folder)
    read = agent.use("Read", {"file_path": f"{mac}/{typed}"})
    for use in read, agent.shell(f"cat {mac}/{typed}"):
        assert agent.pre(use)["hookSpecificOutput"]["permissionDecision"] == "deny"
