"""A large file is parsed by a second process. Here every file counts as large."""

import pytest

from korg.agents.identity import fingerprint
from korg.capture.importing import importer, reader
from korg.capture.importing.importer import Importer, import_paths
from korg.history.project.stores import open_project
from korg.ledger.reading import MAX_JSON_BYTES
from tests.support import transcripts as t
from tests.support.blobs import unpack

SECRET = "hunter2hunter2"


@pytest.fixture(autouse=True)
def only_the_reader_parses(monkeypatch):
    monkeypatch.setattr(reader, "_LARGE_BYTES", 0)
    monkeypatch.setattr(importer, "portions", None)


def long_session(path):
    """More than one portion, as its outputs pass 2 MiB."""
    rows = [t.asks("Count the llamas", uuid="row1")]
    for n in range(60):
        output = f"DB_PASSWORD={SECRET}\n{n} passed in 0.1s\n" + "llama " * 8000
        rows += [t.uses(f"m{n}", f"u{n}", args={"command": "pytest"}), t.returns(f"u{n}", output)]
    return t.write(path, [*rows, {"type": "novel"}, t.uses("last", "never-answered")])


def recorded(project):
    return [
        (event.session, event.parent, event.metadata["tags"], unpack(project.ledger, event.body))
        for event in t.events(project)
    ]


def test_it_records_what_one_process_does(project, tmp_path, monkeypatch):
    path = long_session(tmp_path / "s1.jsonl")
    sub_agent = [t.asks("Shear", agentId="1"), t.says("m99", "Shorn.", agentId="1")]
    t.write(tmp_path / "s1/subagents/agent-1.jsonl", sub_agent)
    counts = t.imported(project, path)
    assert (counts.events, counts.unknown.total()) == (125, 1)
    assert SECRET not in str(recorded(project))
    again = t.imported(project, path)
    assert (again.events, again.already_recorded) == (0, 125)

    (other := tmp_path / "other").mkdir()
    monkeypatch.setattr(reader, "_LARGE_BYTES", 2**40)
    monkeypatch.setattr(importer, "portions", reader.portions)
    with open_project(other) as alone:
        assert t.imported(alone, path) == counts
        assert recorded(alone) == recorded(project)


def test_an_open_call_and_half_a_line_wait(project, tmp_path):
    path = tmp_path / "s1.jsonl"
    path.write_text(t.lines(t.claude_turn()[:3]) + '{"type": "us')
    assert t.imported(project, path, final=False).waiting.total() == 2


def test_a_value_too_deep_to_hand_over_is_skipped(project, tmp_path):
    rows = t.lines([t.asks("Dig"), t.uses("m1", "u1", args={"hole": "HERE"}), t.returns("u1")])
    path = tmp_path / "s1.jsonl"
    path.write_text(rows.replace('"HERE"', "[" * 600 + "]" * 600))
    counts = t.imported(project, path)
    assert (counts.events, counts.unknown) == (2, {"claude-transcript: nested too deeply": 1})


def test_a_file_that_turns_unreadable_is_skipped_and_the_next_is_read(project, tmp_path):
    bad = t.write(tmp_path / "a.jsonl", [t.asks("Dig", sessionId="s0")])
    with bad.open("ab") as file:
        file.truncate(file.tell() + MAX_JSON_BYTES + 1)
    counts = t.imported(project, bad, t.write(tmp_path / "b.jsonl", t.claude_turn()))
    assert "it has a line of more than" in counts.skipped_files[str(bad)]
    assert counts.events == 4


def test_an_import_whose_reader_is_killed_fails_and_can_be_resumed(project, tmp_path):
    path, first = long_session(tmp_path / "s1.jsonl"), Importer(project, final=True)
    first.progress = lambda name, offset: first._reader._running[1].kill()
    with pytest.raises(ChildProcessError):
        import_paths(first, [path])
    rest = t.imported(project, path)
    assert 0 < rest.already_recorded == first.counts.events
    assert len(t.events(project)) == first.counts.events + rest.events == 123


def test_a_session_without_an_id_is_named_as_one_process_names_it(project, tmp_path, monkeypatch):
    row = {"result": {"response": {"userResponse": {"message": "Count the llamas"}}}}
    path = t.write(tmp_path / "grok.jsonl", [row])
    [session] = t.imported(project, path).sessions
    assert fingerprint(row) not in session

    monkeypatch.setattr(reader, "_LARGE_BYTES", 2**40)
    monkeypatch.setattr(importer, "portions", reader.portions)
    assert t.imported(project, path).events == 0
