"""gc, forget and the limits where a project has a fork."""

import io
import os
import sys
import time

import pytest

from korg.errors import Refusal
from korg.history.events import Actor
from korg.history.forks.lifecycle import create_fork
from korg.history.project.projects import Project
from korg.history.proof.exporting import archive_ledger
from korg.history.read.interrupted import interrupted_restore
from korg.history.record.calls import Call
from korg.history.record.space import project_folder
from korg.history.restore import flow
from korg.history.restore.session import session_of
from korg.history.storage.erasing import forget
from korg.history.storage.gc import collect
from korg.history.storage.leaks import leak_of_text
from korg.history.storage.retention import plan_drop
from korg.home import user_config_dir
from korg.ledger.events import Draft
from korg.settings import SnapshotSettings
from tests.history.recordings import SHELL, finish_restore, land_fork, step
from tests.support.folders import write


@pytest.fixture
def fork(recorder, tmp_path):
    step(recorder, {"a": "1\n", "b": "b\n"})
    with create_fork(recorder.project, None, tmp_path / "try") as made:
        yield made


def edit(fork, files):
    with session_of(fork, "test") as theirs:
        step(theirs, files)


@pytest.mark.parametrize("crashed", [False, True])
def test_a_fork_lands_again_after_its_snapshots_are_dropped(recorder, fork, monkeypatch, crashed):
    edit(fork, {"a": "2\n"})
    write(recorder.project.root, {"b": "mine\n"})
    if crashed:
        with monkeypatch.context() as patch:
            for name in ("restore", "_roll_back"):
                patch.setattr(flow, name, lambda *_: sys.exit())
            with pytest.raises(SystemExit):
                land_fork(recorder, fork)
    else:
        land_fork(recorder, fork)
    edit(fork, {"a": "3\n"})
    time.sleep(0.003)
    assert collect(fork, plan_drop(fork, 0.001, Actor.CLI)).snapshots_dropped
    if crashed:
        finish_restore(recorder, interrupted_restore(recorder.project))
    with Project(fork.path) as fresh:
        land_fork(recorder, fresh)
    assert (recorder.project.root / "a").read_text() == "3\n"


def test_a_refused_landing_leaves_nothing_that_gc_takes_for_damage(recorder, fork):
    write(fork.root, {"a": "theirs\n", "new": "only in the fork\n"})
    write(recorder.project.root, {"a": "mine\n"})
    with pytest.raises(Refusal, match="conflicts"):
        land_fork(recorder, fork)
    assert collect(recorder.project).problems == []


def test_an_agents_own_tool_named_land_is_not_taken_for_a_landing(recorder, fork):
    recorder.call(Call("agent", "land", {"fork": "upstream"}), {})
    assert collect(fork).problems == []
    edit(fork, {"a": "2\n"})
    land_fork(recorder, fork)
    assert (recorder.project.root / "a").read_text() == "2\n"


def test_forget_names_a_fork_that_has_the_secret_in_another_version(recorder, fork):
    edit(fork, {"a": "key = plumtreeorchard\n"})
    assert leak_of_text(recorder.project, b"plumtreeorchard").projects == [str(fork.root)]
    assert leak_of_text(recorder.project, b"something else").projects == []


def test_a_look_at_a_fork_sees_what_it_was_given_though_a_rule_ignores_it(fork):
    write(fork.root, {".gitignore": "a\n"})
    assert "a" in fork.store.paths(project_folder(fork, SnapshotSettings()).snapshot().tree)


def test_an_export_tells_a_forgotten_blob_from_a_missing_one(recorder):
    recorder.call(SHELL, {"output": "plumtreeorchard " * 99})
    # The hash of a text's blob is forgotten with it. This one stays in its line, as in format 1.
    named = recorder.ledger.append(Draft("Note", {"note": "a plumtreeorchard " * 99}))
    lost = recorder.call(SHELL, {"output": "harmless " * 200})
    [erased], [missing] = ([b["sha256"] for b in e.body["payload_refs"]] for e in (named, lost))
    forget(recorder.project, leak := leak_of_text(recorder.project, b"plumtreeorchard"))
    assert len(leak.blobs) == 2
    recorder.ledger.blobs.path(missing).unlink()
    copy = archive_ledger(recorder.ledger, io.BytesIO())
    assert (copy.missing, copy.forgotten) == ([missing], [erased])


def test_steps_do_not_measure_the_store_even_at_the_cap(recorder, monkeypatch):
    step(recorder)
    write(user_config_dir(), {"korg.toml": "[store]\nmax_mb = 1\n"})
    walks = []
    monkeypatch.setattr(Project, "disk_bytes", lambda _: walks.append(1) or 2 << 20)
    (recorder.project.root / "big").write_bytes(os.urandom(1 << 20))
    assert not any(step(recorder).snapshot for _ in range(3))
    assert len(walks) == 1
