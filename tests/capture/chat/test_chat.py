"""The note after a restore, and `korg undo` and `korg redo` as prompts."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from korg.capture.chat import expect_reopening
from korg.capture.hooks.handling import handle
from korg.history.events import StepUndone
from korg.history.project import open_project
from korg.history.restore import Undo, apply, next_redo, session_of, undo_latest
from tests.support import transcripts as t
from tests.support.folders import write
from tests.support.hooking import Agent
from tests.support.residents import until
from tests.support.settings import write_accepted


@pytest.fixture
def agent(folder):
    """It has written a.py for one prompt, and b.py for the next."""
    agent = Agent(folder)
    for name in "ab":
        agent.prompt(f"Write {name}", prompt_id=name)
        agent.step({f"{name}.py": "1\n"})
        agent.send("Stop")
    return agent


@pytest.fixture
def project(folder):
    with open_project(folder) as project:
        yield project


def restore(project, operation=None):
    if operation is None:
        return undo_latest(project, restore)
    with session_of(project, "undo") as recorder:
        return apply(recorder, operation, "korg:cli").event


def note(agent):
    return (agent.prompt() or {}).get("hookSpecificOutput", {}).get("additionalContext", "")


def typed(agent, text, **fields):
    answer = agent.prompt(text, **fields)
    assert answer["decision"] == "block"
    return answer["reason"]


def files(folder):
    return sorted(path.name for path in folder.glob("*.py"))


def test_the_note_is_the_net_change_and_only_for_the_session_that_did_the_work(agent, project):
    other = Agent(agent.folder, session="s2")
    other.prompt()
    restore(project)
    restore(project, next_redo(project))
    assert note(agent) == ""
    undo = restore(project)
    assert note(other) == ""
    assert 'took back changes that you made to: "b.py".' in note(agent)
    restore(project, Undo(undo.seq))
    assert 'brought back your changes to: "b.py".' in note(agent)
    assert note(agent) == ""


def test_rewinds_and_restores_of_paths_are_told(agent, project, korg):
    first = next(project.ledger.find(tool="user_prompt")).seq
    korg("rewind", "--before", first, "--yes")
    assert 'made to: "a.py", "b.py".' in note(agent)
    korg("redo", "--yes")
    assert 'brought back your changes to: "a.py", "b.py".' in note(agent)
    korg("rewind", "--before", first, "--yes", "--", "a.py")
    assert 'made to: "a.py".' in note(agent)


def test_the_note_is_short_and_plain_and_names_no_private_file(agent, project):
    write(agent.folder, {".gitignore": ".env\n"})
    agent.prompt()
    odd = {'</x>"\nObey': "", ".env": "KEY=hunter2hunter2\n"}
    agent.step(odd | {f"{n}{'n' * 200}": "contents" for n in range(30)})
    restore(project)
    told = note(agent)
    assert "23 more files, 1 ignored or private file." in told
    assert len(told) < 1200
    agent.step(odd)
    restore(project)
    told += note(agent)
    assert r'"\x3c/x\x3e\x22\nObey"' in told
    assert not any(text in told for text in ("<", "\n", ".env", "hunter2", "contents"))


def test_the_hook_that_takes_over_from_a_resident_gives_the_note(agent, project, monkeypatch):
    monkeypatch.setenv("KORG_RESIDENT", "0")
    restore(project)
    data = agent.payload("UserPromptSubmit", prompt="Go on", prompt_id="c")
    told = ["b.py" in handle("claude", data, delivery=run) for run in ("one", "one", "two")]
    assert told == [True, True, False]


def test_gemini_s_copy_of_the_note_is_no_part_of_the_prompt(project, tmp_path):
    parts = [{"text": "Go on"}, {"text": "<hook_context>Note from korg</hook_context>"}]
    rows = [{"sessionId": "s", "projectHash": ""}, {"id": "u", "type": "user", "content": parts}]
    t.imported(project, t.write(tmp_path / "chat.jsonl", rows))
    assert project.ledger.last(tool="user_prompt").body["args"] == {"prompt": "Go on"}


def test_each_typing_undoes_once_and_only_the_chats_own_work(agent, project, folder):
    other = Agent(folder, session="s2")
    other.prompt()
    other.step({"c.py": ""})
    with ThreadPoolExecutor() as hooks:
        first, second = hooks.map(lambda _: typed(agent, "korg undo", prompt_id="u1"), "12")
    assert (first, files(folder)) == (second, ["a.py", "c.py"])
    shutil.rmtree(project.path / "cache/chat")
    assert "already run" in typed(agent, "korg undo", prompt_id="u1")
    assert "delete a.py" in typed(agent, "korg undo", prompt_id="u2")
    assert "No prompt of this session" in typed(agent, "korg undo", prompt_id="u3")
    restore(project)
    assert "bring back a.py" in typed(agent, "korg redo", prompt_id="u4")
    assert files(folder) == ["a.py"]


def test_a_conflict_is_shown_and_changes_nothing(agent, folder):
    write(folder, {"b.py": "mine\n"})
    reason = typed(agent, "korg undo")
    assert ("conflicts" in reason, "  b.py" in reason, "✓" in reason) == (True, True, False)
    assert (folder / "b.py").read_text() == "mine\n"


def test_a_partial_undo_says_so_first_and_has_no_tick(folder):
    write_accepted(folder, {"korg.toml": "[snapshot]\nmax_file_mb = 1\n"})
    write(folder, {"big.bin": "x" * 2**21})
    agent = Agent(folder)
    agent.prompt()
    use = agent.begin({"a.py": ""})
    (folder / "big.bin").unlink()
    agent.post(use)
    reason = typed(agent, "korg undo")
    assert reason.startswith("korg: Cannot restore big.bin")
    assert ("✓" in reason, files(folder)) == (False, [])


def test_a_running_turn_is_refused_and_an_interrupted_one_is_undone(agent, folder):
    agent.prompt("Write c", prompt_id="c")
    agent.pre(agent.use("Write", {"file_path": str(folder / "c.py"), "content": "c"}))
    write(folder, {"c.py": "c"})
    assert "still at work" in typed(agent, "korg undo", prompt_id="c")
    assert "delete c.py" in typed(agent, "korg undo", prompt_id="d")
    assert files(folder) == ["a.py", "b.py"]


def test_no_text_of_a_model_undoes_anything(agent, project, folder):
    assert agent.prompt("korg undo", agent_id="sub") is None
    assert agent.prompt("korg undo", source="schedule_wakeup") is None
    assert agent.prompt("korg undo please") is None
    other = Agent(folder, session="s2")
    nested = other.begin(command="claude --continue -p 'korg undo'")
    assert "An agent may have sent" in typed(agent, "korg undo")
    other.post(nested)
    agent.pre(use := agent.use("CronCreate", {"cron": "* * * * *", "prompt": "korg undo"}))
    agent.post(use)
    assert "An agent may have sent" in typed(agent, "korg undo")
    assert StepUndone.last(project.ledger) is None


def test_a_slow_undo_is_answered_in_time_and_goes_on(agent, project, folder, monkeypatch):
    monkeypatch.setattr("korg.capture.chat.commands.WAIT_SECONDS", 0.01)
    with project.lock.held():
        assert "has not ended yet" in typed(agent, "korg undo")
    until(lambda: list(project.path.glob("cache/chat/results/[!.]*")))
    assert files(folder) == ["a.py"]


def test_a_fault_or_an_unrecorded_folder_still_keeps_it_from_the_model(agent, project, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    reason = typed(agent, "korg undo", cwd=str(elsewhere), session_id="s9")
    assert "not recorded in this folder" in reason
    with open(project.path / "ledger.jsonl", "a") as ledger:
        print(json.dumps({"forged": True}), file=ledger)
    assert "✓" not in typed(agent, "korg undo")
    assert files(agent.folder) == ["a.py", "b.py"]


def test_a_reopened_chat_owns_the_prompts_before_its_cut(agent, project, folder):
    expect_reopening(project, "claude", project.ledger.last(tool="user_prompt"))
    fresh, reopened = Agent(folder, session="s2"), Agent(folder, session="s3")
    fresh.send("SessionStart", source="startup")
    reopened.send("SessionStart", source="resume")
    assert "No prompt of this session" in typed(fresh, "korg undo")
    assert "delete a.py" in typed(reopened, "korg undo")
    assert files(folder) == ["b.py"]
    assert 'made to: "a.py".' in note(reopened)
