import shutil

import pytest
from msgspec import to_builtins

from korg.board import rows
from korg.board.shapes.ledger import Filter, Page
from korg.errors import KorgError
from korg.history.project.projects import project_at
from korg.history.project.stores import detach_store
from korg.history.record.calls import Call, EventContext
from korg.text import printable
from tests.support.boards import captured_session, recorded_campaign
from tests.support.histories import AGENT, call, session
from tests.support.projects import ledger_path


def seqs(page):
    return sorted(row.seq for row in page.rows)


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def all_pages(board, wanted, limit):
    found, before = [], None
    while True:
        page = board.rows(wanted, before, limit)
        found, before = seqs(page) + found, page.older
        if before is None:
            return found


def test_reading_a_folder_without_history_creates_nothing_and_notices_when_it_begins(
    board, folder, home
):
    assert (board.tip(), board.rows(), board.sessions()) == (0, Page(), [])
    assert (board.chain().state, board.swarm().session) == ("empty", None)
    assert board.capabilities().mode == "balanced"
    with pytest.raises(KorgError, match="recorded nothing"):
        board.detail(1)
    assert not [*home.iterdir(), *folder.iterdir()]
    captured = captured_session(folder)
    assert board.tip() == captured.hostile


def test_a_history_that_is_detached_gives_way_to_the_new_one(board, folder):
    recorded_campaign(folder, "same-name")
    assert board.swarm().kind == "campaign"
    detach_store(project_at(folder))
    assert board.tip() == 0
    captured_session(folder, "same-name")
    assert (board.swarm().kind, board.swarm().steps) == ("", 3)


def test_a_running_step_gives_way_to_its_close_and_effects_name_that_row(board, folder):
    with session(folder) as recorder:
        step = recorder.start(Call(AGENT, "Task", {"description": "delegate"}))
        child = call(recorder, "Read", under=step.start)
        *_, running, effect = board.rows().rows
        assert (running.trouble, effect.parent, effect.lines) == ("running", running.seq, "└ ")
        close = recorder.finish(step, {}, True, 1)
    by_seq = {row.seq: row for row in board.rows().rows}
    assert step.start.seq not in by_seq
    assert (by_seq[close.seq].started, by_seq[child.seq].parent) == (step.start.seq, close.seq)
    assert board.rows(Filter(text="Read")).rows[0].parent == close.seq


def test_pages_of_any_size_hold_each_row_once_and_filters_narrow_them(board, folder):
    run, captured = recorded_campaign(folder), captured_session(folder)
    whole = board.rows()
    assert whole.older is None
    assert {row.parent for row in whole.rows} <= {None, *seqs(whole)}
    for limit in (1, 7, len(whole.rows)):
        assert all_pages(board, Filter(), limit) == seqs(whole)
    assert seqs(board.rows(Filter(failed=True))) == [run.failure, run.denial, captured.failure]
    assert seqs(board.rows(Filter(captured.session, changes=True))) == [captured.edit]
    assert seqs(board.rows(Filter(text="ASSERTIONERROR"))) == [run.failure]


def test_a_search_reads_blobs_and_goes_on_where_its_time_ran_out(board, folder, monkeypatch):
    with session(folder) as recorder:
        found = call(recorder, "Bash", result={"output": "x" * 5000 + "needle"})
        for _ in range(3):
            call(recorder, "Bash")
    monkeypatch.setattr(rows, "SEARCH_SECONDS", -1)
    assert board.rows(Filter(text="needle")) == Page([], board.tip())
    assert all_pages(board, Filter(text="needle"), 200) == [found.seq]


def test_sessions_are_listed_newest_first_with_their_status(board, folder, monkeypatch):
    recorded_campaign(folder), captured_session(folder)
    with session(folder, "live") as recorder:
        call(recorder, "Bash", {"command": "make"})
        assert [(each.session, each.title, each.status) for each in board.sessions()] == [
            ("live", "Bash make", "running"),
            ("claude-1", "Write down what we learned", "idle"),
            ("campaign-1", "Fix add in calc.py and document it", "succeeded"),
        ]
    monkeypatch.setattr("korg.board.board.SESSIONS_SHOWN", 2)
    assert len(board.sessions()) == 2


def test_foreign_text_and_odd_values_come_out_printable(board, folder):
    odd = "\x1b[2J\u202e"
    with session(folder, f"s{odd}") as recorder:
        recorder.prompt(odd, {"kind": [odd]})
        for tool in (odd, "llm_inference", "session_complete"):
            args = {odd: odd, "prompt_tokens": odd}
            result = {"summary": [odd], "stop": {odd: 1}, "completion_tokens": 1.5}
            recorder.call(Call(odd, tool, args, EventContext(tags={"persona": odd})), result)
    [listed] = board.sessions()
    views = [listed, board.rows(Filter(listed.session)), board.swarm(listed.session)]
    assert (len(views[1].rows), views[2].steps, views[2].model_calls) == (4, 1, 1)
    views += [board.detail(row.seq) for row in views[1].rows]
    texts = list(strings(to_builtins(views)))
    assert r"\x1b[2J\u202e" in texts
    assert texts == [printable(text) for text in texts]


def test_a_damaged_ledger_is_read_up_to_the_damage(board, folder):
    run = recorded_campaign(folder)
    assert board.swarm().candidates
    ledger_path().write_bytes(ledger_path().read_bytes().replace(b'"denied"', b'"denier"'))
    assert board.tip() == seqs(board.rows())[-1] == run.denial - 1
    assert (board.swarm().candidates, board.swarm().status) == ([], "interrupted")


def test_erased_blobs_leave_the_views_standing(board, folder):
    recorded_campaign(folder, task="Fix add. " * 200)
    shutil.rmtree(ledger_path().with_name("blobs"))
    assert "is not in the store" in board.swarm().task
    assert "is not in the store" in board.detail(board.sessions()[0].seq).args
