import pytest

from korg import open_project
from korg.cli.restoring import ConfirmOptions, run_rewind
from korg.errors import KorgError, Refusal
from korg.history.control.resolver import enter_mode, release, resolve_mode, try_acquire
from korg.history.record.calls import EventContext
from korg.history.restore.checkpoints import (
    check_name,
    create_checkpoint,
    delete_checkpoint,
    list_checkpoints,
    seq_named,
    undo_checkpoint,
)
from korg.history.restore.projections import projections_of
from korg.history.restore.rewind import checkpoint_target
from korg.ledger.events import Event
from tests.history.recordings import SHELL, rewind, rewind_to, step
from tests.support.folders import contents, write
from tests.support.histories import record_raw


def test_a_checkpoint_holds_the_present_even_mid_step_and_outlives_rewinds(folder, recorder):
    project, first = recorder.project, step(recorder, {"a": "1"})
    create_checkpoint(recorder, "one")
    create_checkpoint(recorder, "same")
    assert seq_named(project, "one") == seq_named(project, "same") == first.seq
    running = recorder.start(SHELL)
    write(folder, {"a": "2"})
    create_checkpoint(recorder, "v1.2")
    write(folder, {"a": "3"})
    recorder.finish(running, {}, True, 0)
    rewind_to(recorder, first.seq)
    event, _ = rewind(recorder, checkpoint_target(project, "v1.2"))
    assert ((folder / "a").read_text(), event.body["checkpoint"]) == ("2", "v1.2")
    with pytest.raises(Refusal, match="already names"):
        create_checkpoint(recorder, "one")


def test_creating_and_deleting_can_be_undone_once(recorder):
    seq = step(recorder, {"a": "1"}).seq
    created = create_checkpoint(recorder, "one").event
    undo_checkpoint(recorder, delete_checkpoint(recorder, "one").event)
    [found] = list_checkpoints(recorder.project)
    assert found.target_seq_id == seq
    with pytest.raises(Refusal, match="since"):
        undo_checkpoint(recorder, created)
    undo_checkpoint(recorder, found.event)
    assert list_checkpoints(recorder.project) == []


def test_names_cannot_look_like_seqs_or_paths():
    for name in ("", "12", "-1", "a/b", "..", "calc.py", "a b", "a\n", "٣", "x" * 65):
        with pytest.raises(KorgError, match="cannot name"):
            check_name(name)


def test_a_restore_reads_the_cache_and_not_the_ledgers_start(recorder, monkeypatch, capsys):
    project = recorder.project
    record_raw(recorder, "RunStarted", {"attended": False}, EventContext())
    enter_mode(recorder, resolve_mode("heavy"), EventContext())
    for name in ("held", "returned"):
        try_acquire(recorder, name, 600, EventContext())
    release(recorder, "returned", EventContext())
    step(recorder, {"a": "0"})
    named = step(recorder, {"a": "1"})
    create_checkpoint(recorder, "one")
    enter_mode(recorder, resolve_mode("instant"), EventContext())
    release(recorder, "held", EventContext())
    step(recorder, {"a": "2"})
    read, real = set(), Event.__init__

    def counted(event, envelope):
        real(event, envelope)
        read.add(event.seq)

    monkeypatch.setattr(Event, "__init__", counted)
    run_rewind(project, checkpoint_target(project, "one"), ConfirmOptions(False, True, False))
    shown = capsys.readouterr().out
    assert (
        f"mode heavy; {recorder.session} running after 2 steps; leases held then: held\n" in shown
    )
    assert (project.root / "a").read_text() == "1"
    assert min(read - {1}) == named.started

    [checkpoint] = list_checkpoints(project)
    cached = projections_of(project, checkpoint)
    [file] = (project.path / "cache/checkpoints").iterdir()
    good = file.read_bytes()
    for damage in (file.unlink, lambda: file.write_bytes(good.replace(b"heavy", b"light"))):
        damage()
        assert projections_of(project, checkpoint) == cached
        assert file.read_bytes() == good
    assert min(read - {1}) == 2


def test_the_python_api_takes_names_and_undoes(folder, recorder):
    with open_project(folder) as project:
        write(folder, {"a": "1"})
        project.checkpoint("start")
        seq = step(recorder, {"b": "2"}).seq
        step(recorder, {"c": "3"})
        assert project.undo(seq).paths == ("b",)
        assert project.redo().paths == ("b",)
        assert contents(folder).keys() == {"a", "b", "c"}
        project.rewind("start")
        assert contents(folder).keys() == {"a"}
