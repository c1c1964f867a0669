import re
import subprocess
import sys
import time

import pytest

from korg.cli.commands import COMMANDS
from korg.cli.render import progress
from tests.support.histories import json_of, shell
from tests.support.terminals import finish, spawn_korg


def test_help_lists_every_command_and_fits_the_screen(korg):
    shown = korg("--help").stdout
    assert re.findall(r"^  ([a-z][a-z-]*) ", shown, re.MULTILINE) == list(COMMANDS)
    assert max(map(len, shown.splitlines())) <= 80
    assert korg("diff", "-h").stdout.startswith("Usage: korg diff [OPTIONS] [A] [B]\n")


def test_a_mistyped_command_gets_a_suggestion(korg):
    assert "korg rewind" in korg("rewnd", code=2).stderr
    assert "mean `korg --version`" in korg("version", code=2).stderr
    assert "korg show --help" in korg("show", code=2).stderr


def test_global_options_go_before_or_after(korg, folder, tmp_path):
    for args in (["--repo", folder, "status"], ["status", f"--repo={folder}"]):
        assert json_of(korg, *args, cwd=tmp_path)["root"] == str(folder)


@pytest.mark.parametrize(
    ("words", "offered"), [("korg rew", ["rewind"]), ("korg rewind --be", ["--before"])]
)
def test_the_shell_can_complete(korg, words, offered):
    env = {"_KORG_COMPLETE": "complete_bash", "COMP_WORDS": words}
    assert korg(env=env | {"COMP_CWORD": str(words.count(" "))}).stdout.split() == offered


@pytest.mark.parametrize("command", ["diff 2", "show 4", "show 4 --json"])
def test_a_reader_that_leaves_gets_no_complaint(korg, folder, command):
    shell(korg, "seq 50000 > a")
    line = f"set -o pipefail; korg {command} | head -1"
    done = subprocess.run(["bash", "-c", line], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.count("\n")) == (141, "", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_to_a_full_disk_is_one_error(korg, folder):
    line = "unset PYTHONUNBUFFERED; korg status > /dev/full"
    done = subprocess.run(["bash", "-c", line], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, re.findall(r"^\w+", done.stderr, re.M)) == (2, ["error", "hint"])


def test_no_color_leaves_out_every_colour(korg, folder):
    shell(korg, "echo a > a")
    colour = re.compile(r"\x1b\[(\d+;)*3\d")
    assert colour.search(finish(spawn_korg(folder, "show", 4)))
    assert not colour.search(finish(spawn_korg(folder, "show", 4, env={"NO_COLOR": "1"})))


def test_only_a_slow_snapshot_shows_progress(capsys, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    with progress.SnapshotProgress() as report:
        for done in range(1, 2001):
            now[0] = 0 if done < 1500 else progress.QUIET_SECONDS
            report(done, 2000)
    assert capsys.readouterr().err == "korg: taking a snapshot, 1,500 of 2,000 files\n"
