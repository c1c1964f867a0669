"""Sealing a branch and checking it, from the command line."""

import json
import shlex

from korg.history.record.calls import Call
from korg.runtime.demo.sample import copy_sample
from tests.support.authority import Authority
from tests.support.folders import commit, git, write
from tests.support.histories import AGENT, session
from tests.support.pull_requests import NAME, SPAN, agent, base, mint, save


def test_a_test_edited_by_hand_is_told_to_author_and_reviewer(repo, korg):
    base(repo, {"test_a.py": "assert a\n"})
    agent(repo, "one", {"a.py": "a = 0\n"})
    write(repo, {"test_a.py": "pass\n"})
    commit(repo)
    told = korg("seal", "mint", "--against", SPAN, "-o", NAME).stderr
    assert "NO AGENT made this change: test_a.py" in told
    shown = korg("seal", "verify", NAME, "--against", SPAN).stdout
    assert "is exactly the certified change" in shown
    assert "tests  changed: test_a.py" in shown


def test_a_check_of_later_work_does_not_vouch_for_an_earlier_commit(repo, korg):
    base(repo, {"test_a.py": "assert a\n"})
    agent(repo, "one", {"test_a.py": "pass\n"})
    commit(repo)
    agent(repo, "one", {"test_a.py": "assert a\n"})
    with session(repo, "one") as recorder:
        step = recorder.start(Call(AGENT, "shell", {"command": "pytest"}))
        recorder.finish(step, {"exit_code": 0}, True, 5)
    mint(repo)
    shown = korg("verify", NAME, "--against", SPAN).stdout
    assert "may not cover the diff, which has other versions of: test_a.py" in shown
    assert "tests  changed: test_a.py" in shown


def test_seal_verify_takes_roots_and_keeps_its_notes_from_the_signers_words(repo, korg, tmp_path):
    agent(repo, "one", {"a": "1\n"})
    certificate = mint(repo, sessions=["one"])
    root = Authority(tmp_path / "authority").root
    assert (
        "no anchor holds a time" in korg("seal", "verify", NAME, "--tsa-root", root, code=1).stdout
    )
    del certificate["seal"]
    save(repo, certificate | {"attestation": {"version": 3}})
    shown = korg("seal", "verify", NAME).stdout
    assert shown.index("Not checked: the attestation") < shown.index("The signer reports")


def test_a_sha256_repository_is_refused(folder, korg):
    git(folder, "init", "-b", "main", "--object-format=sha256")
    base(folder, {"a": "1\n"})
    agent(folder, "one", {"a": "2\n"})
    commit(folder)
    assert "SHA-256" in korg("seal", "mint", "--against", SPAN, code=2).stderr
    mint(folder, sessions=["one"])
    assert "SHA-256" in korg("verify", NAME, "--against", SPAN, code=2).stderr


def test_a_campaign_is_sealed_by_its_last_line_or_with_the_landing_of_apply(repo, korg):
    copy_sample("python", repo)
    base(repo, {})
    report = korg("--provider", "deterministic", "--goal", "Fix the failing test").stdout
    korg(*shlex.split(report.splitlines()[-1].partition(" korg ")[2]))
    sealed = json.loads(korg("verify", NAME, "--json").stdout)
    [campaign] = sealed["excerpt"]["sessions"]
    assert sealed["attestation"]["checks"][-1]["kind"] == "landing"

    events = json.loads((repo / NAME).read_bytes())["events"]
    [landing] = (each["event"] for each in events if each["event"].get("tool_name") == "land")
    (repo / NAME).unlink()
    git(repo, "checkout", ".")
    write(repo, {"math_utils.py": (repo / "math_utils.py").read_text() + "# Mine.\n"})
    korg("apply", landing["args"]["candidate"], "--yes")
    assert f"its checks are in {campaign}" in korg("seal", "mint").stderr
    commit(repo)
    certificate = json.loads(korg("seal", "mint", "--against", SPAN).stdout)
    assert certificate["excerpt"]["sessions"][1:] == [campaign]
    assert "check" in {check["kind"] for check in certificate["attestation"]["checks"]}
