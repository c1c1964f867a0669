import json

import pytest

from tests.support.folders import write
from tests.support.model_server import ModelServer
from tests.support.projects import CALCULATOR, CHECK, served_by


@pytest.fixture
def campaign(korg, folder):
    """Run a goal on the calculator against a scripted swarm, and return the JSON report."""
    write(folder, CALCULATOR)

    def run(swarm, *flags, code=0, task="Fix add in calc.py", check=CHECK):
        with ModelServer(swarm) as server:
            done = korg("--goal", task, *served_by(server), *check, "--json", *flags, code=code)
        return json.loads(done.stdout)

    return run
