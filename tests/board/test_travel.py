"""Undo, checkpoints, fork and blame, as both dashboards get them."""

from pathlib import Path

import pytest

from korg.board import Board
from korg.errors import KorgError, Refusal
from korg.history.events import Actor
from korg.history.project.stores import open_project
from korg.history.storage.erasing import forget
from korg.history.storage.gc import collect
from korg.history.storage.leaks import leak_of_path
from korg.history.storage.retention import plan_drop
from tests.support.folders import contents, write
from tests.support.travels import FIRST, SECOND, THIRD, edited_poem, poem


def test_an_undo_does_only_what_its_preview_showed_and_redo_takes_it_back(board, folder):
    seqs, file = edited_poem(folder), folder / "poem.txt"
    stale = board.undo(seqs.third, session=True).preview()
    assert [(p.verb, p.path) for p in stale.paths] == [
        ("delete", "notes.txt"),
        ("revert", "poem.txt"),
    ]
    mine = (5, "mine")
    write(folder, {"poem.txt": poem(THIRD, SECOND, mine)})
    before = contents(folder)
    with pytest.raises(Refusal, match="changed after the preview"):
        board.undo(seqs.third, True).apply(stale.fingerprint)
    assert contents(folder) == before

    fresh = board.undo(seqs.third, session=True).preview()
    assert board.undo(seqs.third, True).apply(fresh.fingerprint).restored == 2
    assert file.read_text() == poem(FIRST, SECOND, mine)
    board.redo().apply(board.redo().preview().fingerprint)
    assert contents(folder) == before


def test_a_conflict_says_where_and_changes_nothing(board, folder):
    seqs = edited_poem(folder)
    before, tip = contents(folder), board.tip()
    preview = board.undo(seqs.first).preview()
    [conflict] = preview.conflicts
    assert conflict.startswith("poem.txt, line 2")
    assert f"event {seqs.third}" in conflict
    for fingerprint in (preview.fingerprint, None):
        with pytest.raises(Refusal, match="conflicts"):
            board.undo(seqs.first).apply(fingerprint)
    assert (contents(folder), board.tip()) == (before, tip)


def test_a_fork_needs_a_new_folder_outside_the_project(board, folder, home):
    seqs = edited_poem(folder)
    before, tip = contents(folder), board.tip()
    for wrong in ("", " ", ".", "inside", "..", "../a\0b", "../\ud800"):
        with pytest.raises(KorgError):
            board.fork(seqs.first, wrong)
    assert (contents(folder), board.tip()) == (before, tip)
    assert board.fork(seqs.first, "~/other").folder == str((home / "other").resolve())
    assert (home / "other/poem.txt").read_text() == poem(FIRST)


def test_blame_leads_only_to_events_of_this_ledger(board, folder):
    seqs = edited_poem(folder)
    lines = board.blame(seqs.third, "poem.txt").lines
    assert [(line.line, line.seq, line.why) for line in lines if line.by_agent] == [
        (2, seqs.third, "Shout"),
        (8, seqs.second, "Polish [/x] the <b>poem"),
    ]
    assert r"\x1b[31m" in lines[7].text
    with Board(Path(board.fork(seqs.third, "../other").folder)) as fork:
        line = fork.blame(fork.tip(), "poem.txt").lines[1]
    assert line.seq is None
    assert line.why.startswith(f"Event {seqs.third} in the history of")


def test_a_view_says_that_its_file_was_forgotten_or_its_snapshot_dropped(board, folder):
    seqs = edited_poem(folder)
    board.checkpoint("kept", seqs.third)
    with open_project(folder) as project:
        forget(project, leak_of_path(project, "poem.txt", seqs.first))
    for view in (board.file, board.blame):
        with pytest.raises(Refusal, match="korg forget"):
            view(seqs.first, "poem.txt")
    assert [each.path for each in board.files(seqs.first).paths] == ["poem.txt"]
    assert "forgotten" in board.detail(seqs.first).patches[0].text

    with open_project(folder) as project:
        collect(project, plan_drop(project, 0, Actor.CLI))
    for view in (board.files, board.diff, lambda seq: board.rewind(seq).preview()):
        with pytest.raises(Refusal, match="dropped"):
            view(seqs.first)
    assert "dropped" in board.detail(seqs.third).note
    assert board.file(seqs.third, "notes.txt").text == "louder\n"
    assert [each.path for each in board.files(seqs.third).paths] == ["notes.txt", "poem.txt"]
