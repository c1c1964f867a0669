"""A run does not call a check passed whose output says otherwise. What lands is the same."""

import re

import pytest

from tests.support.folders import write
from tests.support.model_server import ModelServer
from tests.support.projects import CALCULATOR, served_by
from tests.support.swarm import Swarm, writes


@pytest.mark.parametrize(
    ("how", "check", "said"),
    [
        (("run-once", "Add notes", "--repo", "."), "python -m unittest || true", "shows a failure"),
        (
            ("--goal", "Add notes", "--mode", "instant"),
            "python -m unittest -h | cat",
            "ran no test",
        ),
    ],
)
def test_a_check_that_only_exits_with_0_gets_no_tick(korg, folder, how, check, said):
    write(folder, CALCULATOR)
    with ModelServer(Swarm(benjamin=writes({"notes.txt": "notes\n"}))) as server:
        done = korg(*how, "--check", check, *served_by(server))
    shown = done.stdout + done.stderr
    assert said in " ".join(shown.split())
    assert not any(claim in shown for claim in ("✓", "passes", "passed"))
    assert (folder / "notes.txt").exists()


def test_the_ranking_marks_such_a_check(korg, folder):
    write(folder, CALCULATOR)
    goal = "--goal", "Add notes", "--mode", "research", "--check", "python -m unittest || true"
    with ModelServer(Swarm(benjamin=writes({"notes.txt": "notes\n"}))) as server:
        shown = korg(*goal, *served_by(server)).stdout
    assert re.search(r"arena +\d+ ! unproven \(.*shows a failure", " ".join(shown.split()))
