import random
from collections import Counter

import pytest

from tests.faults.operations import OPERATIONS
from tests.faults.scale import LONG, SEED
from tests.faults.scenes import Scene
from tests.faults.victims import Outcome


@pytest.fixture
def place(tmp_path):
    return tmp_path / "place"


@pytest.fixture
def scene(place, monkeypatch):
    return Scene(place, monkeypatch)


@pytest.fixture(params=OPERATIONS, ids=lambda kind: kind.__name__)
def operation(request, scene, tmp_path, dice):
    """It has run once without a fault, so that its imports are done and its checks can pass."""
    operation = request.param(scene)
    scene.save(tmp_path / "saved")
    acknowledged = []
    assert operation.run(acknowledged.append) == 0
    operation.judge(Outcome(0, acknowledged, "", None), dice)
    return operation


@pytest.fixture
def dice(request):
    print(f"KORG_TEST_SEED={SEED}")
    return random.Random(f"{SEED} {request.node.name}")


@pytest.fixture
def tally(request):
    """Say how much a test did. `make torture` prints it."""
    return lambda text: request.node.user_properties.append(("tally", text))


@pytest.fixture
def count_kills(request):
    """Adds to the kills that hit a target's work. `make torture` prints the sums."""
    return lambda target, hits: request.node.user_properties.append(("kills", (target, hits)))


def pytest_terminal_summary(terminalreporter):
    if LONG:
        kills = Counter()
        for report in sorted(terminalreporter.getreports("passed"), key=lambda r: r.nodeid):
            for kind, value in report.user_properties:
                if kind == "kills":
                    kills[value[0]] += value[1]
                else:
                    terminalreporter.line(f"{report.head_line}: {value}")
        each = ", ".join(f"{target} {hits:,}" for target, hits in sorted(kills.items()))
        terminalreporter.line(f"{kills.total():,} kills inside the work: {each}")
        terminalreporter.line(f"Seed {SEED}. Again: make torture SEED={SEED}")
