"""A path that a file tool names comes back, though no snapshot holds it."""

import json
import os
import subprocess

import pytest

from korg import open_project as open_api
from korg.agents.file_tools import paths_named
from korg.errors import KorgError, Refusal
from korg.history.events import Actor
from korg.history.project.stores import open_project
from korg.history.restore import Undo, apply, preview, session_of
from korg.ledger.keys import key_path
from korg.workspace.objects import object_id
from korg.workspace.restore.writer import Writer
from tests.history.recordings import killed
from tests.support.folders import git, write
from tests.support.hooking import Agent, entries
from tests.support.machines import bare, everything_in
from tests.support.settings import write_accepted

LINES = "".join(f"line {n}\n" for n in range(9))
EDITED = LINES.replace("line 1", "agent")


@pytest.fixture
def agent(folder):
    write(folder, {".gitignore": "node_modules/\n*.log\n", "node_modules/x/index.js": LINES})
    return Agent(folder)


@pytest.fixture
def profile(home):
    write(home, {".profile": LINES})
    return home / ".profile"


def call(agent, tool, args, act, response=""):
    use = agent.use(tool, args)
    assert agent.pre(use) is None
    act()
    agent.post(use, response)
    return entries(agent.folder)[-1].seq


def writes(agent, name, text=EDITED, **more):
    path = agent.folder / os.path.expanduser(name)

    def act():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    tool = "write_file" if agent.client == "gemini" else "Write"
    return call(agent, tool, {"file_path": str(name)}, act, **more)


@pytest.mark.parametrize("name", ["node_modules/x/index.js", "~/.profile", "../beside/a", "link"])
def test_undo_rewind_and_redo_reach_the_path(agent, folder, profile, korg, name):
    write(folder.parent, {"beside/a": LINES})
    (folder / "link").symlink_to(profile)
    path = (folder / os.path.expanduser(name)).resolve()
    path.chmod(0o640)
    seq = writes(agent, name)
    for back in (("undo", seq), ("undo", "--session", "claude"), ("rewind", "--before", seq)):
        shown = korg(*back).stdout
        assert ("outside the project" in shown) == (not path.is_relative_to(folder))
        assert (path.read_text(), path.stat().st_mode & 0o777) == (LINES, 0o640)
        korg("redo")
        assert path.read_text() == EDITED
    korg("rewind", "--before", seq)
    korg("rewind", "--seq", seq)
    assert path.read_text() == EDITED
    assert (folder / "link").is_symlink()


def test_a_patch_is_taken_back_with_its_moves_and_folders(agent, folder, home, profile, korg):
    moved = home / "made/deep/profile"

    def act():
        moved.parent.mkdir(parents=True)
        profile.rename(moved)
        write(folder, {"logs/new.log": "new\n"})
        (folder / "node_modules/x/index.js").unlink()

    lines = [f"Update File: {profile}", f"Move to: {moved}", "Add File: logs/new.log"]
    patch = "".join(f"*** {line}\n" for line in [*lines, "Delete File: node_modules/x/index.js"])
    seq = call(Agent(folder, "codex"), "apply_patch", {"command": patch}, act)
    korg("undo", seq)
    assert profile.read_text() == (folder / "node_modules/x/index.js").read_text() == LINES
    assert not (home / "made").exists()
    assert not (folder / "logs").exists()
    korg("redo")
    assert (moved.read_text(), (folder / "logs/new.log").read_text()) == (LINES, "new\n")


def test_later_edits_are_merged_or_conflict(agent, folder, profile, korg):
    seq = writes(Agent(folder, "gemini"), profile)
    profile.write_text(EDITED + "mine\n")
    assert "later edits stay" in korg("undo", seq).stdout
    assert profile.read_text() == LINES + "mine\n"
    korg("redo")
    profile.write_text(mine := EDITED.replace("agent", "mine"))
    assert "it was changed since" in korg("undo", seq, code=1).stderr
    assert "✓" not in korg("rewind", "--before", seq, code=1).stdout
    assert profile.read_text() == mine
    korg("rewind", "--before", seq, "--", profile)
    assert profile.read_text() == LINES
    korg("redo")
    assert profile.read_text() == mine


def test_a_step_that_never_ended_or_ended_late_comes_back(agent, profile, korg):
    use = agent.use("Write", {"file_path": str(profile)})
    agent.pre(use)
    start = entries(agent.folder)[-1].seq
    profile.write_text(EDITED)
    korg("rewind", "--before", start)
    assert profile.read_text() == LINES
    agent.send("Stop")
    profile.write_text("late\n")
    agent.post(use)
    korg("undo", entries(agent.folder)[-1].seq)
    assert profile.read_text() == LINES


def test_git_is_not_changed_and_the_way_back_is_given(repo, agent, korg):
    old = (repo / ".git/config").read_text()
    seq = writes(agent, ".git/config", old + "# theirs\n")
    told = json.loads(korg("rewind", "--before", seq, "--json", code=1).stdout)["unrestored"]
    assert (repo / ".git/config").read_text() != old
    subprocess.run(told[".git/config"].split("`")[1], shell=True, check=True)
    assert (repo / ".git/config").read_text() == old
    git(repo, "status")


def test_what_cannot_be_stored_is_marked(agent, folder, home, korg):
    write_accepted(folder, {"korg.toml": "[snapshot]\nmax_file_mb = 1\n"})
    write(home, {"big": "x" * (2 << 20)})
    os.mkfifo(home / "pipe")
    seq = writes(agent, "~/big")
    call(agent, "Write", {"file_path": "~/pipe"}, lambda: None)
    assert korg("log").stdout.count("cannot come back") == 2
    told = json.loads(korg("rewind", "--before", seq, "--json", code=1).stdout)["unrestored"]
    assert told == {str(home / "big"): "too large", str(home / "pipe"): "special file"}


@pytest.mark.parametrize("calls", [1, 2])
def test_a_file_over_the_budget_for_ignored_files_comes_back(agent, folder, korg, calls):
    big = "x" * (2 << 20)
    write(folder, {"korg.toml": "[snapshot]\nmax_ignored_mb = 1\n", ".gitignore": "data\n"})
    write(folder, {"data": big})
    seq, *_ = (writes(agent, "data", f"small {n}\n") for n in range(calls))
    assert "cannot come back" not in korg("log").stdout
    for back in (("rewind", "--before", seq), ("undo", "--session", "claude")):
        korg(*back)
        assert (folder / "data").read_text() == big
        korg("redo")
        assert (folder / "data").read_text() == f"small {calls - 1}\n"


def test_nothing_is_written_through_a_link_that_came_since(agent, home, korg):
    write(home, {"conf/a": LINES, "other/a": EDITED})
    seq = writes(agent, "~/conf/a")
    (home / "conf").rename(home / "old")
    (home / "conf").symlink_to("other")
    assert "a link or a file is in place" in korg("undo", seq, code=1).stdout
    assert (home / "other/a").read_text() == EDITED


def test_korgs_home_is_neither_read_nor_written(folder, home, korg):
    path = home / ".korg/note"
    with (
        open_api(folder) as project,
        project.session("agent:test@1") as session,
        session.step("write", {"path": str(path)}) as step,
    ):
        path.write_text("new")
    assert "korg keeps its own data" in korg("undo", step.seq, code=1).stdout
    assert path.exists()


def test_a_history_from_elsewhere_writes_only_in_the_project(agent, folder, profile, korg):
    seq = writes(agent, profile)
    writes(agent, "node_modules/x/index.js")
    key_path().unlink()
    assert "another signing key" in korg("rewind", "--before", seq, code=1).stdout
    assert profile.read_text() == EDITED
    assert (folder / "node_modules/x/index.js").read_text() == LINES


def test_the_digest_and_the_rollback_cover_them(agent, folder, home, profile, monkeypatch):
    seqs = writes(agent, "~/.a"), writes(agent, profile), writes(agent, "tracked")
    with open_project(folder) as project, session_of(project, "undo") as recorder:
        digest = preview(recorder, Undo(*seqs)).digest
        profile.write_text(EDITED + "mine\n")
        with pytest.raises(Refusal, match="after the preview"):
            apply(recorder, Undo(*seqs), Actor.CLI, digest)
        replace = Writer._replace

        def fail(writer, path, *sides):
            if path == str(profile):
                raise KorgError("The disk failed.")
            replace(writer, path, *sides)

        monkeypatch.setattr(Writer, "_replace", fail)
        with pytest.raises(KorgError, match="disk failed"):
            apply(recorder, Undo(*seqs), Actor.CLI)
    assert (home / ".a").read_text() == (folder / "tracked").read_text() == EDITED


def test_the_folder_is_rolled_back_though_they_cannot_be(
    agent, folder, home, profile, korg, monkeypatch
):
    seqs = [writes(agent, name) for name in ("~/.a", profile, "tracked")]
    replace, errors = Writer._replace, ["The second error.", "The first error."]

    def fail(writer, path, *sides):
        if path.startswith("/"):
            raise KorgError(errors.pop())
        replace(writer, path, *sides)

    with open_project(folder) as project, session_of(project, "undo") as recorder:
        monkeypatch.setattr(Writer, "_replace", fail)
        with pytest.raises(KorgError, match="first error") as raised:
            apply(recorder, Undo(*seqs), Actor.CLI)
        monkeypatch.setattr(Writer, "_replace", replace)
    assert not errors
    assert "--abort" in raised.value.hint
    assert (folder / "tracked").read_text() == EDITED
    korg("rewind", "--abort")
    assert (home / ".a").read_text() == EDITED


@pytest.mark.parametrize(("flag", "text"), [("--continue", LINES), ("--abort", EDITED)])
def test_an_interrupted_restore_goes_either_way(agent, folder, home, korg, flag, text):
    write(home, {"a": LINES, "b": LINES})
    seq = writes(agent, "~/a")
    writes(agent, "~/b")
    imports = "from korg.workspace.restore.writer import Writer\ndie_at(Writer, '_replace', 2)"
    killed(folder, f"{imports}\nwith session(folder) as r:\n rewind_to(r, {seq - 2})")
    assert (home / "a").read_text() != (home / "b").read_text()
    korg("rewind", flag)
    assert (home / "a").read_text() == (home / "b").read_text() == text


def test_the_copies_are_private_kept_checked_and_erased(agent, folder, profile, korg, tmp_path):
    profile.write_text(secret := "the llama sleeps at noon\n")
    seq = writes(agent, profile, response={"originalFile": secret, "type": "update"})
    oid, shown = object_id("blob", secret.encode()), korg("show", seq).stdout
    assert "outside the project" in shown
    assert "llama" not in shown
    korg("sync", "push", remote := bare(tmp_path / "remote.git"), "--yes")
    assert b"llama" not in everything_in(remote, tmp_path / "scratch")
    elsewhere = {"KORG_HOME": str(tmp_path / "other")}
    korg("sync", "pull", remote, env=elsewhere)
    [pulled] = (tmp_path / "other/projects").glob("*/ledger.jsonl")
    korg("verify", "--deep", "--repo", pulled.parent, env=elsewhere)
    korg("undo", seq, "--repo", pulled.parent, env=elsewhere, code=1)
    assert profile.read_text() == EDITED
    with open_project(folder) as project:
        assert oid not in project.ledger.path.read_text()
        loose = project.store.path / "objects" / oid[:2] / oid[2:]
    loose.rename(tmp_path / "away")
    assert oid in korg("verify", "--deep", "--json", code=1).stdout
    (tmp_path / "away").rename(loose)
    korg("gc")
    korg("undo", seq)
    assert profile.read_text() == secret
    korg("redo")
    korg("forget", profile, "--seq", seq - 1, "--yes")
    korg("verify", "--deep")
    assert "erased" in korg("undo", seq, code=1).stdout


@pytest.mark.parametrize(
    ("tool", "args", "paths"),
    [
        ("edit", {"filePath": "a", "text": "b"}, ["a"]),
        ("read_file", {"path": "a"}, []),
        ("apply_patch", {"input": "*** Begin Patch\n*** Add File: a\n"}, ["a"]),
        ("shell", {"cmd": "cd b && apply_patch <<E\n*** Begin Patch\n*** Add File: a"}, ["b/a"]),
    ],
)
def test_the_paths_of_any_tool_are_found(tool, args, paths):
    assert paths_named(tool, args) == paths
