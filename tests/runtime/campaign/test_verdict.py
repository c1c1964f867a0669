"""Only finished work lands: tests show it, or the builder calls it done."""

import json

import pytest

from tests.support.folders import write
from tests.support.model_server import ModelServer, call, done, say
from tests.support.projects import BUGGY, CHECK, FIXED, served_by
from tests.support.swarm import Swarm, answer

FIX = call("write_file", path="calc.py", content=FIXED)
MORE = call("write_file", path="more.py", content="ONE = 1\n")
STUB = call("write_file", path="more.py", content="def one():\n    raise NotImplementedError\n")


def cases(**bodies):
    methods = "".join(f"    def test_{name}(self): {body}\n" for name, body in bodies.items())
    return f"import unittest\nclass T(unittest.TestCase):\n{methods}"


@pytest.fixture
def goal(campaign, folder):
    def run(*turns, flags=(), **options):
        run.swarm = Swarm(benjamin=list(turns))
        return campaign(run.swarm, "--mode", "instant", *flags, **options)

    return run


@pytest.fixture
def green(goal, folder):
    write(folder, {"calc.py": FIXED})
    return goal


def test_an_old_failure_is_named_and_does_not_block(korg, campaign, folder):
    write(folder, {"test_old.py": cases(server="self.fail()")})
    with ModelServer([FIX, say("Listo.")]) as server:
        shown = korg("--goal", "test_add", "--mode", "instant", *CHECK, *served_by(server)).stdout
    shown = " ".join(shown.split())
    assert "✓ Landed as uncommitted changes. The check still has 1 old failure" in shown
    assert "still failing, as before: test_old.T.test_server" in shown


def test_an_old_failure_blocks_if_the_task_names_no_test(goal, folder):
    write(folder, {"test_old.py": cases(server="self.fail()")})
    report = goal(FIX, done(), code=1)
    assert (report["failing"], report["still_failing"]) == (["test_old.T.test_server"], [])


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        (say("All done."), "did not call it done"),
        (say("I will now", cut_off=True), "cut off"),
        (done(status="blocked"), "blocked"),
        (done(status="gave_up"), "gave up"),
        (done(unmet=["Coupons expire"]), "Coupons expire"),
        (call("edit_file", path="more.py", old="TWO", new="2") + done(), "not finished"),
    ],
)
def test_unfinished_work_is_kept_as_a_candidate(green, folder, ending, said):
    report = green(MORE, ending, flags=["--yes"], code=1)
    assert said in report["summary"]
    assert report["candidate"]
    assert not (folder / "more.py").exists()


def test_a_fix_that_the_builder_calls_unfinished_does_not_land(goal):
    assert not goal(FIX, done(status="blocked"), code=1)["landed"]


def test_a_model_that_ends_in_prose_is_reminded_of_done(green):
    report = green(MORE, say("Added."), done("Added ONE."))
    assert (report["landed"], report["evidence"], report["claim"]) == (True, [], "Added ONE.")
    assert "No test shows the change" in report["summary"]


@pytest.mark.parametrize("flags", [[], ["--yes"]])
def test_the_word_of_a_model_without_tools_lands_only_if_accepted(korg, green, flags):
    script = [say("more.py\n```python\nONE = 1\n```"), answer(tool="done", status="done")]
    with ModelServer(script, tools=False) as server:
        run = ["--goal", "Add more.py", "--mode", "instant", *CHECK, *served_by(server), "--json"]
        report = json.loads(korg(*run, *flags, code=0 if flags else 1).stdout)
    assert report["landed"] == bool(flags)
    assert "cannot try its work" in report["summary"]


def test_done_does_not_stand_against_a_criterion_that_fails(campaign, green):
    plan = answer(
        packages=[{"id": "a", "task": "Add"}], criteria=[{"text": "C", "command": "false"}]
    )
    report = campaign(Swarm(captain=plan, benjamin=[MORE, done()]), code=1)
    assert "a criterion is not met" in report["summary"]


@pytest.mark.parametrize(("body", "shows"), [("import more", True), ("pass", False)])
def test_a_new_test_is_evidence_if_it_fails_without_the_change(korg, green, body, shows):
    test = call("write_file", path="test_more.py", content=cases(more=body))
    report = green(MORE + test, say("Added."), code=0 if shows else 1)
    assert report["evidence"] == ["test_more.T.test_more"] * shows
    assert json.loads(korg("replay", "--json").stdout)["identical"]


def test_a_passing_test_may_not_be_swapped_for_another(goal, folder):
    write(folder, {"test_more.py": cases(kept="pass")})
    swap = call("write_file", path="test_more.py", content=cases(other="pass"))
    assert "test_more.T.test_kept" in goal(FIX + swap, done(), code=1)["summary"]


@pytest.mark.parametrize(("failing_run", "lands"), [(1, False), (2, True), (3, True)])
def test_a_flaky_test_is_named_and_proves_nothing(
    goal, folder, tmp_path, monkeypatch, failing_run, lands
):
    # The runs are the baseline, the builder's and the arena's.
    runs = f"open({str(tmp_path / 'runs')!r}, 'a')"
    body = f"f = {runs}; f.write('.'); n = f.tell(); f.close(); assert n != {failing_run}"
    files = {"test_luck.py": cases(luck=body), "calc.py": BUGGY if lands else FIXED}
    write(folder, files)
    monkeypatch.setenv("KORG_SANDBOX_MODE", "off")
    report = goal(FIX if lands else MORE, say("Fixed."), code=0 if lands else 1)
    assert report["flaky"] == ["test_luck.T.test_luck"]
    assert "test_luck.T.test_luck" not in report["evidence"]


@pytest.mark.parametrize(("body", "check"), [("pass", "passed"), ("self.fail()", "failed")])
def test_a_projects_first_tests_are_run(goal, folder, body, check):
    (folder / "test_calc.py").unlink()
    test = call("write_file", path="test_new.py", content=cases(new=body))
    report = goal(test, done(), check=(), code=int(check == "failed"))
    assert (report["check_before"], report["check"]) == ("unavailable", check)
    assert report["check_command"].startswith("python -m ")


def test_a_detected_check_is_detected_again_for_tests_that_it_misses(goal, folder):
    (folder / "test_calc.py").unlink()
    write(folder, {"Makefile": "test:\n\tpython3 calc.py\n"})
    test = call("write_file", path="test_new.py", content=cases(new="self.fail()"))
    [failing] = goal(test, done(), check=(), code=1)["failing"]
    assert failing.endswith("test_new")


def test_a_flaky_test_of_the_goal_is_named_and_still_blocks(goal, folder, tmp_path, monkeypatch):
    runs = f"open({str(tmp_path / 'runs')!r}, 'a')"
    body = f"f = {runs}; f.write('.'); n = f.tell(); f.close(); assert n % 2 == 0"
    write(folder, {"test_luck.py": cases(luck=body), "calc.py": FIXED})
    monkeypatch.setenv("KORG_SANDBOX_MODE", "off")
    report = goal(MORE, done(), code=1)
    assert report["flaky"] == report["failing"] == ["test_luck.T.test_luck"]


def test_a_new_test_that_the_users_check_misses_is_named(green):
    report = green(call("write_file", path="test_new.py", content="def test_x(): 1 / 0\n"), done())
    assert "may not run test_new.py" in " ".join(report["warnings"])


def run_task(korg, task, script, code=0):
    with ModelServer(script) as server:
        flags = ("--mode", "instant", "--json", *CHECK, *served_by(server))
        return json.loads(korg("--goal", task, *flags, code=code).stdout)


@pytest.mark.parametrize(
    ("task", "rest", "code"),
    [
        ("Fix add, and add a constant", [say("Fixed."), say("Fixed.")], 1),
        ("Fix add, and add a constant", [say("Fixed."), MORE, say("Half of it is there.")], 1),
        ("Fix add, and add a constant", [say("Fixed."), MORE, done()], 0),
        ("Fix add, and add a function", [STUB, done()], 1),
        ("Fixe den Bug und baue Gutscheine ein", [MORE, say("Halb."), say("Halb.")], 1),
        ("Add coupons", [MORE, say("Begun."), say("Begun.")], 1),
        ("Implement add so that the tests pass", [say("It is."), say("It is.")], 0),
        ("Fix add, and add a constant", [STUB, say("No luck."), say("No luck.")], 1),
        ("Fix it, add returns the wrong sum", [say("Fixed.")], 0),
        ("Arregla add y añade una constante", [say("Listo."), done(unmet=["constante"])], 1),
    ],
)
def test_a_fixed_test_does_not_speak_for_the_rest_of_a_task(korg, goal, task, rest, code):
    report = run_task(korg, task, [FIX, *rest], code)
    assert (report["landed"], bool(report["evidence"])) == (not code, True)


def test_a_small_models_done_does_not_stand_for_a_part_that_it_never_built(korg, goal):
    script = [say(f"calc.py\n```python\n{FIXED}```"), answer(tool="done", status="done")]
    with ModelServer(script, tools=False) as server:
        flags = ("--mode", "instant", "--json", *CHECK, *served_by(server))
        shown = korg("--goal", "Fix add, and add a constant", *flags, code=1).stdout
    assert "No test shows more than the fix" in json.loads(shown)["summary"]


def test_edits_made_with_tools_stay_unless_they_are_to_a_test_helper(korg, goal, folder):
    write(folder, {"other.py": "A = 1\n", "load_testdata.py": "A = 1\n"})
    paths = ("other.py", "load_testdata.py")
    edits = [call("edit_file", path=path, old="A", new="B") for path in paths]
    report = run_task(korg, "Fix add", [FIX, MORE, *edits, say("Fixed.")])
    assert report["paths"] == ["calc.py", "more.py", "other.py"]


@pytest.mark.parametrize(("body", "code"), [("assert 0", 0), ("assert add(2, 3) == -1", 1)])
def test_a_test_added_meanwhile_blocks_only_if_the_change_breaks_it(korg, goal, folder, body, code):
    replies = iter([FIX, done()])

    def reply(_):
        write(folder, {"test_mine.py": "from calc import add\n" + cases(mine=body)})
        return next(replies)

    report = run_task(korg, "Fix add", reply, code)
    assert "test_mine" in (report["summary"] if code else " ".join(report["warnings"]))
