"""A certificate of a diff holds only the prompts behind it, and hides no failed check or gap."""

import json

import pytest

import korg as api
from korg.history.events import Gap
from tests.support.folders import commit, write
from tests.support.histories import call, edit, session
from tests.support.hooking import Agent
from tests.support.pull_requests import NAME, SPAN, base, mint


def test_other_prompts_are_hashes_and_no_fault(repo, korg):
    base(repo, {"a": "1\n"})
    with session(repo, "one") as recorder:
        recorder.prompt("An earlier secret")
        call(recorder, "Bash", {"command": "pytest secret"}, {"exit_code": 1}, success=False)
        recorder.prompt("Add the feature")
        edit(recorder, {"a": "2\n"})
        recorder.prompt("A later secret")
        call(recorder, "Bash", {"command": "grep secret"}, {"output": "secret"}, success=False)
        call(recorder, "Bash", {"command": "pytest later"}, {"exit_code": 1}, success=False)
        recorder.record(Gap("A hook failed."))
    commit(repo)

    told = korg("seal", "mint", "--against", SPAN, "-o", NAME).stderr

    assert "Add the feature" in told
    assert "the text of 2 prompts and 2 calls" in told
    assert "secret" not in told + (repo / NAME).read_text()
    verdict = json.loads(korg("verify", NAME, "--against", SPAN, "--json").stdout)
    checks = [(each["command"], each["result"]) for each in verdict["attestation"]["checks"]]
    assert checks == [(None, "failed"), ("pytest later", "failed")]
    assert verdict["attestation"]["not_captured"]["gaps"][0]["reason"] == "A hook failed."
    assert (verdict["absent_texts"], verdict["notes"]) == ([], [])


@pytest.mark.parametrize("end", ["Stop", "SessionEnd"])
def test_a_hooked_session_has_an_end_once_its_agent_stops(repo, end):
    def unended():
        return mint(repo)["attestation"]["not_captured"]["sessions_without_end"]

    base(repo, {"a": "1\n"})
    agent = Agent(repo)
    agent.prompt()
    agent.step({"a": "2\n"})
    commit(repo)
    assert unended()
    agent.send(end)
    assert not unended()


def test_a_python_session_that_ends_has_no_gap(repo, korg):
    base(repo, {"a": "1\n"})
    with (
        api.open_project(repo) as project,
        project.session("agent:mine") as ours,
        ours.step("write") as step,
    ):
        write(repo, {"a": "2\n"})
        step.result = {"output": "long " * 1000}
    commit(repo)
    assert mint(repo)["attestation"]["not_captured"]["sessions_without_end"] == []
    assert "  gaps " not in korg("verify", NAME).stdout


@pytest.mark.parametrize("after", ["old = f(1)\na\nb\nc\n", "a\nb\nc\nold = f( 1 )\n"])
def test_a_reformatted_or_moved_line_of_the_base_discloses_no_prompt(repo, after):
    with session(repo, "merged") as recorder:
        recorder.prompt("An earlier secret")
        edit(recorder, {"a": "old = f( 1 )\na\nb\nc\n"})
    base(repo, {})
    with session(repo, "tidying") as recorder:
        recorder.prompt("Tidy up")
        edit(recorder, {"a": after})
    commit(repo)

    certificate = mint(repo)

    assert certificate["excerpt"]["sessions"] == ["tidying"]
    assert "secret" not in (repo / NAME).read_text()
    assert certificate["change"]["files"][0]["by"] == "agent"


def test_an_applied_change_has_no_gap(repo, korg, tmp_path):
    base(repo, {"a": "1\n"})
    korg("exec", "--", "true")
    korg("fork", tmp_path / "fork")
    write(tmp_path / "fork", {"a": "2\n"})
    korg("apply", tmp_path / "fork", "--yes")
    korg("seal", "mint", "-o", NAME)
    shown = korg("verify", NAME).stdout
    assert "only apply-" in shown
    assert "no recorded end" not in shown
