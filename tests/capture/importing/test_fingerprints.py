"""No hash that an import makes of a text reaches the ledger, where it would confirm a guess."""

import hashlib
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from korg.agents import identity
from korg.capture.importing.importer import STDIN
from tests.support import transcripts as t
from tests.support.trajectories import delegates, saved, trajectory

PROMPT = "Count the llamas"
SAID = [{"role": "user", "type": "message", "content": [{"type": "input_text", "text": PROMPT}]}]
# None of these names its session.
ROWS = {
    "claude": {"type": "user", "message": {"role": "user", "content": PROMPT}},
    "codex-ws": {"direction": "out", "frame": {"type": "response.create", "input": SAID}},
    "cursor": {"role": "user", "message": {"content": [{"type": "text", "text": PROMPT}]}},
    "grok": {"result": {"response": {"userResponse": {"message": PROMPT}}}},
    "journal": {"seq_id": 1, "tool_name": "user_prompt", "args": {"prompt": PROMPT}},
    "atif": trajectory(session=None),
}


@pytest.fixture
def made(monkeypatch):
    """Every fingerprint that is made during the test."""
    made = set()

    def sha256(data):
        made.add((digest := hashlib.sha256(data)).hexdigest()[:16])
        return digest

    monkeypatch.setattr(identity, "hashlib", SimpleNamespace(sha256=sha256))
    return made


@pytest.fixture
def piped(project, monkeypatch):
    def piped(row):
        read, write = os.pipe()
        with open(write, "w") as file:
            file.write(t.lines([row]))
        with open(read) as file:
            monkeypatch.setattr(sys, "stdin", file)
            return t.imported(project, Path(STDIN))

    return piped


def stored(project, fingerprints):
    text = "".join(path.read_text() for path in project.path.glob("ledger.jsonl*"))
    return {each for each in fingerprints if each in text}


@pytest.mark.parametrize("form", ROWS)
def test_a_session_without_an_id_is_not_named_by_a_plain_hash(project, piped, made, form):
    [session] = piped(ROWS[form]).sessions
    assert session.startswith(form)
    assert made
    assert not stored(project, made)
    assert piped(ROWS[form]).events == 0


@pytest.mark.parametrize("form", ["claude", "codex-ws", "grok", "journal"])
def test_what_was_stored_under_plain_hashes_is_not_recorded_again(
    project, piped, made, monkeypatch, form
):
    with monkeypatch.context() as as_released:
        as_released.setattr(type(project.ledger), "disguised", lambda _, name: name)
        [session] = piped(ROWS[form]).sessions
    assert session[-16:] in made
    assert piped(ROWS[form]).events == 0


def test_a_sub_agent_without_an_id_is_not_named_by_a_plain_hash(project, tmp_path, made):
    saved(tmp_path / "in/child.json", trajectory(session="c"))
    main = saved(tmp_path / "in/main.json", trajectory(delegates(trajectory_path="child.json")))
    t.imported(project, main)
    assert any("/" in event.agent for event in t.events(project))
    assert not stored(project, made)


def test_no_real_transcript_leaves_a_plain_hash(project, public_data, made):
    folders = [public_data / name for name in ("clients", "adapters", "ledger-v1")]
    assert t.imported(project, *folders).events
    assert not stored(project, made)
