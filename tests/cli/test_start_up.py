"""Short commands load little, and read no more of a long history than of a short one."""

import os
import re
import subprocess
import sys

import pytest

from korg.history.project.projects import Project
from korg.history.read.timeline import Timeline
from korg.history.record import size
from korg.history.record.calls import Call
from korg.history.sessions import status
from korg.ledger import journal
from korg.ledger.events import GAP, REWIND, Draft
from tests.support.folders import write
from tests.support.histories import AGENT, edit, json_of, session

HEAVY = {"pygit2", "httpx", "textual", "tomlkit", "pygments", "asyncio", "ssl", "multiprocessing"}
HEAVY |= {"starlette", "mcp", "pydantic", "re2", "tree_sitter_bash", "numpy"}
HEAVY |= {"typer", "rich.console", "rich.text", "subprocess", "tomllib", "genai_prices"}
HEAVY |= {"korg.runtime", "korg.history.record.recorder", "korg.workspace.scan.folder"}


def test_short_commands_load_no_heavy_library(korg, folder, home):
    (home / ".claude").mkdir()
    korg("setup", "claude")
    with session(folder) as recorder:
        recorder.prompt("Go")
        edit(recorder, {"a": "one"})
        edit(recorder, {"a": "two"})
    korg("gc")
    korg("prompts")
    for name in ("status", "log", "prompts", "sessions"):
        spared = (
            set() if name == "status" else {"tree_sitter", "korg.capture.hooks", "korg.settings"}
        )
        command = [sys.executable, "-v", "-P", "-m", "korg", name]
        terminal = os.environ | {"FORCE_COLOR": "1", "COLUMNS": "400"}
        done = subprocess.run(
            command, cwd=folder, env=terminal, capture_output=True, text=True, check=True
        )
        lines = done.stderr.splitlines()
        loaded = {line.split("'")[1] for line in lines if line.startswith("import '")}
        assert f"korg.cli.{name}" in loaded
        assert loaded & (HEAVY | spared) == set()


def test_status_loads_only_the_parts_of_agents_that_are_set_up(korg, folder, home):
    def loads(module):
        command = [sys.executable, "-v", "-P", "-m", "korg", "status"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        return re.findall(f"import '({module})'", done.stderr)

    parts = r"korg\.agents\.(?:\w+\.)?(?:setup|hooks)"
    assert loads(parts) == []
    (home / ".claude").mkdir()
    korg("setup", "claude")
    assert loads(r"korg\.agents\.\w+\.setup") == ["korg.agents.claude.setup"]


def test_a_store_of_many_files_is_not_walked(korg, folder, monkeypatch):
    with session(folder) as recorder:
        edit(recorder, {"a": "one"})
        project = recorder.project
    assert json_of(korg, "status")["disk_measured"] is None
    write(project.path / "blobs", {str(n): "." * 1000 for n in range(size.QUICK_FILES)})
    size.forget_size(project)
    assert "about 1." in korg("status").stdout
    monkeypatch.setattr(Project, "disk_bytes", pytest.fail)
    total, measured = size.size_at_a_glance(project)
    assert total > 1000 * size.QUICK_FILES
    assert measured


@pytest.fixture
def reads(monkeypatch):
    """The seqs of the events that were read from the ledger's file."""
    seqs, events_at = [], journal.events_at

    def counted(*args):
        events = events_at(*args)
        seqs.extend(event.seq for event in events)
        return events

    monkeypatch.setattr(journal, "events_at", counted)
    return seqs


def test_old_gaps_are_counted_without_being_read(folder, reads, monkeypatch):
    monkeypatch.setattr(status, "_LONGEST_LAPSE_SECONDS", 0)
    with session(folder, "alive") as recorder:
        running = recorder.start(Call(AGENT, "Bash", {})).start
        with session(folder, "dead") as dead:
            gaps = [dead.start(Call(AGENT, "Bash", {})).start.seq for _ in range(5)]
            gaps += [dead.ledger.append(Draft(GAP, {"reason": "lost"})).seq for _ in range(5)]
        reads.clear()
        assert status.gaps_and_running(recorder.project) == (gaps, [running.seq])
        assert reads == [gaps[4], running.seq]


def test_old_rewinds_are_read_only_when_asked_about(folder, reads):
    with session(folder) as recorder:
        ledger, abandoned = recorder.ledger, []
        for _ in range(10):
            abandoned.append(recorder.prompt("Try").seq)
            tip = ledger.append(Draft(REWIND, {"target_seq_id": abandoned[-1] - 1}))
        reads.clear()
        timeline = Timeline(ledger)
        assert next(timeline.find(newest_first=True)).seq == tip.seq
        assert set(reads) == {tip.seq}
        live = [seq for seq in range(1, tip.seq + 1) if seq not in abandoned]
        assert [seq for seq in range(tip.seq + 1) if timeline.is_live(seq)] == live
        assert [event.seq for event in Timeline(ledger).find()] == live
