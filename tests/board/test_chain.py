import json

import pytest

from korg.history.project.projects import project_at
from korg.history.proof.verification import verify_project
from korg.ledger.reading import line_entry
from tests.support.boards import captured_session
from tests.support.histories import call, session
from tests.support.projects import change_text, eventually, ledger_path, texts_path


def settled(board):
    return eventually(lambda: (chain := board.chain()).state != "verifying" and chain)


def lines():
    return ledger_path().read_bytes().splitlines(keepends=True)


def head_path():
    return ledger_path().with_name("head.json")


def edit_content():
    ledger_path().write_bytes(b"".join(lines()).replace(b'"Bash"', b'"Dash"'))


def edit_text():
    change_text(b"make lint", b"make mint")


def edit_signature():
    signature = json.loads(lines()[3])["event_sig"].encode()
    ledger_path().write_bytes(b"".join(lines()).replace(signature, signature[::-1]))


def cut_the_end():
    ledger_path().write_bytes(b"".join(lines()[:-1]))


def drop_a_line():
    ledger_path().write_bytes(b"".join(lines()[:3] + lines()[4:]))


def add_a_line():
    ledger_path().write_bytes(b"".join(lines()) + b"not an event\n")


def tear_a_line():
    ledger_path().write_bytes(b"".join(lines()) + b'{"seq_id":')


def add_blank_lines():
    ledger_path().write_bytes(b"\n".join(lines()))


def delete_the_head():
    head_path().unlink()


def delete_the_ledger():
    ledger_path().unlink()


@pytest.mark.parametrize(
    ("harm", "state"),
    [
        (edit_content, "invalid"),
        (edit_text, "invalid"),
        (edit_signature, "invalid"),
        (cut_the_end, "invalid"),
        (drop_a_line, "invalid"),
        (add_a_line, "invalid"),
        (delete_the_head, "invalid"),
        (delete_the_ledger, "invalid"),
        (tear_a_line, "valid"),
        (add_blank_lines, "valid"),
    ],
)
def test_a_change_to_a_verified_ledger_is_judged_as_korg_verify_does(board, folder, harm, state):
    captured_session(folder)
    assert settled(board).state == "valid"
    kept = {path: path.read_bytes() for path in (ledger_path(), head_path(), texts_path())}
    with project_at(folder) as project:
        harm()
        chain, verdict = settled(board), verify_project(project)
    assert (chain.state, chain.checked) == (state, verdict.event_count)
    assert set(chain.problems) <= set(verdict.errors)
    assert bool(chain.problems) == bool(verdict.errors)
    for path, data in kept.items():
        path.write_bytes(data)
    assert settled(board).state == "valid"


def test_each_event_is_checked_once_and_none_is_valid_before_that(board, folder, monkeypatch):
    checked, real = [], line_entry
    monkeypatch.setattr(
        "korg.board.chain.line_entry", lambda *line: checked.append(line) or real(*line)
    )
    with session(folder) as recorder:
        for _ in range(10):
            event = call(recorder, "Bash")
            chain = board.chain()
            assert chain.total == event.seq
            assert chain.state == "verifying" or chain.checked == event.seq
    assert (settled(board).state, settled(board).signers) == ("valid", [event.signer])
    assert len(checked) == event.seq


def test_an_edit_cannot_hide_behind_an_append(board, folder):
    captured_session(folder)
    assert settled(board).state == "valid"
    edit_signature()
    with session(folder) as recorder:
        call(recorder, "Bash")
    chain = eventually(lambda: (chain := board.chain()).state == "invalid" and chain)
    assert "seq 4: event_sig" in chain.problems[0]


def test_a_head_that_lags_is_valid(board, folder):
    captured_session(folder)
    old = head_path().read_bytes()
    captured_session(folder, "later")
    assert settled(board).state == "valid"
    head_path().write_bytes(old)
    assert (settled(board).state, settled(board).checked) == ("valid", board.tip())
