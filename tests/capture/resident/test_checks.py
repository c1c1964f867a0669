"""Writes that no watcher reports are found after the reply, and credited as if found before it."""

import json
import marshal
import os
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from korg.capture.resident.handler import Handler, Request
from korg.capture.resident.lending import Lender
from korg.history.events import FilesChanged
from korg.history.project.projects import project_at
from korg.history.restore import Rewind, apply, session_of, target_before
from korg.workspace.trees import Snapshot
from tests.support.folders import write
from tests.support.hooking import Agent, entries, story


class Served(Agent):
    """Its hooks go to a handler in this process, which rests only when it is told to."""

    def send(self, event, **fields):
        os.umask(umask := os.umask(0))
        caller = ("", ""), sys.getfilesystemencoding(), dict(os.environb), bytes(self.folder), umask
        hook = [self.client], os.urandom(8).hex(), self.payload(event, **fields), ""
        told, _ = self.handler.reply(Request(*caller, *hook))
        return json.loads(told) if told else None

    def rest(self, *, is_wanted=False):
        self.handler.rest(lambda: is_wanted)

    def write_unseen(self, text):
        os.link(self.folder / "d/shared", link := self.folder.parent / "new-link")
        link.write_text(text)
        link.unlink()

    def text(self):
        return (self.folder / "d/shared").read_text()

    def seq(self, tool):
        return entries(self.folder, tool=tool)[-1].event.seq


@pytest.fixture
def agent(repo):
    write(repo, {"d/shared": "old\n"})
    served = Served(repo)
    with closing(Handler(project_at(repo).path)) as served.handler:
        # The first makes the ledger, whereupon the handler opens the project anew.
        served.send("SessionStart")
        served.send("SessionStart")
        served.rest()
        yield served


@pytest.mark.parametrize("rests", [True, False])
def test_an_edit_before_a_prompt_is_no_steps_and_outlives_its_rewind(agent, korg, rests):
    agent.write_unseen("mine\n")
    agent.prompt()
    agent.rest(is_wanted=not rests)
    assert story(agent.folder) == ["user_prompt", *["nobody d/shared"] * rests]
    agent.step({"d/new": "1"})
    assert story(agent.folder) == ["user_prompt", "nobody d/shared", "Bash d/new"]
    korg("rewind", "--before", agent.seq("user_prompt"), "--yes")
    assert agent.text() == "mine\n"
    assert not (agent.folder / "d/new").exists()
    assert "claude" not in korg("blame", "d/shared").stdout
    korg("verify")


def lent(agent):
    """The snapshot that a restore would get, and its `as_of`."""
    (folder,) = agent.handler.folders.values()
    wanted = str(folder.root), folder.linked, repr(folder.settings), True
    lender = Lender(project_at(agent.folder).path, agent.handler)
    parts, as_of = marshal.loads(lender.reply(wanted, bool))
    return Snapshot(*parts), as_of


def test_a_pending_check_ends_before_a_restore_and_keeps_its_mark(agent, monkeypatch):
    old, _ = lent(agent)
    agent.write_unseen("mine\n")
    agent.prompt()
    new, as_of = lent(agent)
    assert (new != old, as_of) == (True, agent.seq("user_prompt"))
    # The first may have been for a preview, which records nothing.
    assert lent(agent) == (new, as_of)
    answers = iter([(new, as_of), (None, None)])
    monkeypatch.setattr(
        "korg.history.restore.flow.borrowed_snapshot", lambda *_, **__: next(answers)
    )
    with project_at(agent.folder) as project, session_of(project, "rewind") as recorder:
        apply(recorder, Rewind(target_before(project.ledger, as_of)), "korg:cli")
        assert FilesChanged.last(project.ledger).as_of == as_of


@pytest.mark.parametrize(("kind", "inner"), [("ext4", False), ("nfs4", False), ("ext4", True)])
def test_a_restore_checks_every_file_unless_all_lie_on_one_local_disk(
    agent, monkeypatch, kind, inner
):
    disks = {"/": kind} | ({str(agent.folder / "d"): "ext4"} if inner else {})
    mounts = [SimpleNamespace(mountpoint=place, fstype=each) for place, each in disks.items()]
    monkeypatch.setattr("psutil.disk_partitions", lambda **_: mounts)
    old = lent(agent)
    agent.write_unseen("mine\n")
    assert (lent(agent) != old) == (inner or kind == "nfs4")


def test_a_restore_compares_hard_links_however_many(agent, monkeypatch):
    monkeypatch.setattr("korg.workspace.scan.watched._MOST_BESIDE_LINKS", 0)
    os.link(agent.folder / "d/shared", link := agent.folder.parent / "link")
    agent.send("SessionStart")
    agent.rest()
    old = lent(agent)
    link.write_text("mine\n")
    assert lent(agent) != old


def test_a_stop_and_a_prompt_do_not_wait_for_a_check(agent, korg):
    agent.prompt("One.")
    first = agent.seq("user_prompt")
    use = agent.begin()
    agent.write_unseen("its\n")
    agent.post(use)
    agent.send("Stop")
    agent.prompt("Two.")
    assert "nobody d/shared" not in story(agent.folder)
    agent.rest()
    assert story(agent.folder)[-1] == "nobody d/shared"
    second = agent.seq("user_prompt")
    for flag, seq, text in (
        ("--before", first, "old\n"),
        ("--before", second, "its\n"),
        ("--seq", agent.seq("Bash"), "old\n"),
        ("--seq", second - 1, "its\n"),
    ):
        korg("rewind", flag, seq, "--yes")
        assert agent.text() == text


def test_a_step_that_a_stop_closes_gets_its_own_write(agent, korg):
    agent.prompt()
    agent.begin()
    agent.write_unseen("its\n")
    agent.send("Stop")
    korg("undo", "--yes")
    assert agent.text() == "old\n"


def test_what_another_process_found_is_not_taken_back(agent, korg):
    agent.write_unseen("mine\n")
    korg("exec", "--", "true")
    agent.prompt()
    agent.rest()
    assert story(agent.folder).count("nobody d/shared") == 1


def test_a_check_waits_for_no_lock_and_is_not_forgotten(agent):
    agent.write_unseen("mine\n")
    agent.prompt()
    with project_at(agent.folder).lock.held():
        agent.rest()
    assert story(agent.folder) == ["user_prompt"]
    agent.step({})
    assert story(agent.folder) == ["user_prompt", "nobody d/shared", "Bash"]


def step_with_unseen_write(agent, files):
    agent.prompt()
    use = agent.begin()
    write(agent.folder, files)
    agent.write_unseen("its\n")
    # A real hook takes this long to start.
    time.sleep(0.015)
    agent.post(use)
    return agent.seq("Bash")


@pytest.mark.parametrize("stops", [True, False])
def test_an_undo_names_a_steps_write_that_was_missed(agent, korg, stops):
    step = step_with_unseen_write(agent, {"new": "1"})
    if stops:
        agent.send("Stop")
        agent.rest()
    said = " ".join(korg("undo", "--yes", code=1).stdout.split())
    assert f"d/shared: it changed during step {step}" in said
    assert "✓" not in said
    assert not (agent.folder / "new").exists()
    korg("rewind", "--before", step, "--yes", "--", "d/shared")
    assert agent.text() == "old\n"


def test_a_prompt_whose_only_write_was_missed_is_not_passed_over(agent, korg):
    agent.prompt("One.")
    agent.step({"earlier": "1"})
    step_with_unseen_write(agent, {})
    agent.send("Stop")
    agent.rest()
    for words in ((), (agent.seq("user_prompt"),)):
        assert "d/shared" in korg("undo", *words, "--yes", code=1).stderr
    assert (agent.folder / "earlier").exists()


@pytest.mark.parametrize("steps_after", [0, 1])
def test_an_undo_is_whole_beside_an_unseen_edit_outside_its_steps(agent, korg, steps_after):
    agent.prompt()
    agent.step({"new": "1"})
    agent.write_unseen("mine\n")
    time.sleep(0.015)
    for _ in range(steps_after):
        agent.step({"new": "2"})
    assert "✓" in korg("undo", "--yes").stdout
    assert agent.text() == "mine\n"


def test_a_write_through_a_known_link_is_credited_to_whoever_made_it(agent, korg):
    os.link(agent.folder / "d/shared", link := agent.folder.parent / "link")
    agent.prompt()
    agent.step({"new": "1"})
    link.write_text("mine\n")
    agent.step({"d/new": "1"})
    use = agent.begin()
    link.write_text("its\n")
    agent.post(use)
    assert story(agent.folder)[-3:] == ["nobody d/shared", "Bash d/new", "Bash d/shared"]
    korg("undo", "--yes")
    assert agent.text() == "mine\n"
