import hashlib
import json
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest

from korg.capture.importing.importer import past_sessions
from korg.errors import Refusal
from korg.history.events import FilesChanged
from korg.history.read.states import state_at
from korg.history.restore.rewind import target_after, target_before
from korg.history.sessions.prompt_list import newest_prompts
from korg.ledger.events import Draft
from tests.support import transcripts as t
from tests.support.hooking import Agent

SNAPSHOT = {"after": {"tree": "1" * 40, "private": "2" * 40, "meta": "3" * 40}}


def test_an_import_outlives_its_source_and_keeps_its_times(korg, project, tmp_path):
    path = t.write(tmp_path / "in/s1.jsonl", [*t.claude_turn(), {"type": "\x1b[31mnovel"}])
    (tmp_path / "in/notes.txt").write_text("Llamas.\n")
    done = korg("import", path.parent, "--json")
    report = json.loads(done.stdout)
    assert (report["sessions"], report["events"], report["skipped"]) == (1, 4, 1)
    assert "notes.txt: it is in no format" in done.stderr
    assert "1 of claude-transcript: \\x1b[31mnovel" in done.stderr
    path.unlink()
    first = korg("log").stdout.splitlines()[-4]
    assert "2026-03-04T05:06:07.890000Z" in first
    assert "Count the llamas" in first
    assert "no snapshot" in first
    assert "imported and has no snapshot" in korg("rewind", "--seq", 4, code=1).stderr
    assert "Imported sessions have no snapshots" in korg("rewind", code=2).stderr


def test_a_named_file_that_is_skipped_makes_the_import_partial(korg, tmp_path):
    path = t.write(tmp_path / "s1.jsonl", t.claude_turn())
    (other := tmp_path / "notes.txt").write_text("Llamas.\n")
    assert "Imported 4 events" in korg("import", path, other, code=1).stdout


def test_standard_input_is_imported_or_refused_by_name(korg):
    assert "Imported 4 events" in korg("import", "-", input=t.lines(t.claude_turn())).stdout
    assert "Cannot import standard input" in korg("import", "-", input="llamas\n", code=2).stderr


def test_follow_records_until_it_is_interrupted(project, tmp_path):
    (watched := tmp_path / "in").mkdir()
    command = [sys.executable, "-P", "-m", "korg", "import", "--follow", "--json", watched]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=project.root, **pipes) as process:
        assert b"following" in process.stderr.readline()
        t.write(watched / "s1.jsonl", t.claude_turn())
        assert b"imported 4 events" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert json.load(process.stdout)["events"] == 4
    assert process.returncode == 0


def test_a_pipe_is_recorded_while_it_is_open(project):
    command = [sys.executable, "-P", "-m", "korg", "import", "-"]
    with subprocess.Popen(command, cwd=project.root, stdin=subprocess.PIPE, text=True) as process:
        print(t.lines(t.claude_turn()), file=process.stdin, flush=True)
        while len(t.events(project)) < 3:
            assert process.poll() is None
            time.sleep(0.05)
    assert len(t.events(project)) == 4


def test_all_finds_this_projects_sessions_only(korg, project, home):
    root, rollouts = project.root, home / ".codex/sessions/2026/03/04"
    (root / "vendor/.git").mkdir(parents=True)
    for name, cwd in {"a": root / "src", "b": f"{root}-2", "c": root / "vendor"}.items():
        t.write(home / f".claude/projects/{name}/s1.jsonl", t.claude_turn(cwd=str(cwd)))
        meta = t.codex_row("session_meta", id=name, cwd=str(cwd))
        t.write(rollouts / f"rollout-{name}.jsonl", [meta, *t.codex_turn()])
    for name, cwd in {"a": root, "b": root.parent}.items():
        chat = t.gemini_chat(hashlib.sha256(bytes(cwd)).hexdigest())
        t.write(home / f".gemini/tmp/{name}/chats/session-1.jsonl", chat)
    assert [str(path.relative_to(home)) for path in past_sessions(root)] == [
        ".claude/projects/a/s1.jsonl",
        ".codex/sessions/2026/03/04/rollout-a.jsonl",
        ".gemini/tmp/a/chats/session-1.jsonl",
    ]
    assert json.loads(korg("import", "--all", "--json").stdout)["sessions"] == 3


def refused(ledger, event):
    for target in (target_after, target_before):
        with pytest.raises(Refusal, match="has no snapshot"):
            target(ledger, event.seq)


@pytest.mark.parametrize("session", ["korg", "claude-s1"])
def test_what_no_hook_watched_is_no_rewind_target(project, tmp_path, session):
    project.ledger.append(
        Draft(FilesChanged.TYPE, SNAPSHOT, session, timestamp="2026-01-01T00:00:00Z")
    )
    t.imported(project, t.write(tmp_path / "s1.jsonl", t.claude_turn()))
    assert len(t.events(project)) == 4
    for event in t.events(project):
        refused(project.ledger, event)
    assert list(newest_prompts(project)) == []


def test_a_model_turn_is_a_rewind_target_unless_it_was_read_late(project, folder, tmp_path):
    def says(name):
        return t.says(name, name, timestamp=datetime.now(UTC).isoformat())

    agent = Agent(folder)
    agent.prompt()
    before_the_step = says("m1")
    agent.step({"a": "1"})
    after_the_step = says("m2")
    agent.begin()
    t.imported(project, t.write(tmp_path / "s1.jsonl", [before_the_step, after_the_step]))
    late, timely = t.events(project)
    refused(project.ledger, late)
    state = state_at(project.ledger, project.ledger.id)
    assert target_before(project.ledger, timely.seq).snapshot == state


def test_the_usage_line_has_paired_brackets(korg):
    assert "korg import [OPTIONS] [PATH...]\n" in korg("import", "--help").stdout
