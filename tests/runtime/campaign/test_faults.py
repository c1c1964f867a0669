"""Real faults: killed and frozen workers, killed leaders, spent budgets and rival campaigns."""

import json
import os
import shutil
import signal
import threading
from collections import Counter

import pytest

from korg.history.control.decisions import request_abort
from korg.history.project.projects import find_project
from korg.history.sessions.reading import catch_up, read_session
from korg.history.sessions.state import SessionState
from tests.support.folders import contents, write
from tests.support.model_server import ModelServer, call, fail, hang
from tests.support.projects import (
    CALCULATOR,
    CHECK,
    FIXED,
    eventually,
    fields,
    ledger_path,
    processes_of_this_test,
    recorded,
    served_by,
    start_korg,
)
from tests.support.swarm import Swarm, writes
from tests.support.systems import needs_proc

GOAL = ("--goal", "Fix add in calc.py", *CHECK, "--json")
NOTE = call("write_file", path="notes.txt", content="first\n")
APPEND = call("run", command="echo second >> notes.txt")
TURNS = [NOTE, APPEND, *writes({"calc.py": FIXED})]


def _once_at_third_turn(fault):
    """A builder whose third request, the first time that it comes, meets `fault` and no reply."""
    met = threading.Event()

    def benjamin(text):
        if "exit" in text.rpartition("notes.txt")[2].lower() and not met.is_set():
            met.set()
            fault()
            return hang()
        return TURNS

    return benjamin


def _replies():
    return Counter(
        envelope["metadata"]["tags"]["worker"]
        for envelope in recorded("llm_inference")
        if envelope["event"]["success"]
    )


def _signal_workers(number):
    for pid, command in processes_of_this_test().items():
        if "korg.runtime.worker.worker" in command:
            os.kill(pid, number)


@pytest.mark.parametrize(
    ("number", "reason"), [(signal.SIGKILL, "killed"), (signal.SIGSTOP, "silent")]
)
@needs_proc
def test_a_lost_worker_is_replaced_and_repeats_nothing(campaign, folder, number, reason):
    write(folder, {"korg.toml": "[resilience]\nsilence_seconds = 5"})
    swarm = Swarm(benjamin=_once_at_third_turn(lambda: _signal_workers(number)))
    campaign(swarm, "--mode", "instant")
    assert (folder / "notes.txt").read_text() == "first\nsecond\n"
    assert reason in fields("EffectRetrying")[0]["reason"]
    assert (_replies()["benjamin"], len(fields("run"))) == (len(TURNS), 1)
    eventually(lambda: not processes_of_this_test())


@needs_proc
def test_retries_are_bounded(korg, folder):
    write(folder, CALCULATOR | {"korg.toml": "[resilience]\nmax_retries = 1"})

    def deadly(_):
        _signal_workers(signal.SIGKILL)
        return hang()

    with ModelServer(Swarm(benjamin=deadly)) as server:
        assert "killed" in korg(*GOAL, *served_by(server), "--mode", "instant", code=2).stderr
    assert len(server.requests) == 2
    assert "korg resume" in json.loads(korg("status", "--json").stdout)["next"]


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_tried_again(campaign, folder, status):
    write(folder, {"korg.toml": "[resilience]\ninitial_delay_ms = 1"})
    replies = iter([fail(status), *writes({"calc.py": FIXED})])
    campaign(lambda _: next(replies), "--mode", "instant")
    assert len(fields("EffectRetrying")) == 1


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@needs_proc
def test_resume_finishes_a_stopped_run_without_repeating_a_model_call(korg, folder, number, code):
    write(folder, CALCULATOR)
    before = contents(folder)
    swarm = Swarm(benjamin=_once_at_third_turn(lambda: os.killpg(leader.pid, number)))
    with ModelServer(swarm) as server:
        leader = start_korg(folder, *GOAL, *served_by(server))
        assert "Traceback" not in leader.communicate()[1]
        assert leader.returncode == code
        eventually(lambda: not processes_of_this_test())
        assert contents(folder) == before
        korg("verify")
        status = json.loads(korg("status", "--json").stdout)
        assert status["last_run"]["state"] == "interrupted"
        assert f"korg resume {status['last_run']['session']}" in status["next"]

        report = json.loads(korg("resume", "--json").stdout)

    assert (report["landed"], report["session"]) == (True, status["last_run"]["session"])
    assert (folder / "notes.txt").read_text() == "first\nsecond\n"
    asked = Counter(role for role, _ in swarm.heard)
    assert asked == {
        "harper": 1,
        "captain": 1,
        "review": 1,
        "benjamin": len(TURNS) + 1,
        "opinion": 1,
    }
    assert report["tokens"] == 18 * sum(_replies().values())
    assert len(fields("EffectHealed")) == (number == signal.SIGKILL)
    assert not list(ledger_path().parent.glob("worktrees/*"))
    assert "finished" in korg("resume", code=1).stderr
    korg("verify")


def test_resume_never_writes_a_placeholder(korg, folder):
    write(folder, CALCULATOR)
    secret = "ghp_" + "aB3" * 12
    two_at_once = (
        call("write_file", path="one", content=secret)
        + call("write_file", path="two", content=secret)
        + call("run", command=f"echo {secret} > three")
    )
    with ModelServer(Swarm(benjamin=[two_at_once, *writes({"calc.py": FIXED})])) as server:
        # The baseline, two files shown, the reply and its first call.
        korg(*GOAL, *served_by(server), "--mode", "instant", "--max-steps", 5, code=1)
        korg("resume", "--max-steps", 50)
    assert (folder / "one").read_text() == secret
    assert not any(
        b"[REDACTED" in entry[-1] for entry in contents(folder).values() if entry[0] == "file"
    )


def test_status_tells_why_a_run_stopped_and_resume_extends_its_time(korg, folder):
    write(folder, CALCULATOR)
    with ModelServer(Swarm(benjamin=_once_at_third_turn(lambda: None))) as server:
        done = korg(*GOAL, *served_by(server), "--mode", "instant", "--max-time", "12s", code=1)
        report, status = json.loads(done.stdout), korg("status").stdout
        assert report["stop"] == "out_of_budget"
        for told in ("budget of 12 s", f"korg apply {report['candidate']}", "--max-time"):
            assert told in status
        assert "--max-time" in korg("resume", code=1).stderr
        korg("resume", "--max-time", "1h")
    assert (folder / "calc.py").read_text() == FIXED
    assert _replies()["benjamin"] == len(TURNS)


def test_an_abort_from_another_process_stops_the_run_and_the_live_view_equals_a_rebuilt_one(
    korg, folder
):
    write(folder, CALCULATOR)
    with ModelServer(Swarm(benjamin=[NOTE, hang()])) as server:
        leader = start_korg(folder, *GOAL, *served_by(server))
        eventually(lambda: server.requests)
        with find_project(folder) as project:
            live = SessionState(recorded("user_prompt")[0]["metadata"]["tags"]["session"])
            eventually(lambda: list(catch_up(project, live)) is None or recorded("write_file"))
            assert "still running" in korg("resume", code=1).stderr
            request_abort(project.ledger, live.session, "human:test")
            report = json.loads(leader.communicate()[0])
            list(catch_up(project, live))
    assert (leader.returncode, report["stop"], live.status) == (1, "aborted", "aborted")
    assert live.counts.tokens == report["tokens"] > 0

    shutil.rmtree(ledger_path().parent / "cache")
    with find_project(folder) as project:
        assert read_session(project, live.session) == live


@pytest.mark.parametrize("compatible", [True, False])
def test_two_campaigns_at_once_do_not_corrupt_each_other(korg, folder, compatible):
    write(folder, {"a.txt": "1", "b.txt": "1"})
    check = f"test $(( $(cat a.txt) + $(cat b.txt) )) -le {4 if compatible else 3}"
    both_building = threading.Barrier(2)

    def benjamin(text):
        both_building.wait(120)
        return writes({"a.txt" if "RAISE-A" in text else "b.txt": "2"})

    with ModelServer(Swarm(benjamin=benjamin)) as server:
        flags = (*served_by(server), "--mode", "instant", "--check", check, "--json")
        leaders = [start_korg(folder, "--goal", task, *flags) for task in ("RAISE-A", "RAISE-B")]
        reports = [json.loads(leader.communicate()[0]) for leader in leaders]
    assert sum(report["landed"] for report in reports) == 1 + compatible
    assert sorted((folder / name).read_text() for name in ("a.txt", "b.txt")) == [
        "2" if compatible else "1",
        "2",
    ]
    leases = [e["event"]["event_type"] for e in recorded() if e["event"].get("id") == "landing"]
    assert leases == ["LeaseAcquired", "LeaseReleased"] * 2
    korg("verify")
