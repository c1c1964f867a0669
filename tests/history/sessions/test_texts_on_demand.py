"""Texts are read only for the events asked for, and parsed only for a reader that uses them."""

import os

from korg.history.events import AgentToolCall
from korg.history.read import Query, list_entries
from korg.history.record.calls import Call
from korg.history.sessions.reading import read_session
from korg.ledger import texts
from korg.ledger.events import INFERENCE, TOOL_CALL, Draft
from tests.history.recordings import SHELL, session, step


def test_counting_a_session_parses_no_text(folder, monkeypatch):
    with session(folder) as recorder:
        think = Call("agent:a@1", INFERENCE, {"prompt_tokens": 5})
        reply = recorder.call(think, {"text": "I will look.", "completion_tokens": 2})
        # With such a key, the whole result is one text.
        odd = recorder.call(think, {"an odd key": 1, "completion_tokens": 3})
        recorder.call(SHELL, {"output": "nothing to do"})
        step(recorder, {"a": "1"})
        parsed, opened = [], texts.opened
        monkeypatch.setattr(
            texts, "opened", lambda e, o: parsed.append(e["seq_id"]) or opened(e, o)
        )
        state = read_session(recorder.project, recorder.session)
        assert (state.counts.steps, state.counts.tokens, state.paths) == (2, 15, {"a"})
        assert parsed == [odd.seq]
        read = AgentToolCall.of(recorder.ledger.event(reply.seq), recorder.ledger)
        assert read.result["text"] == "I will look."


def test_an_event_keeps_its_texts_once_it_is_read(folder):
    with session(folder) as recorder:
        event = recorder.ledger.event(recorder.call(SHELL, {"output": "nothing to do"}).seq)
        os.unlink(recorder.ledger.texts.path)
        assert (event.result["output"], event.absent) == ("nothing to do", {})
        assert recorder.ledger.event(event.seq).absent


def test_a_listing_of_the_latest_entries_reads_only_their_texts(folder, monkeypatch):
    with session(folder) as recorder:
        with recorder.ledger.batch() as batch:
            for number in range(1500):
                fields = {"tool_name": "Bash", "args": {"command": f"count {number}"}}
                batch.add(Draft(TOOL_CALL, fields, recorder.session))
        inode, sizes, pread = recorder.ledger.texts.path.stat().st_ino, [], os.pread

        def counted(fd, size, offset):
            sizes.append(size * (os.fstat(fd).st_ino == inode))
            return pread(fd, size, offset)

        monkeypatch.setattr(os, "pread", counted)
        entries = list(list_entries(recorder.project, Query(limit=20)))
        assert entries[-1].call.tool_args.command == "count 1499"
        assert 0 < sum(sizes) < recorder.ledger.texts.size() / 4
