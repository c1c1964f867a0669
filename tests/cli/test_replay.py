import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from uuid import uuid4

import pytest

from korg.history.project.projects import find_project
from korg.ledger.events import Draft
from tests.support.folders import contents, write
from tests.support.model_server import ModelServer, call, done, fail, hang
from tests.support.projects import (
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
from tests.support.swarm import Swarm, answer, writes
from tests.support.systems import needs_proc
from tests.support.terminals import finish, spawn_korg

GOAL = ("--goal", "Fix the failing test")
INSTANT = (*GOAL, "--mode", "instant")
RUN_ONCE = ("run-once", "Fix the failing test", "--repo", ".")
FIX = call("write_file", path="calc.py", content=FIXED)
DONE = done()
CLOCK = call("run", command="python -c 'import time; print(time.time_ns())' > now.txt")
SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
TWO_PACKAGES = answer(
    packages=[{"id": "left", "task": "LEFT-SIDE"}, {"id": "right", "task": "RIGHT-SIDE"}]
)


@pytest.fixture(autouse=True)
def calculator(folder):
    write(folder, CALCULATOR)


@pytest.fixture
def record(korg):
    """Make a run. Its model server has stopped by the time this returns."""

    def run(script, *args, code=0, check=CHECK):
        with ModelServer(script) as server:
            return json.loads(korg(*args, *served_by(server), *check, "--json", code=code).stdout)

    return run


@pytest.fixture
def replay(korg):
    def run(*args, code=0, env=None, whole=True):
        diverges, code = bool(code), code or int(not whole)
        found = json.loads(korg("replay", *args, "--json", code=code, env=env).stdout)
        is_unchecked = bool(found["adopted"] or found["trusted"])
        assert found["identical"] is (code == 0) is not (is_unchecked or diverges)
        assert bool(found["first_divergence"]) is diverges
        return found

    return run


def seqs(*kinds):
    return sorted(envelope["seq_id"] for kind in kinds for envelope in recorded(kind))


def worktrees():
    return list(ledger_path().parent.glob("worktrees/*"))


def package_of(text):
    return "left" if "LEFT-SIDE" in text else "right"


def test_a_campaign_replays_without_its_model_and_changes_nothing(record, replay, korg, folder):
    edit = call("edit_file", path="calc.py", old="a - b", new="a + b")
    builder = [call("run", command="od -N8 /dev/urandom; echo made > made.txt"), edit, DONE]
    report = record(Swarm(benjamin=builder), *GOAL)
    write(folder, {"calc.py": "the user has moved on\n"})
    before = contents(folder), ledger_path().read_bytes()

    found = replay(env={"KORG_DEFAULT_LLM": "anthropic"})

    assert found["session"] == report["session"]
    assert found["steps_reexecuted"] == len(seqs("StepStarted"))
    assert found["replies_fed"] == len(seqs("llm_inference"))
    assert found["adopted"] == found["trusted"] == []
    assert (contents(folder), ledger_path().read_bytes()) == before
    assert not worktrees()


def test_a_command_that_writes_the_time_diverges_there_with_the_diff(record, replay, korg, folder):
    record([CLOCK, FIX, DONE], *INSTANT)
    [seq], then = seqs("run"), (folder / "now.txt").read_text()

    found = replay(code=1)["first_divergence"]
    assert (found["seq"], found["worker"], found["tool"]) == (seq, "benjamin", "run")
    assert found["paths"] == ["now.txt"]

    shown = korg("replay", code=1)
    assert f"Diverged at step {seq} " in shown.stdout
    assert f"\n-{then}+" in shown.stdout
    assert "benjamin" in shown.stderr


def test_another_exit_code_diverges_though_no_file_differs(record, replay):
    record([call("run", command='test -z "$WEATHER"'), FIX, DONE], *INSTANT)
    found = replay(code=1, env={"WEATHER": "rain"})["first_divergence"]
    assert ([found["seq"]], found["paths"]) == (seqs("run"), [])
    assert "exit code was 0, and is 1" in found["reason"]


@pytest.mark.parametrize(
    ("instead", "reason"),
    [
        ("self.use('list_files', {})", "calls `list_files` instead"),
        ("self.use('check', {'quick': True})", "other arguments"),
        ("Outcome(True, {'check': 'passed'})", "stops before"),
    ],
)
def test_a_worker_that_takes_another_course_diverges(record, replay, tmp_path, instead, reason):
    record([FIX, DONE], *INSTANT)
    # As if korg had been upgraded since.
    patch = (
        f"from korg.runtime.loop.tool_state import *\nToolState.check = lambda self: {instead}\n"
    )
    write(tmp_path, {"upgrade/sitecustomize.py": patch})
    found = replay(code=1, env={"PYTHONPATH": str(tmp_path / "upgrade")})["first_divergence"]
    assert (found["seq"], found["worker"]) == (seqs("check")[1], "benjamin")
    assert reason in found["reason"]


def test_an_old_write_that_is_refused_today_is_adopted(korg, replay, folder, tmp_path):
    # As in a version that noted no digest of a write, and refused none.
    patch = "import korg.runtime.loop.file_tools as t\nt.digest_of = t.elision = lambda *_: None\n"
    write(tmp_path, {"old/sitecustomize.py": patch})
    others = "".join(f"def f{n}(a):\n    return a + {n}\n\n\n" for n in range(6))
    write(folder, {"calc.py": others + WRONG})
    lazy = call("write_file", path="calc.py", content=f"# ... rest unchanged ...\n\n\n{FIXED}")
    with ModelServer([lazy, DONE]) as server:
        korg(*INSTANT, *served_by(server), *CHECK, env={"PYTHONPATH": str(tmp_path / "old")})
    [adopted] = replay(whole=False)["adopted"]
    assert "drops code behind a comment" in str(adopted)


def test_a_first_tree_that_no_step_produced_diverges(record, replay, folder):
    session = record([FIX, DONE], *INSTANT)["session"]
    with find_project(folder) as project:
        last = project.ledger.last(type="WorkerStarted")
        tree = project.store.edited(last.snapshot["tree"], {"test_calc.py": None})
        fields = {name: last.body[name] for name in ("job", "check", "has_model")}
        fields["after"] = last.snapshot | {"tree": tree}
        tags = {"worker": "stray", "work": "stray"}
        draft = Draft(last.type, fields, session, None, str(uuid4()), speculative=True, tags=tags)
        stray = project.ledger.append(draft)
    found = replay(code=1)["first_divergence"]
    assert (found["seq"], found["worker"], found["tool"]) == (stray.seq, "stray", None)


def test_redacted_steps_are_adopted_and_no_placeholder_reaches_a_file(record, replay, korg):
    builder = [
        call("write_file", path="keys.py", content=f'KEY = "{SECRET}"\n'),
        call("run", command=f"echo {SECRET} > key.txt"),
        # Run again, it copies what the adopted steps left, and searches the disk beside it.
        call("run", command="cat keys.py key.txt > both.txt; ! grep -r 'REDACTE[D]' ."),
        FIX,
        DONE,
    ]
    record(builder, *INSTANT)
    assert SECRET not in str(recorded())
    assert recorded("run")[1]["event"]["success"]

    found = replay(whole=False)

    assert [step["seq"] for step in found["adopted"]] == seqs("write_file", "run")[:2]
    assert found["steps_reexecuted"] == len(seqs("StepStarted")) - 2
    assert "redacted" in korg("replay", code=1).stdout
    store = ledger_path().parent / "snapshots.git"
    every_object = ["git", "--git-dir", store, "cat-file", "--batch-all-objects", "--batch"]
    stored = subprocess.run(every_object, capture_output=True, check=True).stdout
    assert SECRET.encode() in stored
    assert b"[REDACTED:" not in stored


def test_a_check_that_was_redacted_is_never_run(record, replay):
    check = ("--check", f"GITHUB_TOKEN={SECRET} python -m unittest")
    record([FIX, DONE], *INSTANT, check=check)
    found = replay(whole=False)
    assert [step["seq"] for step in found["adopted"]] == seqs("check")
    assert found["steps_reexecuted"] == 1


def test_parallel_packages_replay_whichever_finished_first(record, replay):
    right_is_done = threading.Event()

    def builder(text):
        if package_of(text) == "left":
            assert right_is_done.wait(60)
            return writes({"calc.py": FIXED, "notes.txt": "left\n"})
        if "Wrote" in text:
            right_is_done.set()
        return writes({"notes.txt": "right\n"})

    lucas = writes({"notes.txt": "left\nright\n"})
    record(Swarm(captain=TWO_PACKAGES, benjamin=builder, lucas=lucas), *GOAL, "--jobs", 2)
    assert [merge["event"]["result"]["conflicts"] for merge in recorded("merge")][1] == [
        "notes.txt"
    ]

    found = replay()
    assert found["steps_reexecuted"] == len(seqs("StepStarted"))
    assert found["adopted"] == found["trusted"] == []


def test_the_first_divergence_is_the_earliest_among_parallel_workers(record, replay):
    def builder(text):
        begun = eventually(lambda: len(found := builders()) == 2 and found)
        # The one that began first writes the time last.
        if package_of(text) in begun[0]:
            eventually(lambda: recorded("run"))
            return [CLOCK, FIX, DONE]
        return [CLOCK, DONE]

    def builders():
        tags = [envelope["metadata"]["tags"] for envelope in recorded("WorkerStarted")]
        return [each["worker"] for each in tags if each["persona"] == "benjamin"]

    lucas = writes({"now.txt": "late\n"})
    record(Swarm(captain=TWO_PACKAGES, benjamin=builder, lucas=lucas), *GOAL, "--jobs", 2)

    found = replay(code=1)["first_divergence"]
    assert (found["seq"], found["worker"]) == (seqs("run")[0], builders()[1])


def test_a_merge_that_went_on_after_a_failed_call_replays_with_its_resume(record, replay):
    packages = answer(packages=[{"id": name, "task": f"{name}-SIDE"} for name in "abc"])

    def builder(text):
        name = next(name for name in "abc" if f"{name}-SIDE" in text)
        return writes({"a": {"calc.py": FIXED}, "b": {"calc.py": WRONG}, "c": {"c.txt": "c"}}[name])

    record(Swarm(captain=packages, benjamin=builder, lucas=fail(400)), *GOAL, code=1)
    record(Swarm(lucas=writes({"calc.py": FIXED})), "resume")
    merged = [merge["event"]["args"]["package"] for merge in recorded("merge")]
    assert merged == ["a", "b", "c", "c"]
    assert replay()["steps_reexecuted"] == len(seqs("StepStarted")) - len(seqs("catch_up"))


def test_a_deterministic_run_replays(korg, replay):
    korg(*GOAL, *CHECK)
    found = replay()
    assert seqs("try_edit")
    assert (found["steps_reexecuted"], found["replies_fed"]) == (len(seqs("StepStarted")), 0)


def test_rollbacks_and_the_original_tests_are_recomputed(record, replay):
    builder = [
        call("write_file", path="calc.py", content="def add(:\n"),
        call("check"),
        FIX + call("write_file", path="test_calc.py", content=TESTS + "# checked\n"),
        DONE,
    ]
    record(Swarm(benjamin=builder), *GOAL, "--mode", "recovery")
    assert seqs("rollback")
    assert "candidate-original-tests" in ledger_path().read_text()
    found = replay()
    assert (found["steps_reexecuted"], found["trusted"]) == (len(seqs("StepStarted")), [])


def test_run_once_replays_despite_outside_edits_litter_and_a_virtualenv(record, replay, folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    (folder / ".venv/.gitignore").unlink(missing_ok=True)
    turns = iter([FIX, call("run", command="cp mine.txt copy.txt"), DONE])

    def script(_):
        write(folder, {"mine.txt": f"edit {len(seqs('llm_inference'))}\n"})
        return next(turns)

    record(
        script, *RUN_ONCE, check=("--check", "od -N8 /dev/urandom > .coverage; python -m unittest")
    )
    before = contents(folder)

    found = replay(whole=False)
    assert found["steps_reexecuted"] == len(seqs("StepStarted"))
    assert [step["tool"] for step in found["trusted"]] == ["write_file", "run", "check"]
    assert contents(folder) == before
    shutil.rmtree(folder / ".venv")
    replay(whole=False)


def test_run_once_without_a_model_replays_whole(korg, replay, record):
    korg(*RUN_ONCE, *CHECK)
    assert replay()["identical"]


def test_run_once_can_diverge(record, replay):
    record([FIX, CLOCK, DONE], *RUN_ONCE)
    assert [replay(code=1)["first_divergence"]["seq"]] == seqs("run")


def test_a_budget_stop_and_its_resume_both_replay(record, replay):
    script = Swarm(benjamin=[call("write_file", path="calc.py", content=WRONG), FIX, DONE])
    record(script, *INSTANT, "--max-steps", 3, code=1)
    assert seqs("BudgetExhausted")
    assert seqs("Candidate")
    assert replay()["steps_reexecuted"] == len(seqs("StepStarted"))

    record(script, "resume", "--max-steps", 20)
    found = replay()
    assert found["steps_reexecuted"] == len(seqs("StepStarted")) - len(seqs("catch_up"))
    assert found["trusted"] == []


def test_a_running_run_is_refused_and_a_killed_one_replays(korg, replay, folder):
    with ModelServer([FIX, hang()]) as server:
        run = start_korg(folder, *INSTANT, *served_by(server), *CHECK)
        eventually(lambda: len(server.requests) == 2)
        assert "still running" in korg("replay", code=2).stderr
        run.kill()
        run.communicate()
    assert replay()["steps_reexecuted"] == len(seqs("check", "write_file")) == 2


@needs_proc
def test_a_worker_that_was_replaced_replays(record, replay):
    turns = iter([FIX, None, call("run", command="cp calc.py copy.txt"), DONE])

    def script(_):
        if turn := next(turns):
            return turn
        for pid, line in processes_of_this_test().items():
            if "korg.runtime.worker.worker" in line:
                os.kill(pid, signal.SIGKILL)
        return hang()

    record(script, *INSTANT)
    assert seqs("EffectRetrying")
    assert replay()["steps_reexecuted"] == len(seqs("check", "write_file", "run"))


def test_denials_are_not_run_and_todays_policy_holds(record, replay, folder):
    policy = '[policy]\ndeny_write = ["locked.txt"]\ndeny_commands = ["{}"]\n'
    write(folder, {"korg.toml": policy.format("touch"), "locked.txt": "mine\n"})
    commands = ["touch never.txt", "cp calc.py locked.$(echo txt); echo > kept.txt", "mkdir made"]
    record([*(call("run", command=command) for command in commands), FIX, DONE], *INSTANT)
    denied, put_back, allowed = recorded("run")
    assert "denied" in denied["event"]["result"]
    assert put_back["event"]["result"]["put_back"] == ["locked.txt"]

    write(folder, {"korg.toml": policy.format("mkdir")})
    found = replay(whole=False)
    [adopted] = found["adopted"]
    assert (adopted["seq"], "policy" in adopted["reason"]) == (allowed["seq_id"], True)
    assert found["steps_reexecuted"] == len(seqs("StepStarted")) - 1


def test_an_amended_command_runs_as_the_user_gave_it(replay, folder):
    write(folder, {"korg.toml": '[policy]\nask_commands = ["touch"]\n'})
    with ModelServer([call("run", command="touch old"), FIX, DONE]) as server:
        child = spawn_korg(folder, GOAL[1], "--mode", "instant", *served_by(server), *CHECK)
        exchanges = {"this plan?": "y", "it run?": "a", "instead?": "echo > new", "Land it": "y"}
        for question, reply in exchanges.items():
            child.expect_exact(question)
            child.sendline(reply)
        finish(child)
    assert (folder / "new").exists()
    assert replay()["steps_reexecuted"] == len(seqs("StepStarted"))


def test_a_merge_with_another_landing_is_said_to_be_on_trust(record, replay):
    other = []

    def builder(_):
        if not other:
            script = [call("write_file", path="other.txt", content="x"), DONE]
            other.append(record(script, *INSTANT, check=("--check", "true")))
        return writes({"calc.py": FIXED})

    report = record(Swarm(benjamin=builder), *INSTANT)
    [trusted] = replay(report["session"], whole=False)["trusted"]
    assert trusted["worker"] == "together"
    assert replay()["session"] == other[0]["session"]


def test_whatever_is_missing_is_an_error(record, korg, folder, tmp_path):
    korg("exec", "--", "true")
    assert "no run" in korg("replay", code=2).stderr
    record([call("write_file", path="calc.py", content=FIXED + "# long\n" * 400), DONE], *INSTANT)
    korg("replay", "no-such-run", code=2)
    for part, words in (("blobs", "Blob"), ("snapshots.git/objects", "Object")):
        path = ledger_path().parent / part
        aside = path.rename(path.with_name("aside"))
        (path / "pack").mkdir(parents=True)
        assert words in korg("replay", code=2).stderr
        shutil.rmtree(path)
        aside.rename(path)
    assert not worktrees()
    shutil.rmtree(folder)
    assert "is gone" in korg("replay", "--repo", folder, cwd=tmp_path, code=2).stderr


@needs_proc
def test_ctrl_c_leaves_nothing_behind(record, folder, tmp_path, monkeypatch):
    record([call("run", command='sleep "${PAUSE:-0}"'), FIX, DONE], *INSTANT)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("PAUSE", "987")
    monkeypatch.setenv("TMPDIR", str(scratch))
    running = start_korg(folder, "replay")
    eventually(lambda: "sleep 987" in processes_of_this_test().values())
    running.send_signal(signal.SIGINT)
    running.communicate()

    assert running.returncode == 130
    eventually(lambda: not processes_of_this_test())
    assert not worktrees()
    assert not list(scratch.iterdir())
    assert not list(ledger_path().parent.glob("running/*"))
