import pytest

from korg.runtime.protocol.jobs import (
    Contract,
    Criterion,
    Explore,
    Inspect,
    Measure,
    Opinion,
    Package,
    Plan,
    Review,
    Survey,
)
from tests.support.duties import UNITTEST, unit_test
from tests.support.model_server import call, fail, say
from tests.support.projects import BUGGY, FIXED
from tests.support.swarm import answer

TASK = "Fix the failing tests"
SECOND_BUG = {
    "stats.py": "def largest(xs):\n    return min(xs)\n\n\nONE = 1\n",
    "test_stats.py": unit_test("stats", "largest([1, 2]) == 2"),
    "test_one.py": unit_test("stats", "ONE == 1"),
}


def test_harper_measures_risks(desk):
    desk.write({f"user{n}.py": "import calc\n" for n in range(3)} | {"extra.py": "x = 1\n"})
    desk.do(Explore("Fix add, and tidy extra.py", desk.check()))
    survey = desk.findings(Survey)
    assert {"calc.py", "extra.py"} <= set(survey.files)
    assert not any("imports calc.py" in risk for risk in survey.risks)
    assert set(survey.risks) >= {
        "Failing now: test_calc.T.test_0.",
        "calc.py is imported by 3 other source files.",
        "No test imports extra.py or is named for it.",
    }
    desk.do(Explore(TASK, desk.check("no-such-program")))
    assert "no check" in desk.findings(Survey).risks[0]


def test_harper_looks_but_cannot_write(desk):
    start = desk.tree()
    looks = call("search", pattern="def add") + call("write_file", path="calc.py", content="")
    stop = desk.do(Explore(TASK, desk.check(), "A MAP"), [looks, answer(files=["calc.py"])])
    assert (stop.detail, desk.read("calc.py")) == ("1 file, 0 risks.", BUGGY)
    assert "A MAP" in desk.told[0]
    assert "calc.py:1: def add" in desk.told[1]
    assert "no tool `write_file`" in desk.told[1]
    assert desk.plays_back(start)


@pytest.mark.parametrize("tools", [True, False])
def test_an_adviser_gets_one_reminder(desk, tools):
    job = Explore(TASK, desk.check())
    assert desk.do(job, [say("Hm."), answer(files="calc.py")], tools).findings
    stop = desk.do(job, lambda _: say("Hm."), tools)
    assert (stop.reason, stop.findings, len(desk.told)) == ("gave_up", {}, 2)
    stop = desk.do(job, lambda _: say("la la", cut_off=True), tools)
    assert (stop.reason, len(desk.told)) == ("gave_up", 1)


def test_an_adviser_that_keeps_looking_is_asked_to_answer_within_its_budget(desk):
    def script(request):
        spent = "answer now" in request["messages"][-1]["content"]
        return answer(files=[]) if spent else call("search", pattern=f"x{len(request['messages'])}")

    assert desk.do(Explore(TASK, desk.check()), script, steps=30).reason == "finished"


def test_captain_keeps_one_failing_file_in_one_package(desk):
    desk.do(Plan(TASK, desk.check(), None, approaches=3))
    contract = desk.findings(Contract)
    assert contract.packages == (Package("task", TASK),)
    assert contract.criteria == (Criterion("test_calc.T.test_0 passes."),)
    assert (len(set(contract.approaches)), desk.tools) == (3, [])


@pytest.mark.parametrize("command", [UNITTEST, "python -B -m pytest -q"])
def test_captain_gives_each_failing_file_a_check_of_its_own(desk, command):
    desk.write(SECOND_BUG)
    desk.do(Plan(TASK, desk.check(command), None))
    calc, stats = desk.findings(Contract).packages
    desk.write({"calc.py": FIXED})
    assert desk.check(calc.check).success
    assert desk.check(stats.check).result["check"] == "failed"
    desk.write({"stats.py": SECOND_BUG["stats.py"].replace("1", "22")})
    assert not desk.check(calc.check).success, "a test that passed must stay in"


def test_captain_does_not_divide_what_he_cannot_narrow_or_what_fell_short(desk):
    desk.write(SECOND_BUG)
    desk.do(Plan(TASK, desk.check(), None))
    jobs = [
        Plan(TASK, desk.check(), None, earlier=desk.findings(Contract)),
        Plan(TASK, desk.check(f"{UNITTEST} && true"), None),
    ]
    desk.write({"stats.py": "def ("})
    for job in [*jobs, Plan(TASK, desk.check(), None)]:
        assert len(desk.do(job).findings["packages"]) == 1


@pytest.mark.parametrize("tools", [True, False])
def test_captain_is_told_all_that_came_before(desk, tools):
    survey, earlier = Survey(("calc.py",), ("RISK",), "NOTE"), Contract((Package("a", "OLD"),))
    job = Plan(TASK, desk.check(), survey, "CONTEXT", earlier, ("FEEDBACK",), 3)
    assert desk.do(job, [answer(packages=["Fix add"])], tools).detail == "1 package, 0 criteria."
    for text in (TASK, "RISK", "NOTE", "CONTEXT", "OLD", "FEEDBACK", "3 different ways", "a - b"):
        assert text in desk.told[0]


@pytest.mark.parametrize(
    ("packages", "defect"),
    [
        ([Package("a", "Fix add", ("calc.py",)), Package("b", "Fix sub", ("calc.py",))], ""),
        ([Package("a", "Add a guide", ("docs/a.md",)), Package("b", "Link", ("docs/b.md",))], ""),
        ([Package("a", "Fix add", ("src/calc.py",))], "no folder src"),
        ([Package("a", "Add it", ("../calc.py",))], "outside"),
        ([Package("a", " ")], "no task"),
    ],
)
def test_the_evaluator_sends_back_only_real_defects(desk, packages, defect):
    desk.do(Inspect(TASK, desk.check(), Contract(tuple(packages))))
    review = desk.findings(Review)
    assert review.accept == (not defect)
    assert defect in review.feedback


def test_without_a_check_a_contract_needs_a_command(desk):
    check, packages = desk.check("no-such-program"), (Package("a", "Fix add"),)
    assert not desk.do(Inspect(TASK, check, Contract(packages))).findings["accept"]
    measured = Contract(packages, (Criterion("Runs.", "python calc.py"),))
    assert desk.do(Inspect(TASK, check, measured)).findings["accept"]


def test_the_evaluators_model_reads_the_plan_and_its_defects(desk):
    job = Inspect(TASK, desk.check(), Contract((Package("a", "MEND", ("src/x.py",)),)))
    desk.do(job, [answer(accept=False, feedback="Wrong file.")])
    assert desk.findings(Review) == Review(False, "Wrong file.")
    assert "MEND" in desk.told[0]
    assert "no folder src" in desk.told[0]


def test_measuring_comes_first_and_stands_without_an_opinion(desk):
    criteria = Criterion("A", "true"), Criterion("B"), Criterion("C", "false")
    job = Measure(criteria, TASK, "+THE DIFF")
    desk.do(job, [answer(score=4, text="So-so.")])
    assert (desk.tools, desk.findings(Opinion)) == (["check", "run", "run"], Opinion(4, "So-so."))
    assert "+THE DIFF\n\nMet: A\nNot measured: B\nNot met: C" in desk.told[0]
    for script, steps in ((lambda _: fail(401), 9), (lambda _: say("Nice."), 9), ([], 3)):
        stop = desk.do(job, script, steps=steps)
        assert (stop.reason, stop.findings) == ("finished", {})
    desk.do(Measure(), [])
    assert (desk.tools, desk.told) == (["check"], [])
