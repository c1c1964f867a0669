import json

import pytest

from korg.history.project.stores import open_project
from korg.history.sessions import is_work_session, read_session, summarise
from tests.support import trajectories
from tests.support.folders import write
from tests.support.hooking import Agent
from tests.support.trajectories import KINDS, PRIVATE, SECRET, exported
from tests.support.transcripts import imported


def figures(project, session):
    state = read_session(project, session)
    prompts = [prompt.text.encode(errors="replace")[:11] for prompt in state.prompts.values()]
    # What korg itself put back in a run is a note, and no step.
    denied = [seq for seq in state.denials if project.ledger.event(seq).tool != "put_back"]
    return prompts, state.counts, len(denied), summarise(project, state).cost_usd


@pytest.mark.parametrize("record", KINDS)
def test_an_export_has_the_figures_of_its_session_and_keeps_them_when_imported(
    record, folder, korg, tmp_path
):
    record(folder, korg)
    files = exported(folder, tmp_path / "out")
    (tmp_path / "other").mkdir()
    assert files
    with open_project(folder) as here, open_project(tmp_path / "other") as there:
        assert not imported(there, tmp_path / "out").skipped_files
        for session, path in files.items():
            _, counts, _, cost = expected = figures(here, session)
            final = json.loads(path.read_bytes())["final_metrics"]
            totals = [final.get(f"total_{name}_tokens") for name in ("prompt", "completion")]
            assert totals == [counts.usage.input, counts.usage.output]
            assert final.get("total_cost_usd") == cost
            if is_work_session(here, session):
                assert figures(there, f"atif-{session}") == expected
        assert imported(there, tmp_path / "out").events == 0
        assert imported(here, tmp_path / "out").events == 0


def test_private_files_and_secrets_are_withheld_and_the_rest_is_there(folder, korg):
    trajectories.hooked(folder, korg)
    korg("export", "--atif", "--session", "s1", "t.json")
    text = (folder / "t.json").read_text()
    assert SECRET not in text
    assert PRIVATE not in text
    root = json.loads(text)
    calls = [call for step in root["steps"] for call in step.get("tool_calls", ())]
    commands = [call["arguments"].get("command") for call in calls]
    assert commands == [None, "cat debts.csv", "curl x", "sleep 100"]
    assert calls[2]["extra"]["korg"]["result"]["denied"]
    assert calls[3]["extra"]["korg"]["unfinished"]
    assert "Logged in." in [step["message"] for step in root["steps"]]
    [helper] = root["subagent_trajectories"]
    assert helper["steps"][-1]["tool_calls"][0]["arguments"] == {"command": "make"}


def test_a_private_file_is_withheld_however_a_call_spells_it(repo, korg):
    write(repo, {".gitignore": "debts.csv\n", "debts.csv": "old\n"})
    patch = f"*** Begin Patch\n*** Update File: debts.csv\n@@\n+{PRIVATE}\n*** End Patch"
    agent = Agent(repo)
    for tool, args in [
        ("apply_patch", {"command": patch}),
        ("apply_patch", {"patchText": patch}),
        ("apply_patch", {"changes": {str(repo / "debts.csv"): {"unified_diff": PRIVATE}}}),
        ("edit", {"filePath": "debts.csv", "newString": PRIVATE}),
        ("read_files", {"files": [{"path": "debts.csv"}]}),
        ("Bash", {"command": f"cat > debts.csv <<'E'\n{PRIVATE}\nE"}),
    ]:
        agent.post(agent.use(tool, args), PRIVATE)
    agent.post(agent.use("apply_patch", {"command": "*** Begin Patch\n*** Add File: a"}), "SHOWN")
    for form, name in (("--atif", "t.json"), ("--html", "t.html")):
        korg("export", form, path := repo.with_name(name))
        assert PRIVATE not in path.read_text()
        assert "SHOWN" in path.read_text()


def test_a_stored_build_is_withheld_and_its_source_of_the_same_name_is_not(repo, korg):
    write(repo, {".gitignore": "dist\n", "dist/index.js": "1", "src/index.js": "2"})
    agent = Agent(repo)
    agent.step({})
    for path, text in (("dist/index.js", PRIVATE), ("src/index.js", "SHOWN")):
        agent.post(agent.use("Read", {"file_path": str(repo / path)}), text)
    agent.post(agent.use("Read", {"file_path": "~/project/dist/index.js"}), PRIVATE)
    korg("export", "--atif", path := repo.with_name("t.json"))
    assert PRIVATE not in path.read_text()
    assert "SHOWN" in path.read_text()


def test_forgotten_text_stays_forgotten(folder, korg):
    korg("exec", "--", "echo", "the walrus password")
    korg("forget", "--text", "--yes", input="the walrus password")
    korg("export", "--atif")
    assert "walrus" not in (folder / "korg-trajectory.json").read_text()


def test_one_of_several_sessions_must_be_named(folder, korg):
    trajectories.command(folder, korg)
    trajectories.imported(folder, korg)
    assert "--session" in korg("export", "--atif", code=2).stderr
    assert not (folder / "korg-trajectory.json").exists()
