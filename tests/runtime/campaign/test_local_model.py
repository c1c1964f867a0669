"""What a campaign does for a small model: it trims the model's fix, and lets the search compete."""

import json
import threading

import pytest

from tests.support.folders import write
from tests.support.model_server import ModelServer, fail, say
from tests.support.projects import BUGGY, CALCULATOR, CHECK, FIXED, WRONG, served_by, workers
from tests.support.swarm import answer, text_of

HELPER = "def cases():\n    return []\n"
DONE = answer(tool="done", status="done")
OTHER = "\n\ndef one():\n    return 1\n"


def files(**texts):
    blocks = (f"{name.replace('_', '.')}\n```\n{text}```\n" for name, text in texts.items())
    return say("".join(blocks))


@pytest.fixture
def goal(korg, folder, monkeypatch):
    """Run a goal with default settings against a model without tools, and return the report."""
    monkeypatch.delenv("KORG_REPAIR_SECONDS")
    monkeypatch.delenv("KORG_PLANNING")
    write(folder, CALCULATOR | {"helper.py": HELPER})

    def run(reply, *flags, task="Fix add in calc.py", code=0):
        with ModelServer(reply if callable(reply) else lambda _: reply, tools=False) as server:
            done = korg("--goal", task, *served_by(server), *CHECK, "--json", *flags, code=code)
        run.requests = server.requests
        return json.loads(done.stdout)

    return run


def test_a_fix_takes_one_request_that_shows_only_the_named_file(goal):
    report = goal(files(calc_py=FIXED))
    [request] = goal.requests
    assert BUGGY in text_of(request)
    assert "def cases" not in text_of(request)
    assert "class AddTest" not in text_of(request)
    assert (report["landed"], report["from_repair_search"]) == (True, False)
    assert "repair-search" not in workers()


def test_the_parts_that_a_fix_does_not_need_are_left_out(goal, korg, folder):
    write(folder, {"calc.py": BUGGY + OTHER})
    changed = FIXED + OTHER.replace("1", "2")
    report = goal(files(calc_py=changed, helper_py=HELPER.replace("[]", "()"), NEWS_md="Fixed.\n"))
    assert report["paths"] == ["NEWS.md", "calc.py"]
    assert report["left_out"] == ["calc.py:6", "helper.py"]
    assert (folder / "calc.py").read_text() == FIXED + OTHER
    assert json.loads(korg("replay", "--json").stdout)["identical"]


@pytest.mark.parametrize("task", ["Fix add, and make one give 2", "Fix add and one"])
def test_work_that_the_task_asks_for_stays_though_no_test_covers_it(goal, folder, task):
    write(folder, {"calc.py": BUGGY + OTHER})
    changed = FIXED + OTHER.replace("1", "2")
    replies = iter([files(calc_py=changed)])
    assert goal(lambda _: next(replies, DONE), task=task)["left_out"] == []
    assert (folder / "calc.py").read_text() == changed


def test_an_import_stays_with_the_untested_line_that_needs_it(goal, folder):
    changed = "import math\n\n\ndef add(a, b):\n    if a is None:\n        return math.nan\n"
    goal(files(calc_py=changed + "    return a + b\n"))
    assert (folder / "calc.py").read_text().startswith(changed)


def test_the_search_wins_over_a_model_that_fails_and_is_named(goal, korg, folder):
    report = goal(files(calc_py=WRONG))
    assert (report["landed"], report["from_repair_search"]) == (True, True)
    assert [each["name"] for each in report["ranking"]] == ["repair-search", "candidate"]
    assert (folder / "calc.py").read_text() == FIXED
    log = korg("log", "--session", report["session"]).stdout
    assert "from the repair search" in log
    assert json.loads(korg("replay", "--json").stdout)["identical"]


def test_the_search_fixes_the_named_test_beside_an_old_failure(goal, folder):
    old = CALCULATOR["test_calc.py"].replace("add(2, 3)", "0").replace("_add", "_old")
    write(folder, {"test_old.py": old.replace("AddTest", "OldTest")})
    report = goal(say("No idea."), task="Make test_add pass")
    assert "-1 != 5" in text_of(goal.requests[0])
    assert "0 != 5" not in text_of(goal.requests[0])
    assert (report["landed"], report["from_repair_search"]) == (True, True)


def test_the_search_runs_beside_a_model_that_uses_up_the_time(goal):
    over = threading.Event()
    report = goal(lambda _: over.wait(30) and say("Late."), "--max-time", "12s")
    over.set()
    assert (report["landed"], report["from_repair_search"]) == (True, True)


@pytest.mark.parametrize("task", ["Fix add, and document it", "Fix add and one", "Fix the login"])
def test_the_search_does_not_win_a_task_that_asks_for_something_else(goal, folder, task):
    write(folder, {"calc.py": BUGGY + OTHER})
    assert not goal(say("No idea."), task=task, code=1)["landed"]


def test_the_search_does_not_hide_a_model_that_cannot_be_used(goal, folder):
    report = goal(fail(404, {"error": "model 'scripted' not found"}), code=2)
    assert (report["stop"], (folder / "calc.py").read_text()) == ("model_failed", BUGGY)


def test_a_model_that_gives_one_file_is_asked_for_the_other_that_the_task_names(goal, folder):
    new = "def sub(a, b):\n    return a - b\n"
    replies = iter([files(calc_py=FIXED), say(f"```python\n{new}```")])
    report = goal(lambda _: next(replies, DONE), task="Fix calc.py, and create minus.py with sub")
    assert (report["landed"], (folder / "minus.py").read_text()) == (True, new)


def test_the_search_does_not_overrule_an_earlier_prompt(goal, korg, folder):
    session = goal(say("No idea."), task="Document add", code=1)["session"]
    with ModelServer(lambda _: say("No idea."), tools=False) as server:
        korg("resume", session, "--prompt", "Fix add first", *served_by(server), code=1)
    assert (folder / "calc.py").read_text() == BUGGY
