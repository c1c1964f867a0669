"""The GitHub action and workflow under the real linters, and the action with a real install."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.folders import commit, write
from tests.support.pull_requests import action_inputs, agent, base, mint

pytestmark = pytest.mark.live

ROOT = Path(__file__).parents[2]
EXAMPLE = (ROOT / "examples/verify-pull-request.yml").read_text()


@pytest.fixture
def lint(repo, monkeypatch):
    if "KORG_TEST_LINTERS" not in os.environ:
        pytest.skip("KORG_TEST_LINTERS does not name the folder of actionlint and shellcheck")
    monkeypatch.setenv("PATH", os.environ["KORG_TEST_LINTERS"], prepend=os.pathsep)
    return lambda *command: subprocess.run(command, cwd=repo, capture_output=True, text=True)


def test_actionlint_accepts_the_action_and_its_example(repo, lint):
    write(repo, {".github/workflows/verify.yml": EXAMPLE, "korg-action/action.yml": ""})
    shutil.copy(ROOT / "action.yml", repo / "korg-action")
    done = lint("actionlint")
    assert (done.returncode, done.stdout) == (0, "")

    # It would pass in silence, too, if it had not found the action.
    write(repo, {".github/workflows/verify.yml": EXAMPLE.replace("certificate:", "file:")})
    assert 'missing input "certificate"' in lint("actionlint").stdout


def test_actionlint_accepts_the_workflows(lint):
    done = lint("actionlint", ROOT / ".github/workflows/tests.yml")
    assert (done.returncode, done.stdout) == (0, "")


def test_shellcheck_accepts_the_shell_scripts(lint):
    scripts = [
        ROOT / ".ci" / name for name in ("check-dependencies", "fetch-linters", "live", "run")
    ]
    done = lint("shellcheck", ROOT / "action/run.sh", *scripts)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_action_installs_korg_and_verifies(repo, tmp_path):
    base(repo, {"a": "1\n"})
    # Modules of the pull request that must not be imported in place of the real ones.
    agent(repo, "one", {f"{name}.py": "raise SystemExit(9)\n" for name in ("pip", "venv", "korg")})
    commit(repo)
    mint(repo)
    runner = {"GITHUB_ACTION_PATH": str(ROOT), "RUNNER_TEMP": str(tmp_path)}
    env = os.environ | action_inputs(repo) | runner | {"KORG_ACTION_PYTHON": sys.executable}
    if wheels := os.environ.get("KORG_TEST_WHEELS"):
        env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels}
    done = subprocess.run(["sh", ROOT / "action/run.sh"], cwd=repo, env=env, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "is the certified change" in Path(env["GITHUB_STEP_SUMMARY"]).read_text()
