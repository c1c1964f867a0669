"""A resume comes the same way as the run did, and half-done work waits for it."""

import json
import os
import signal
import time

from tests.support.folders import contents, write
from tests.support.model_server import ModelServer, call, fail, hang
from tests.support.projects import (
    BUGGY,
    CALCULATOR,
    CHECK,
    FIXED,
    WRONG,
    eventually,
    fields,
    served_by,
    start_korg,
)
from tests.support.swarm import AS_GIVEN, Swarm, answer, writes
from tests.support.terminals import finish, spawn_korg

TASK = "Fix add in calc.py"
INSTANT = ("--mode", "instant", *CHECK)
FIX = writes({"calc.py": FIXED})


def test_half_a_feature_does_not_land_on_a_check_that_passed_before(korg, folder):
    write(folder, CALCULATOR | {"calc.py": FIXED})
    before, turns = contents(folder), [call("write_file", path="one", content="1"), fail(400)]
    with ModelServer(Swarm(benjamin=lambda _: turns)) as server:
        done = korg("--goal", "Add two files", *INSTANT, *served_by(server), "--json", code=1)
        report = json.loads(done.stdout)
        assert (report["resumable"], report["paths"], contents(folder)) == (True, ["one"], before)
        assert "cut short" in korg("apply", report["candidate"], "--dry-run").stderr
        assert "stays so" in korg("resume", "--check", "true", code=2).stderr
        turns[1:] = writes({"two": "2"})
        assert json.loads(korg("resume", "--json").stdout)["paths"] == ["one", "two"]


def test_a_resume_with_yes_keeps_an_amendment_and_lands_what_was_rewound(korg, folder):
    write(folder, CALCULATOR)
    with ModelServer(Swarm(benjamin=FIX)) as server:
        child = spawn_korg(folder, TASK, *INSTANT, *served_by(server))
        for question, reply in (("Run this plan?", "a"), ("also hold?", "Keep it short")):
            child.expect_exact(question)
            child.sendline(reply)
        child.expect_exact("Land it")
        child.sendintr()
        finish(child, 130)
    applied = korg("apply", fields("ApprovalRequested")[-1]["candidate"], "--json")
    landing = json.loads(applied.stdout)["seq"]
    korg("rewind", "--before", landing, "--yes")
    assert (folder / "calc.py").read_text() == BUGGY

    # The model server has stopped, so any new model call would fail.
    korg("resume", "--yes")
    assert (folder / "calc.py").read_text() == FIXED
    assert (len(fields("Candidate")), len(fields("Contract"))) == (1, 1)


def test_a_resume_with_yes_lands_without_a_check(korg, folder):
    write(folder, {"notes.txt": "old"})
    with ModelServer(Swarm(benjamin=writes({"notes.txt": "new"}))) as server:
        korg("--goal", "Renew", "--mode", "instant", *served_by(server), "--max-steps", 1, code=1)
        korg("resume", "--max-steps", 50, "--yes")
    assert (folder / "notes.txt").read_text() == "new"


def test_a_resume_does_not_reopen_a_round_that_the_next_has_built_on(korg, folder):
    write(folder, CALCULATOR)
    second_round = [call("write_file", path="calc.py", content=f"{WRONG}# again\n"), fail(400)]

    def benjamin(text):
        if "An earlier round" in text:
            return second_round
        return fail(400) if "WAY-A" in text else writes({"calc.py": WRONG})

    ways = answer(**AS_GIVEN, approaches=["WAY-A", "WAY-B", "WAY-C"])
    swarm = Swarm(captain=ways, benjamin=benjamin)
    with ModelServer(swarm) as server:
        korg("--goal", TASK, "--mode", "heavy", *CHECK, *served_by(server), code=1)
        swarm.heard.clear()
        second_round[1:] = FIX
        korg("resume")
    assert all("An earlier round" in text for text in swarm.told("benjamin"))
    assert (folder / "calc.py").read_text() == FIXED


def test_ctrl_c_again_and_again_still_records_the_end(folder):
    write(folder, CALCULATOR)
    with ModelServer([hang()]) as server:
        leader = start_korg(folder, "--goal", TASK, *INSTANT, *served_by(server))
        eventually(lambda: server.requests)
        for _ in range(2):
            os.kill(leader.pid, signal.SIGINT)
            time.sleep(0.02)
        leader.communicate()
    assert fields("session_complete")[0]["result"]["stop"] == "interrupted"
