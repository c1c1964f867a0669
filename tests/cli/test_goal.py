import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.folders import commit, contents, git, write
from tests.support.model_server import ModelServer, call, fail, say
from tests.support.projects import (
    BUGGY,
    CALCULATOR,
    CHECK,
    FIXED,
    TESTS,
    WRONG,
    eventually,
    ledger_path,
    processes_of_this_test,
    recorded,
    served_by,
    start_korg,
)
from tests.support.swarm import writes
from tests.support.systems import needs_proc

# The builder alone; tests/campaign has the swarm.
GOAL = ("--goal", "Fix the failing test", "--mode", "instant")
FIX = call("write_file", path="calc.py", content=FIXED)


@pytest.fixture
def goal(korg, folder):
    """Run a goal on the calculator against a scripted model, and return the JSON report."""
    write(folder, CALCULATOR)

    def run(script, *flags, code=0, check=CHECK, **server_options):
        with ModelServer(script, **server_options) as server:
            done = korg(*GOAL, *served_by(server), *check, "--json", *flags, code=code)
        run.requests, run.stderr = server.requests, done.stderr
        return json.loads(done.stdout)

    return run


def test_a_fix_lands_uncommitted_verifies_and_can_be_rewound(korg, repo):
    write(repo, CALCULATOR)
    commit(repo)
    users_git = contents(repo / ".git")
    report = json.loads(korg("--goal", "Fix the failing test", "--json").stdout)

    assert (report["landed"], report["check_before"], report["check"]) == (True, "failed", "passed")
    assert (report["files_changed"], report["paths"]) == (1, ["calc.py"])
    assert contents(repo / ".git") == users_git
    assert git(repo, "status", "--porcelain") == " M calc.py\n"
    korg("rewind", "--seq", 4)
    assert (repo / "calc.py").read_text() == BUGGY
    korg("redo")
    assert (repo / "calc.py").read_text() == FIXED
    korg("verify")
    assert not list(ledger_path().parent.glob("worktrees/*"))


def test_the_builder_sees_uncommitted_work_and_no_private_file(goal, repo):
    write(repo, {".gitignore": ".env\n", "note.txt": "committed"})
    commit(repo)
    write(repo, {"note.txt": "not committed yet", ".env": "COLOUR=vermilion"})
    goal([call("run", command="cat note.txt; cat .e*"), FIX, say("Done.")])
    assert "not committed yet" in json.dumps(goal.requests)
    assert "vermilion" not in json.dumps(goal.requests)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "grok"])
def test_each_provider_lands_a_fix(korg, folder, provider):
    write(folder, CALCULATOR)
    with ModelServer([FIX, say("Done.")]) as server:
        korg(*GOAL, *CHECK, *served_by(server, provider))
    assert (folder / "calc.py").read_text() == FIXED


def test_a_model_without_tools_tries_again_after_a_failing_check(goal, folder):
    report = goal([say(f"```python\n{WRONG}```"), say(f"```python\n{FIXED}```")], tools=False)
    assert "6 != 5" in json.dumps(goal.requests[1])
    assert (folder / "calc.py").read_text() == FIXED
    assert report["tokens"] == 2 * 18


def test_each_request_reply_and_call_is_an_event_with_its_cause(goal):
    goal([call("read_file", path="calc.py"), FIX, say("Done.")])
    first, second, third = recorded("llm_inference")
    [written] = recorded("write_file")
    assert second["metadata"]["triggered_by"] == first["seq_id"]
    assert (
        third["metadata"]["triggered_by"] == written["metadata"]["triggered_by"] == second["seq_id"]
    )
    assert written["metadata"]["speculative"]
    assert [change["path"] for change in written["event"]["changes"]] == ["calc.py"]
    assert third["event"]["args"]["request"] == [[0, 5]]
    # Only the tool's answer is new: the rest was stored with earlier requests and replies.
    assert list(third["event"]["args"]["messages"]) == ["5"]


def test_a_failing_candidate_leaves_the_folder_alone_and_can_be_applied(goal, korg, folder):
    before = contents(folder)
    wrong = call("write_file", path="calc.py", content=WRONG)
    report = goal(lambda _: wrong, code=1)
    assert (report["landed"], report["check"]) == (False, "failed")
    assert contents(folder) == before

    korg("apply", report["candidate"], "--dry-run")
    assert contents(folder) == before
    assert "check failed" in korg("apply", report["candidate"], code=1).stderr
    assert (folder / "calc.py").read_text() == WRONG
    assert "already" in korg("apply", report["candidate"], code=1).stderr
    assert f"korg apply {report['candidate']}" in korg("apply", 3, code=2).stderr


def test_passing_by_changing_the_tests_does_not_land(goal, folder):
    cheat = call("write_file", path="test_calc.py", content=TESTS.replace("5)", "-1)"))
    report = goal([cheat, say("Fixed.")], code=1)
    assert (report["check"], report["tests_changed"]) == ("failed", ["test_calc.py"])
    assert (folder / "test_calc.py").read_text() == TESTS


def test_a_pass_that_rests_on_an_ignored_file_does_not_land(goal, folder):
    write(folder, {".gitignore": "local.py\n"})
    command = (
        "printf 'def add(a, b): return a + b' > local.py; echo 'from local import add' > calc.py"
    )
    assert goal([call("run", command=command), say("Done.")], code=1)["check"] == "failed"


def test_what_the_check_leaves_behind_does_not_land(goal, folder):
    report = goal([FIX, say("Done.")], check=("--check", "date > ran.log; python -m unittest"))
    assert report["paths"] == ["calc.py"]
    assert not (folder / "ran.log").exists()


def _editing_meanwhile(folder, files):
    replies = iter([FIX, say("Done.")])

    def script(_):
        write(folder, files)
        return next(replies)

    return script


def test_edits_made_meanwhile_are_merged(goal, folder):
    goal(_editing_meanwhile(folder, {"calc.py": f"# mine\n\n{BUGGY}", "new.txt": "mine"}))
    assert (folder / "calc.py").read_text() == f"# mine\n\n{FIXED}"
    assert (folder / "new.txt").read_text() == "mine"


def test_a_conflict_with_edits_made_meanwhile_changes_nothing(goal, folder):
    report = goal(_editing_meanwhile(folder, {"calc.py": WRONG}), code=1)
    assert "conflicts" in report["summary"]
    assert (report["landed"], (folder / "calc.py").read_text()) == (False, WRONG)


def test_without_a_check_a_change_lands_only_with_yes(goal, korg, folder):
    (folder / "test_calc.py").unlink()
    kept = goal(writes({"calc.py": FIXED}), check=(), code=1)
    assert (kept["landed"], kept["check"]) == (False, "unavailable")
    assert "--yes" in korg("apply", kept["candidate"], code=1).stderr
    assert (folder / "calc.py").read_text() == BUGGY

    landed = goal(writes({"calc.py": FIXED}), "--yes", check=())
    assert (landed["landed"], landed["check"]) == (True, "unavailable")
    assert (folder / "calc.py").read_text() == FIXED


def test_an_editable_install_that_git_does_not_ignore_tests_the_worktree(korg, folder):
    write(folder, {"src/calc.py": BUGGY, "test_calc.py": TESTS})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    [packages] = folder.glob(".venv/lib/*/site-packages")
    (packages / "__editable__.calc.pth").write_text(f"{folder / 'src'}\n")
    environment = contents(folder / ".venv")
    assert json.loads(korg(*GOAL, "--json").stdout)["paths"] == ["src/calc.py"]
    assert contents(folder / ".venv") == environment


@pytest.mark.parametrize(("flag", "limit"), [("--max-steps", 6), ("--max-tokens", 40)])
def test_a_budget_stops_the_builder(goal, flag, limit):
    numbers = iter(range(100))
    report = goal(lambda _: call("search", pattern=str(next(numbers))), flag, limit, code=1)
    assert report["stop"] == "out_of_budget"
    assert len(goal.requests) <= 3


def test_a_retry_and_the_failure_before_it_are_events(goal, folder):
    write(folder, {"korg.toml": "[resilience]\ninitial_delay_ms = 1\n"})
    goal([fail(503), FIX, say("Done.")])
    assert [e["event"]["success"] for e in recorded("llm_inference")] == [False, True, True]
    [retry] = recorded("EffectRetrying")
    assert retry["metadata"]["retry_count"] == 1


def test_a_model_that_cannot_be_used_is_an_error_with_a_hint(goal, korg):
    report = goal([], models=["another"], code=2)
    assert report["stop"] == "model_failed"
    assert "hint:" in goal.stderr
    korg("verify")


@pytest.mark.parametrize(
    "flags",
    [
        ("--goal", " "),
        (*GOAL, "--provider", "nonesuch"),
        (*GOAL, "--provider", "ollama"),
        (*GOAL, "--model", "without-a-provider"),
        (*GOAL, "--max-time", "soon"),
        (*GOAL, "--nonesuch"),
        ("fix",),
    ],
)
def test_a_bad_request_records_nothing(korg, home, flags):
    assert "hint:" in korg(*flags, code=2).stderr
    assert not (home / ".korg").exists()


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@needs_proc
def test_a_stopped_leader_leaves_no_process_and_a_ledger_that_verifies(korg, folder, number, code):
    write(folder, CALCULATOR)
    before = contents(folder)
    with ModelServer([call("run", command="sleep 600 & sleep 600")]) as server:
        leader = start_korg(folder, *GOAL, *CHECK, *served_by(server))
        eventually(lambda: "sleep 600" in processes_of_this_test().values())
        os.killpg(leader.pid, number)
        assert "Traceback" not in leader.communicate()[1]
    assert leader.returncode == code
    eventually(lambda: not processes_of_this_test())
    assert contents(folder) == before

    korg(*GOAL)
    assert len(recorded("Gap")) == 1
    assert not list(ledger_path().parent.glob("worktrees/*"))
    korg("verify")
