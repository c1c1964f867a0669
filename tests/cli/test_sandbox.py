"""Every view names a run's sandbox, and with none a model's commands need the user's word."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import korg.serve as served
from korg.board import Board, Launch
from korg.runtime.sandbox import NoSandbox, choosing, confinement
from tests.support.folders import write
from tests.support.model_server import ModelServer, call, calls, say
from tests.support.projects import BUGGY, CALCULATOR, CHECK, FIXED, fields, ledger_path, served_by
from tests.support.sandboxes import usual_sandbox, without_any_sandbox
from tests.support.terminals import finish, spawn_korg

GOAL = ("--goal", "Fix the failing test", "--mode", "instant", *CHECK)
SCRIPT = [calls(call("write_file", path="calc.py", content=FIXED)), say("Done.")]
USER = ".config/korg/korg.toml"
QUESTION = "Run unconfined this time"
NONE = [{"name": None, "gaps": []}]


@pytest.fixture(autouse=True)
def project(folder):
    write(folder, CALCULATOR)


@pytest.fixture
def bare(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("it takes a seccomp filter")
    return without_any_sandbox(tmp_path_factory.mktemp("bare"))


@pytest.mark.skipif(not usual_sandbox(), reason="no sandbox works here")
def test_every_view_names_the_same_sandbox(korg, folder, tmp_path):
    used = confinement(usual_sandbox())
    stated = [used.as_json()]

    def json_of(*words):
        return json.loads(korg(*words, "--json").stdout)

    run = json_of(*GOAL, "--preview")
    session, prompt = run["session"], json_of("prompts")[0]
    assert run["sandboxes"] == prompt["sandboxes"] == stated
    assert json_of("sessions")[0]["sandboxes"] == json_of("replay")["sandboxes"] == stated
    assert json_of("apply", run["candidate"])["sandboxes"] == stated
    assert fields("land")[0]["sandbox"] == used.as_json()

    certificate, page = tmp_path / "certificate.json", tmp_path / "report.html"
    assert used.title in korg("seal", "mint", "--session", session, "-o", certificate).stderr
    assert json_of("verify", certificate)["sandboxes"] == stated
    for words in (("verify", certificate), ("show", prompt["seq"])):
        shown = korg(*words).stdout
        assert all(line in shown for line in used.lines())
    korg("export", "--html", page)
    assert used.title in page.read_text()
    if shutil.which("node"):
        runner = Path(served.__file__).with_name("verifier") / "run.mjs"
        verdict = json.loads(subprocess.check_output(["node", runner, certificate]))
        assert verdict["sandboxes"] == stated


def test_with_none_neither_yes_nor_the_projects_file_lets_a_model_run(korg, folder, home, bare):
    write(folder, {"korg.toml": "policy.sandbox = 'off'"})
    with ModelServer(SCRIPT) as server:
        for words in ((*GOAL, "--yes"), ("run-once", "Fix it", "--repo", ".")):
            said = korg(*words, *served_by(server), env=bare, code=2).stderr
            assert "No sandbox works here" in said
            assert str(home / USER) in said
        refused = finish(spawn_korg(folder, *GOAL, "--yes", *served_by(server), env=bare), 2)
    assert QUESTION not in refused
    assert server.requests == []
    assert not (home / ".korg").exists()


def test_a_terminal_is_asked_and_the_answer_holds_for_one_run(korg, folder, home, bare):
    with ModelServer(SCRIPT) as server:
        for answer, code, text in (("", 1, BUGGY), ("y", 0, FIXED)):
            child = spawn_korg(folder, *GOAL, *served_by(server), env=bare)
            child.expect(QUESTION)
            assert not (home / ".korg").exists()
            child.sendline(answer)
            shown = finish(child, code)
            assert (folder / "calc.py").read_text() == text
    assert "unconfined, with all of the user's rights" in shown
    before = ledger_path().read_bytes()
    # The last has no model, and would still run the earlier one's code.
    for words in (("replay",), ("resume", "--prompt", "More", "--provider", "deterministic")):
        assert "No sandbox works here" in korg(*words, env=bare, code=2).stderr
    assert ledger_path().read_bytes() == before
    write(home, {USER: "policy.sandbox = 'off'"})
    assert json.loads(korg("replay", "--json", env=bare).stdout)["sandboxes"] == NONE


def test_a_run_without_a_model_needs_no_answer_unless_a_sandbox_is_required(korg, home, bare):
    assert json.loads(korg(*GOAL, "--json", env=bare).stdout)["sandboxes"] == NONE
    write(home, {USER: "policy.sandbox = 'require'"})
    assert "requires a sandbox" in korg(*GOAL, env=bare, code=2).stderr


def test_a_dashboard_starts_no_run_that_was_not_agreed_to(folder, home, monkeypatch):
    monkeypatch.setattr(choosing, "BACKENDS", ())
    with (
        ModelServer(SCRIPT) as server,
        Board(folder, Launch("ollama", "m", server.url)) as board,
        pytest.raises(NoSandbox),
    ):
        board.start("Fix the failing test")
    assert server.requests == []
    assert not (home / ".korg").exists()
