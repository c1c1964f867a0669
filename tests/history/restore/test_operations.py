"""Every kind of restore keeps the rules of the one flow."""

import os
import signal

import pytest

from korg.errors import KorgError, Refusal
from korg.history.events import Actor, Candidate
from korg.history.forks.lifecycle import create_fork, source_at
from korg.history.forks.work import ForkLanding
from korg.history.read.authors import author_of
from korg.history.read.interrupted import interrupted_restore
from korg.history.read.states import changes_of, snapshot_of
from korg.history.restore import flow
from korg.history.restore.landing import Landing, candidate_at
from korg.history.restore.redo import next_redo
from korg.history.restore.rewind import PathRestore, Rewind, target_after
from korg.history.restore.undo import Undo
from korg.history.sync.restoring import SyncRestore
from tests.history.recordings import apply, changed, rewind_to, step, undo
from tests.support.folders import write

NAMES = "abcd"
OLD, NEW = ({name: f"{name}\n\n\n{word}\n" for name in NAMES} for word in ("old", "new"))
KINDS = ["rewind", "redo", "undo", "paths", "landing", "fork", "sync"]


@pytest.fixture(params=KINDS)
def operation(request, recorder, tmp_path):
    """It turns the four files from NEW to OLD."""
    project, ledger = recorder.project, recorder.ledger
    old, new = step(recorder, OLD), step(recorder, NEW)
    match request.param:
        case "rewind":
            yield Rewind(target_after(ledger, old.seq))
        case "redo":
            step(recorder, OLD)
            rewind_to(recorder, new.seq)
            yield next_redo(project)
        case "undo":
            yield Undo(new.seq)
        case "paths":
            yield PathRestore(target_after(ledger, old.seq), list(NAMES))
        case "landing":
            trees = snapshot_of(new).tree, snapshot_of(old).tree
            event = recorder.record(Candidate(*trees, changes_of(ledger, old), "passed"))
            yield Landing(candidate_at(ledger, event.seq))
        case kind:
            with create_fork(
                project, new.seq if kind == "fork" else old.seq, tmp_path / "f"
            ) as fork:
                write(fork.root, OLD)
                yield ForkLanding(fork) if kind == "fork" else SyncRestore(fork, source_at(fork, 2))


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def before_replacing(monkeypatch, **actions):
    """Calls each action once, just before korg replaces the file of that name."""
    replace = os.replace

    def watched(source, target, **folders):
        actions.pop(target, lambda: None)()
        replace(source, target, **folders)

    monkeypatch.setattr(os, "replace", watched)


def test_an_operation_is_rechecked_rolled_back_and_signed(operation, recorder, folder, monkeypatch):
    ledger, tip = recorder.ledger, recorder.ledger.last().seq
    shown = flow.preview(recorder, operation)
    assert (shown.plan.paths, texts(folder)) == (list(NAMES), NEW)

    # The edit would merge, so only the recheck stops it.
    write(folder, {"a": f"mine\n{NEW['a']}"})
    with pytest.raises(Refusal, match="after the preview"):
        apply(recorder, operation, shown)
    assert ledger.last().seq == tip
    write(folder, NEW)

    saves = {"a": "saved again", "d": "not yet written", "other": "outside the plan"}

    def save_and_interrupt():
        write(folder, saves)
        signal.raise_signal(signal.SIGINT)

    def interrupt_again():
        before_replacing(patch, b=lambda: signal.raise_signal(signal.SIGINT))
        save_and_interrupt()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch:
        before_replacing(patch, c=interrupt_again)
        with pytest.raises(KeyboardInterrupt):
            apply(recorder, operation, shown)
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert (texts(folder), interrupted_restore(recorder.project)) == (NEW | saves, None)
    assert (ledger.last().type, changed(recorder, ledger.last())) == ("RestoreUndone", {})
    recorder.observe()
    assert (ledger.last().type, set(changed(recorder, ledger.last()))) == ("FilesChanged", {*saves})

    write(folder, NEW)
    (folder / "other").unlink()
    saves = {"a": f"mine\n{OLD['a']}", "other": "saved during a restore that succeeds"}
    before_replacing(monkeypatch, c=lambda: write(folder, saves))
    event, _ = apply(recorder, operation, shown, Actor.MCP)
    assert (texts(folder), author_of(ledger, event).agent) == (OLD | saves, "korg:mcp")
    assert changed(recorder, event) == dict.fromkeys(NAMES, "modified")
    undo(recorder, [event.seq])
    assert texts(folder) == NEW | saves | {"a": f"mine\n{NEW['a']}"}


def test_only_a_whole_rewind_follows_an_interrupted_restore(
    operation, recorder, folder, monkeypatch
):
    def fail(*_):
        raise KorgError("The disk is gone.")

    with monkeypatch.context() as patch:
        before_replacing(patch, c=fail)
        patch.setattr(flow, "_roll_back", fail)
        with pytest.raises(KorgError, match="disk is gone"):
            apply(recorder, operation)
    half = texts(folder)
    assert half == NEW | {"a": OLD["a"], "b": OLD["b"]}
    if isinstance(operation, Rewind):
        apply(recorder, operation)
        assert texts(folder) == OLD
    else:
        for run in (flow.preview, apply):
            with pytest.raises(Refusal, match="was interrupted"):
                run(recorder, operation)
        assert texts(folder) == half
        apply(recorder, next_redo(recorder.project))
        assert texts(folder) == NEW
    assert interrupted_restore(recorder.project) is None
