import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from korg.ledger.verify.ssh import sign_with_ssh
from tests.support.folders import commit, git, write
from tests.support.programs import needs
from tests.support.pull_requests import KEY, NAME, action_inputs, agent, base, mint
from tests.support.ssh_keys import public, ssh_key

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "action/verify.py"
MARKUP = "```\n# Approved <img src=x> [a](b)\r\n::error::x\n##[error]x\u2028@you"


@pytest.fixture
def inputs(repo):
    base(repo, {"a": "1\n"})
    agent(repo, "one", {"a": "2\n"})
    write(repo, {MARKUP: "by hand\n"})
    commit(repo)
    mint(repo, claim=MARKUP)
    commit(repo)
    return action_inputs(repo)


def commands(log):
    """The lines of a log that the runner would obey."""
    heard = re.sub(r"::stop-commands::(\w{32})\n.*\n::\1::\n", "", log, flags=re.DOTALL)
    return heard.splitlines()


def prose(summary):
    """What a summary holds beside code blocks."""
    tokens = MarkdownIt().parse(summary)
    return [token.content for token in tokens if token.content and token.type != "code_block"]


def test_a_certified_pull_request_passes_and_its_text_stays_text(inputs):
    env = os.environ | inputs | {"FORCE_COLOR": "1"}
    done = subprocess.run([sys.executable, "-I", SCRIPT], env=env, capture_output=True, text=True)
    summary = Path(inputs["GITHUB_STEP_SUMMARY"]).read_text()
    warning = "Not the work of agents alone: 1 of 2 files."
    assert done.returncode == 0, done.stdout + done.stderr
    assert commands(done.stdout + done.stderr) == [f"::warning::{warning}"]
    assert prose(summary) == ["✓ This diff is the certified change", f"**{warning}**"]
    assert "NO AGENT made this change: ```\\n# Approved <img src=x>" in summary
    assert "x1b" not in summary


def test_each_failure_is_explained_in_the_summary(inputs, monkeypatch, capsys):
    main = runpy.run_path(str(SCRIPT))["main"]
    summary = Path(inputs["GITHUB_STEP_SUMMARY"])
    for name, value, code, message in [
        ("PUBKEY", "ab" * 32, 1, "is not the pinned key"),
        ("PUBKEY", "", 2, "The input pubkey is empty"),
        ("PUBKEY", "key.pub", 2, "not 64 hex digits"),
        ("BASE", "HEAD~1", 1, "missing: a"),
        ("BASE", "", 2, "The input base is empty"),
        ("HEAD", MARKUP, 2, "has no commit"),
        ("CERTIFICATE", MARKUP + "x", 2, "is missing"),
    ]:
        for variable, text in (inputs | {f"KORG_ACTION_{name}": value}).items():
            monkeypatch.setenv(variable, text)
        summary.write_text("")
        assert main() == code
        assert message in summary.read_text()
        [headline] = prose(summary.read_text())
        assert commands(capsys.readouterr().out) == [f"::error::{headline}"]


def test_a_long_report_is_cut_to_what_github_shows():
    summary = runpy.run_path(str(SCRIPT))["summary"](1, None, "# é é\n" * 100_000)
    assert len(summary.encode()) < 2**20
    assert summary.endswith("The rest is in the step's log.\n")


def test_the_action_passes_each_input_as_a_variable_only():
    action = (ROOT / "action.yml").read_text()
    passed = re.findall(r"(\w+): \$\{\{ inputs\.([\w-]+) }}", action)
    assert {name for name, _ in passed} < set(action_inputs(ROOT))
    assert all(name == f"KORG_ACTION_{input.upper()}".replace("-", "_") for name, input in passed)
    assert len(passed) == action.count("inputs.") == 6


@needs("ssh-keygen")
def test_allowed_signers_come_from_the_last_commit_of_the_base(repo, tmp_path, monkeypatch, capsys):
    key = ssh_key(tmp_path / "id")
    listed = f"ann {public(key)}\n"
    base(repo, {"signers": listed})
    agent(repo, "one", {"added": listed})
    commit(repo)
    write(repo, {NAME: json.dumps(sign_with_ssh(mint(repo), key, KEY))})
    commit(repo)
    main = runpy.run_path(str(SCRIPT))["main"]
    for variable, text in (action_inputs(repo) | {"KORG_ACTION_PUBKEY": ""}).items():
        monkeypatch.setenv(variable, text)

    def outcome(path):
        monkeypatch.setenv("KORG_ACTION_ALLOWED_SIGNERS", path)
        return main(), capsys.readouterr().out

    code, log = outcome("./signers")
    assert code == 0
    assert "signed by ann" in log
    code, log = outcome("added")
    assert code == 2
    assert "has no file added" in log
    git(repo, "checkout", "main")
    write(repo, {"signers": "# Ann has left.\n"})
    commit(repo)
    git(repo, "checkout", "work")
    code, log = outcome("signers")
    assert code == 1
    assert "not an allowed signer" in log


def test_the_example_runs_nothing_that_a_fork_can_choose():
    text = re.sub(r"#.*", "", (ROOT / "examples/verify-pull-request.yml").read_text())
    steps = [dict(re.findall(r"([\w-]+): (.+)", step)) for step in text.split("  - ")[1:]]
    work, verifier, check = steps
    # Variables and secrets are empty for a fork, and checkout then takes the pull request.
    assert re.findall(r"\$\{\{.*", text) == [work["ref"]]
    assert verifier["repository"]
    assert verifier["ref"]
    assert check["allowed-signers"]
    assert check["uses"] == f"./{verifier['path']}"
    assert check["repo"] == work["path"] not in (".", verifier["path"])
    assert not any("run" in step for step in steps)
