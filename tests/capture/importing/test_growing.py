import os
import shutil

from korg.agents.identity import call_id, numbered, prompt_key
from korg.agents.registry import agent_named
from korg.capture.importing.importer import Follower, Importer, sync_transcript
from korg.ledger.events import INFERENCE, PROMPT, STEP_STARTED, Draft, start_id
from tests.ledger.stores import call, checked
from tests.support import transcripts as t
from tests.support.transcripts import asks, imported, says, write

TURN = [(PROMPT, None), (INFERENCE, 0), ("Bash", 1), (INFERENCE, 1)]


def sync(project, path, final=False):
    return sync_transcript(project, agent_named("claude", "transcripts"), path, final=final)


def test_half_a_last_line_is_added_once_it_is_whole(project, tmp_path):
    path = tmp_path / "s1.jsonl"
    assert sync(project, path).events == 0
    path.write_text(t.lines(t.claude_turn())[:-30])
    counts = sync(project, path, final=True)
    assert (counts.events, counts.waiting.total(), counts.unknown) == (3, 1, {})
    t.write(path, t.claude_turn())
    assert [sync(project, path).events for _ in range(2)] == [1, 0]
    assert t.outline(project) == TURN
    assert t.events(project)[1].result == {"completion_tokens": 6, "text": "Counting."}


def test_a_call_waits_for_its_result_until_the_file_is_old(project, tmp_path):
    path = t.write(tmp_path / "s1.jsonl", t.claude_turn()[:3])
    assert t.imported(project, path, final=None).waiting.total() == 1
    os.utime(path, (0, 0))
    assert [t.imported(project, path, final=None).events for _ in range(2)] == [1, 0]
    assert (project.ledger.last().success, project.ledger.last().result) == (
        False,
        {"unfinished": True},
    )
    t.imported(project, t.write(path, t.claude_turn()[:4]))
    assert project.ledger.last().result == {"output": "12"}


def test_what_hooks_recorded_or_began_is_left_to_them(project, tmp_path):
    ledger, session = project.ledger, "claude-s1"
    prompt = ledger.append(call(session=session, source_id=numbered(prompt_key("", "p1"), 1)))
    start = ledger.append(Draft(STEP_STARTED, {}, session, source_id=start_id(call_id("u1"))))
    path = t.write(tmp_path / "s1.jsonl", t.claude_turn())
    assert sync(project, path).waiting.total() == 1
    assert [(e.tool, e.parent) for e in t.events(project)] == [
        (INFERENCE, prompt.seq),
        (INFERENCE, start.seq + 1),
    ]
    ledger.append(Draft("Gap", {"started": start.seq}, session))
    assert sync(project, path).events == 1
    assert ledger.last().tool == "Bash"


def test_the_cursor_saves_reading_and_nothing_depends_on_it(project, tmp_path):
    path = t.write(tmp_path / "s1.jsonl", [*t.claude_turn(), {"type": "novel"}])
    assert sync(project, path).unknown.total() == 1
    again = sync(project, path)
    assert (again.already_recorded, again.unknown) == (1, {})
    [cursor] = (project.path / "cache" / "import").iterdir()
    assert b"llamas" not in cursor.read_bytes()
    shutil.rmtree(cursor.parent)
    again = sync(project, path)
    assert (again.events, again.already_recorded) == (0, 4)
    t.write(path, [t.asks("A rewritten file" * 200, "p2"), *t.claude_turn()])
    assert sync(project, path).events == 1


def test_following_sees_new_files_and_a_sub_agent_that_writes_alone(project, tmp_path):
    path = t.write(tmp_path / "s1.jsonl", t.claude_turn())
    sub = t.write(tmp_path / "s1/subagents/agent-1.jsonl", [t.asks("Shear", agentId="1")])
    follower = Follower(importer := Importer(project, final=False, resuming=True))
    for _ in range(2):
        follower.look([path])
    t.write(sub, [t.asks("Shear", agentId="1"), t.says("m9", "Shorn.", agentId="1")])
    follower.look([path])
    assert importer.counts.events == 6


def test_an_import_of_many_batches_is_whole_and_adds_nothing_again(project, tmp_path, monkeypatch):
    monkeypatch.setattr("korg.capture.importing.portions._BATCH", 150)
    rows = []
    for n in range(120):
        rows += [asks("Go on", None, uuid=f"row{n}"), says(f"m{n}", f"{n} " * (n % 7 * 90))]
    path = write(tmp_path / "s1.jsonl", rows)
    assert imported(project, path).events == 240
    assert len(checked(project.path)) == 241
    again = imported(project, path)
    assert (again.events, again.already_recorded) == (0, 240)
