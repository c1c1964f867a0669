import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.folders import commit, contents, write
from tests.support.model_server import ModelServer, call, say
from tests.support.projects import (
    BUGGY,
    CALCULATOR,
    CHECK,
    FIXED,
    TESTS,
    WRONG,
    eventually,
    processes_of_this_test,
    served_by,
    start_korg,
)
from tests.support.systems import needs_proc

RUN = ("run-once", "Fix add", "--repo", ".", "--json")


@pytest.fixture
def run_once(korg, folder):
    write(folder, CALCULATOR)

    def run(script, code=0):
        with ModelServer(script) as server:
            return json.loads(korg(*RUN, *CHECK, *served_by(server), code=code).stdout)

    return run


def test_the_attestation_counts_only_what_the_builder_changed(korg, repo):
    write(repo, CALCULATOR | {"notes.txt": "one\n"})
    commit(repo)
    write(repo, {"notes.txt": "two\n", "calc.py": f"# mine\n{BUGGY}"})
    report = json.loads(korg(*RUN).stdout)

    assert (repo / "calc.py").read_text() == f"# mine\n{FIXED}"
    assert (report["paths"], report["lines_added"], report["lines_removed"]) == (["calc.py"], 1, 1)
    assert (report["check_before"], report["check"]) == ("failed", "passed")
    korg("verify", report["ledger"])


def test_a_claim_without_a_change_is_an_honest_null(run_once):
    report = run_once(lambda _: say("I fixed calc.py and all tests pass."), code=1)
    assert (report["files_changed"], report["check"]) == (0, "failed")
    assert report["warnings"][0] == "The model claimed a change, but no file changed."


def test_a_claim_about_a_file_that_did_not_change_is_named(run_once):
    fix = call("write_file", path="calc.py", content=FIXED)
    report = run_once([fix, say("I fixed calc.py. I also updated test_calc.py.")])
    assert report["warnings"] == [
        "The model claimed a change to test_calc.py, which did not change."
    ]


def test_changed_tests_are_named(run_once):
    cheat = call("write_file", path="test_calc.py", content=TESTS.replace("5)", "-1)"))
    report = run_once([cheat, say("All green.")], code=1)
    assert "only with the changed tests" in report["summary"]
    assert report["tests_changed"] == ["test_calc.py"]
    assert "test_calc.py" in report["warnings"][0]


def test_a_change_that_fails_the_check_is_exit_1(run_once):
    report = run_once(lambda _: call("write_file", path="calc.py", content=WRONG), code=1)
    assert (report["paths"], report["check"]) == (["calc.py"], "failed")


def test_a_search_that_finds_nothing_leaves_every_byte_and_suggests_a_model(korg, folder):
    write(folder, {"calc.py": BUGGY, "test_calc.py": TESTS.replace("5)", "'five')")})
    before = contents(folder)
    report = json.loads(korg(*RUN, *CHECK, "--max-steps", 3, code=1).stdout)
    assert "--provider" in report["hint"]
    assert contents(folder) == before


@needs_proc
def test_the_search_never_undoes_an_edit_that_the_user_makes_meanwhile(korg, folder):
    write(folder, CALCULATOR)
    leader = start_korg(folder, *RUN, "--check", "grep -q 'a - b' calc.py || sleep 600; exit 1")
    eventually(lambda: "sleep 600" in processes_of_this_test().values())
    assert (folder / "calc.py").read_text() == BUGGY
    write(folder, {"calc.py": "mine"})
    os.killpg(leader.pid, signal.SIGINT)
    leader.communicate()
    assert (leader.returncode, (folder / "calc.py").read_text()) == (130, "mine")
    korg("verify")


def test_a_change_that_stops_the_check_from_running_is_a_failure(run_once):
    report = run_once(
        lambda _: call("write_file", path="calc.py", content="import os; os._exit(0)"), code=1
    )
    assert report["check"] == "failed"


@pytest.mark.parametrize(
    ("task", "path"), [("Fix add", "math_utils.py"), ("Fix add in src/lib.rs", "src/lib.rs")]
)
def test_without_repo_it_says_that_it_uses_a_sample(korg, folder, tmp_path, task, path):
    if path.endswith(".rs") and not shutil.which("cargo"):
        pytest.skip("cargo is not installed")
    done = korg("run-once", task, "--json", env={"TMPDIR": str(tmp_path)})
    report = json.loads(done.stdout)
    assert "scratch copy" in done.stderr
    assert (report["paths"], report["check"]) == ([path], "passed")
    assert "a + b" in Path(report["root"], path).read_text()
    assert contents(folder) == {}
