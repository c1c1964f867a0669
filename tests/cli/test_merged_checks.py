"""`korg apply`, a landing among the user's edits and `run-once` judge the files that result."""

import json

import pytest

from tests.support.folders import write
from tests.support.model_server import ModelServer, call, say
from tests.support.projects import BUGGY, CALCULATOR, CHECK, FIXED, TESTS, served_by

FIX = call("write_file", path="calc.py", content=FIXED)
# It passes before the fix, and fails after it.
NEEDS_THE_BUG = {"test_mine.py": TESTS.replace("5)", "-1)")}
OLD_FAILURE = {"test_old.py": TESTS.replace("5)", "'five')")}


@pytest.fixture
def run(korg, folder):
    write(folder, CALCULATOR | OLD_FAILURE)

    def run(script, *words, code=0):
        with ModelServer(script) as server:
            words = *words, "Make test_calc.py pass", "--json", *CHECK, *served_by(server)
            return json.loads(korg(*words, code=code).stdout)

    return run


def test_apply_judges_the_merged_files_test_by_test(run, korg, folder):
    candidate = run([FIX, say("Done.")], "--mode", "instant", "--preview")["candidate"]
    applied = json.loads(korg("apply", candidate, "--yes", "--json").stdout)
    assert (applied["failing"], len(applied["still_failing"])) == ([], 1)

    write(folder, {"calc.py": BUGGY} | NEEDS_THE_BUG)
    said = korg("apply", candidate, "--yes", code=1).stdout
    assert "The check fails: test_mine" in said
    korg(*said.partition("Take it back: korg ")[2].split(), "--yes")
    assert (folder / "calc.py").read_text() == BUGGY


def test_apply_does_not_pass_a_candidate_by_its_own_changed_tests(korg, folder):
    write(folder, CALCULATOR)
    cheat = call("write_file", path="test_calc.py", content=NEEDS_THE_BUG["test_mine.py"])
    with ModelServer([cheat, *[say("Done.")] * 9]) as server:
        words = "--goal", "Fix add", "--mode", "instant", "--json", *CHECK, *served_by(server)
        candidate = json.loads(korg(*words, code=1).stdout)["candidate"]
    assert "only with the changed tests" in korg("apply", candidate, "--yes").stdout


def test_applying_a_fork_fails_only_for_a_new_failure(korg, folder, tmp_path):
    write(folder, CALCULATOR | NEEDS_THE_BUG)
    korg("exec", "--", "true")
    korg("fork", fork := tmp_path / "fork")
    write(fork, {"notes.txt": "one\n"})
    assert "1 old failure" in korg("apply", fork, "--yes").stdout
    write(fork, {"calc.py": FIXED})
    assert "test_mine" in korg("apply", fork, "--yes", code=1).stdout


@pytest.mark.parametrize(("edits", "code"), [(NEEDS_THE_BUG, 1), ({"notes.txt": "mine\n"}, 0)])
def test_a_landing_is_checked_with_the_users_edits(run, korg, folder, edits, code):
    replies = iter([FIX])

    def model(_):
        write(folder, edits)
        return next(replies, say("Done."))

    report = run(model, "--mode", "instant", "--goal", code=code)
    assert (folder / "calc.py").read_text() == (BUGGY if code else FIXED)
    assert ("test_mine" in report["summary"]) == bool(code)
    assert "did not diverge" in korg("replay", code=1).stdout


def test_a_run_in_place_is_not_failed_by_an_old_failure(run, korg):
    report = run([FIX, say("Done.")], "run-once", "--repo", ".")
    assert (len(report["evidence"]), len(report["still_failing"])) == (1, 1)
    assert json.loads(korg("replay", "--json").stdout)["identical"]


def test_a_run_in_place_that_nothing_shows_to_be_done_fails(korg, folder):
    write(folder, CALCULATOR | {"calc.py": FIXED})
    stub = call("write_file", path="coupons.py", content="raise NotImplementedError\n")
    with ModelServer([stub, *[say("I could not finish.")] * 6]) as server:
        done = korg("run-once", "Add coupons", "--repo", ".", *CHECK, *served_by(server), code=1)
    assert "✓" not in done.stdout
