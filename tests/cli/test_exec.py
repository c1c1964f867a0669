import os
import signal
import subprocess

import pytest

from tests.support.folders import write
from tests.support.histories import json_of, shell
from tests.support.projects import eventually, ledger_path, recorded, start_korg
from tests.support.settings import write_accepted
from tests.support.terminals import finish, spawn_korg


def step():
    [envelope] = recorded("exec")
    return envelope["event"]


def test_a_command_is_one_step_with_its_input_environment_and_folder(korg, folder):
    write(folder, {"web/index": ""})
    line = 'cat > "$NAME"; echo out; echo err >&2; exit 3'
    how = {"cwd": folder / "web", "env": {"NAME": "a b"}, "input": "typed", "code": 3}
    done = korg("--repo", folder, "exec", "sh", "-c", line, **how)
    assert (folder / "web/a b").read_text() == "typed"
    assert done.stdout == "out\n"
    assert done.stderr.startswith("err\nkorg: step 4 (exit 3) changed 1 file. Undo: korg undo 4")
    assert f"korg undo 4 --repo {folder}" in done.stderr
    event = step()
    assert (event["source_agent"], event["success"]) == ("korg:exec", False)
    assert event["args"] == {"argv": ["sh", "-c", line], "command": f"sh -c '{line}'", "cwd": "web"}
    assert event["result"]["exit_code"] == 3
    assert sorted(event["result"]["output"].split()) == ["err", "out"]
    assert [change["path"] for change in event["changes"]] == ["web/a b"]


def test_options_after_the_program_are_the_programs(korg):
    assert korg("exec", "echo", "--repo", "x", "--help").stdout == "--repo x --help\n"


@pytest.mark.parametrize(
    ("argv", "code", "said"),
    [
        (["no-such-program"], 127, "command not found"),
        (["echo hi"], 127, "sh -c"),
        (["./plain"], 126, "permission denied"),
        (["sh", "-c", "kill -9 $$"], 137, "exit 137"),
    ],
)
def test_exit_codes_are_a_shells(korg, folder, argv, code, said):
    write(folder, {"plain": "text"})
    assert said in korg("exec", "--", *argv, code=code).stderr
    assert step()["result"]["exit_code"] == code


def test_all_output_passes_and_only_its_end_is_kept(korg):
    printed = korg("exec", "seq", 200_000).stdout
    assert printed == "".join(f"{n}\n" for n in range(1, 200_001))
    result = json_of(korg, "show", 4)["result"]
    assert (result["output"], result["output_truncated"]) == (printed[-8000:], True)


def test_the_command_keeps_the_terminal_and_ctrl_c_closes_the_step(folder):
    line = "test -t 0 -a -t 1 -a -t 2 && read name && touch $name && echo ready && exec sleep 200"
    child = spawn_korg(folder, "exec", "sh", "-c", line)
    child.sendline("made")
    child.expect("ready")
    child.sendintr()
    assert "korg undo 4" in finish(child, 130)
    assert [change["path"] for change in step()["changes"]] == ["made"]
    assert "output" not in step()["result"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_korg_reaches_the_command(folder, number):
    process = start_korg(folder, "exec", "sh", "-c", "echo ready; exec sleep 200")
    assert process.stdout.readline() == "ready\n"
    process.send_signal(number)
    process.communicate()
    assert process.returncode == step()["result"]["exit_code"] == 128 + number


def test_a_reader_that_leaves_ends_the_command(folder):
    done = subprocess.run("korg exec yes | head -1", shell=True, cwd=folder, capture_output=True)
    assert done.stdout == b"y\n"
    assert step()["result"]["exit_code"] == 128 + signal.SIGPIPE


def test_a_background_process_outlives_korg_and_can_still_write(folder, tmp_path):
    line = f"(while [ ! -e {tmp_path}/go ]; do sleep 0.05; done; echo late) &"
    with open(tmp_path / "log", "w") as log:
        subprocess.run(["korg", "exec", "sh", "-c", line], cwd=folder, stdout=log, stderr=log)
    (tmp_path / "go").touch()
    eventually(lambda: (tmp_path / "log").read_text().endswith("late\n"))


def test_a_killed_step_is_running_and_then_a_gap(korg, folder):
    process = start_korg(folder, "exec", "sh", "-c", "touch half; echo ready; sleep 200")
    process.stdout.readline()
    assert "(running)" in korg("log", "--tool", "exec").stdout
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert "gap: never finished" in korg("log", "--failed").stdout
    assert json_of(korg, "status")["gaps"] == [3]
    shell(korg, "true")
    [line] = korg("log", "--tool", "exec", "--failed").stdout.splitlines()
    assert "gap: never finished" in line
    assert "+half" in line


def test_a_secret_in_two_words_is_not_stored(korg):
    korg("exec", "true", "--api-key", "made0up0value0123")
    assert "made0up0value0123" not in str(recorded())
    assert json_of(korg, "show", 4)["redacted"] == ["args.command"]


def test_a_skipped_file_is_reported_once(korg, folder):
    write_accepted(folder, {"korg.toml": "[snapshot]\nmax_file_mb = 1\n"})
    assert "big.bin" in korg("exec", "sh", "-c", "head -c 2000000 /dev/zero > big.bin").stderr
    assert "big.bin" not in korg("exec", "true").stderr
    assert "big.bin" in korg("status").stdout


def test_nothing_runs_and_no_store_is_made_where_korg_cannot_record(korg, folder, home):
    assert "home folder" in korg("exec", "touch", "ran", cwd=home, code=2).stderr
    write(folder, {"korg.toml": "[snapshot"})
    assert "korg.toml" in korg("exec", "touch", "ran", code=2).stderr
    assert not (folder / "ran").exists()
    assert os.listdir(home) == []


def test_a_damaged_ledger_stops_the_command_until_it_is_detached(korg, folder):
    shell(korg, "echo first")
    ledger = ledger_path()
    ledger.write_text(damaged := ledger.read_text().replace('"exit_code":0', '"exit_code":1'))
    assert "projects detach" in korg("exec", "touch", "ran", code=2).stderr
    assert not (folder / "ran").exists()
    assert "damaged" in korg("log").stderr
    assert json_of(korg, "status")["damage"]
    korg("projects", "detach")
    korg("exec", "touch", "ran")
    assert ledger.read_text() == damaged


def test_what_no_rewind_can_bring_back_is_named(korg, repo):
    write(repo, {".gitignore": "data/\n__pycache__/\n", "data/x": "", "__pycache__/a.pyc": ""})
    os.truncate(repo / "data/x", 1 << 30)
    said = korg("exec", "--", "rm", "-rf", ".git", "data", "__pycache__").stderr
    assert "no rewind restores: data/x\n" in said


def test_a_file_that_becomes_ignored_is_named(korg, folder):
    write(folder, {"a.log": "", "b": ""})
    said = korg("exec", "--", "sh", "-c", "echo a.log > .gitignore; rm b").stderr
    assert "unrecorded: a.log (now ignored).\n" in said
