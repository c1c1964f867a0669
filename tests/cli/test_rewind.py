import signal
import subprocess
import sys

import pytest

from tests.support.folders import commit, contents, git, write
from tests.support.histories import edit, json_of, session, shell
from tests.support.projects import ledger_path
from tests.support.terminals import finish, spawn_korg, unstyled

DIES_BEFORE_B = """
import os, sys
from korg.cli.main import main
def hook(event, args):
    if event == "os.rename" and os.path.basename(os.fsdecode(args[1])) == "b":
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
main()
"""


def test_without_git_and_from_a_subfolder_there_and_back(korg, folder):
    write(folder, {"api/a": "old", "api/run": "#!", "web/index": ""})
    (folder / "api/run").chmod(0o700)
    before = contents(folder)
    seq = shell(korg, "echo new > api/a; rm api/run; touch made")
    after = contents(folder)
    done = json_of(korg, "rewind", "--before", seq, cwd=folder / "web")
    assert (done["seq"], done["target"], done["paths"]) == (6, 2, ["api/a", "api/run", "made"])
    assert contents(folder) == before
    assert "korg redo" in korg("status").stdout
    korg("redo")
    assert contents(folder) == after
    assert "no rewind" in korg("redo", code=1).stderr


def test_a_dry_run_flags_others_edits_and_changes_nothing(korg, folder):
    seq = shell(korg, "touch own mine theirs")
    other = shell(korg, "echo x > theirs")
    write(folder, {"mine": "by hand"})
    present, ledger = contents(folder), ledger_path().read_bytes()
    _, mine, own, theirs, _ = korg("rewind", "--before", seq, "--dry-run").stdout.splitlines()
    assert "no agent" in mine
    assert own.split() == ["delete", "own"]
    assert f"another session: exec, step {other}" in theirs
    assert (contents(folder), ledger_path().read_bytes()) == (present, ledger)
    korg("rewind", "--before", seq)
    korg("redo")
    assert contents(folder) == present


def test_a_newer_commit_is_noticed_and_left_alone(korg, repo):
    write(repo, {"a": "old"})
    commit(repo)
    old = git(repo, "rev-parse", "HEAD")
    seq = shell(korg, "echo new > a")
    commit(repo)
    untouched = contents(repo / ".git")
    assert f"git reset --soft {old}" in korg("rewind", "--before", seq).stdout
    assert (repo / "a").read_text() == "old"
    assert contents(repo / ".git") == untouched


def test_private_kept_and_vanished_paths_are_named(korg, folder):
    write(folder, {".gitignore": ".env\n*.log\n", ".env": "one", "old.log": ""})
    seq = shell(korg, "echo two > .env; mv old.log new.log")
    said = korg("rewind", "--before", seq).stdout.splitlines()
    assert said[1].split() == ["restore", ".env", "private", "file"]
    assert (said[-2][:4], said[-2][-7:]) == ("Gone", "old.log")
    assert (folder / ".env").read_text() == "one"
    assert (folder / "new.log").exists()


def test_a_long_preview_is_bounded_and_still_shows_a_hand_edit(korg, folder):
    seq = shell(korg, "seq 2000 | xargs touch")
    write(folder, {"zz": "by hand"})
    lines = korg("rewind", "--before", seq, "--dry-run").stdout.splitlines()
    assert len(lines) < 25
    assert "zz" in lines[1]
    assert "1,981 more" in lines[-2]


def test_when_no_file_differs_the_timeline_still_moves(korg):
    seq = shell(korg, "true")
    assert "No file differed" in korg("rewind", "--before", seq).stdout
    assert korg("log", "--tool", "exec").stdout == ""


def test_a_terminal_is_asked_first(korg, folder):
    seq = shell(korg, "touch a")
    child = spawn_korg(folder, "rewind", "--before", seq)
    child.expect("Restore 1 path")
    child.sendline("n")
    finish(child, 1)
    child = spawn_korg(folder, "rewind", "--before", seq)
    child.expect("Restore 1 path")
    child.sendintr()
    finish(child, 130)
    child = spawn_korg(folder, "rewind", "--before", seq)
    child.expect("Restore 1 path")
    write(folder, {"b": "written meanwhile"})
    child.sendline("y")
    assert "changed after the preview" in finish(child, 1)
    assert set(contents(folder)) == {"a", "b"}
    finish(spawn_korg(folder, "rewind", "--before", seq, "--yes"))
    assert contents(folder) == {}


def test_a_bare_rewind_offers_prompts_and_commands(korg, folder):
    with session(folder) as recorder:
        edit(recorder, {"first": ""}, recorder.prompt("One"))
        second = recorder.prompt("Two")
        edit(recorder, {"second": ""}, second)
    shell(korg, "rm first")
    listed = korg("rewind", code=2)
    ends = [line.split()[-1] for line in listed.stdout.splitlines()]
    assert ends == ["+first", "+second", "-first"]
    assert "--before N" in listed.stderr
    child = spawn_korg(folder, "rewind")
    for expected, answer in (("which step", 99), ("numbers on the left", second.seq), ("y/N", "y")):
        child.expect(expected)
        child.sendline(str(answer))
    assert "Restored 2 paths" in unstyled(finish(child))
    assert set(contents(folder)) == {"first"}


@pytest.mark.parametrize(
    ("recovery", "left"),
    [(["rewind", "--continue"], "old"), (["rewind", "--abort"], "new"), (["redo"], "new")],
)
def test_an_interrupted_rewind_is_announced_and_recovered(korg, folder, recovery, left):
    def texts():
        return [(folder / name).read_text() for name in "ab"]

    write(folder, {"a": "old", "b": "old"})
    seq = shell(korg, "printf new | tee a b")
    command = [sys.executable, "-c", DIES_BEFORE_B, "rewind", "--before", str(seq)]
    assert subprocess.run(command, cwd=folder, input=b"").returncode == -signal.SIGKILL
    assert "--continue" in korg("log").stderr
    assert json_of(korg, "status")["interrupted_restore"] == seq + 1
    korg(*recovery, "--dry-run")
    assert texts() == ["old", "new"]
    korg(*recovery)
    assert texts() == [left, left]
    assert set(contents(folder)) == {"a", "b"}
    assert korg("log").stderr == ""
    korg("rewind", "--continue", code=1)
    korg("verify")


def test_bad_requests_are_refused(korg, home):
    assert "recorded nothing" in korg("rewind", "--seq", 1, code=2).stderr
    assert contents(home) == {}
    shell(korg, "true")
    for flags in (["-s", 99], ["-s", 0], ["-s", 10**30], ["--before", -1], ["-s", 2, "--abort"]):
        assert "hint:" in korg("rewind", *flags, code=2).stderr


def test_a_step_without_a_side_is_asked_for_one(korg):
    seq = shell(korg, "true")
    assert f"--before {seq}" in korg("rewind", seq, code=2).stderr
    assert "BARE" not in korg("rewind", "--help").stdout
    assert "--seq 1" in korg("rewind", "--before", 1, code=2).stderr


def test_a_private_file_that_will_go_is_listed_as_deleted(korg, folder):
    write(folder, {".gitignore": ".env\n"})
    seq = shell(korg, "touch .env")
    line = korg("rewind", "--before", seq).stdout.splitlines()[1]
    assert line.split() == ["delete", ".env", "private", "file"]


def test_a_step_that_breaks_the_settings_can_be_taken_back(korg, folder):
    write(folder, {"korg.toml": '[snapshot]\ninclude = ["db"]\n', ".gitignore": "db\n", "db": "1"})
    before = contents(folder)
    seq = shell(korg, "echo '[[[' | tee korg.toml db")
    after = contents(folder)
    assert "korg.toml" in korg("rewind", "--before", seq).stderr
    assert contents(folder) == before
    korg("redo")
    assert contents(folder) == after


@pytest.mark.parametrize("recovery", ["--continue", "--abort"])
def test_edits_made_after_a_crash_stay_and_are_named(korg, folder, recovery):
    write(folder, {"a": "old", "b": "old"})
    seq = shell(korg, "printf new | tee a b")
    command = [sys.executable, "-c", DIES_BEFORE_B, "rewind", "--before", str(seq)]
    assert subprocess.run(command, cwd=folder, input=b"").returncode == -signal.SIGKILL
    write(folder, {"notes": "by hand", "b": "mine"})
    # A restore that is finished without one of its files is only partly done.
    said = korg("rewind", recovery, code=int(recovery == "--continue")).stdout
    if recovery == "--continue":
        assert said.startswith("Cannot restore b: edited since the interruption.\n")
    else:
        assert "edited since the interruption: b\n" in said
    assert ("✓" in said) == (recovery == "--abort")
    texts = [(folder / name).read_text() for name in ("a", "b", "notes")]
    assert texts == ["old" if recovery == "--continue" else "new", "mine", "by hand"]
    assert korg("log").stderr == ""
