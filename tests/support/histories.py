"""Histories for the commands to read, written through the recorder."""

import json
from contextlib import contextmanager

from korg.history.events import Actor
from korg.history.project.stores import open_project
from korg.history.record.calls import Call, EventContext
from korg.history.record.recorder import recording
from korg.ledger.events import Draft
from korg.settings import SnapshotSettings
from tests.support.folders import write

AGENT = "agent:ben@1"


@contextmanager
def session(folder, name="run-1"):
    with (
        open_project(folder) as project,
        recording(project, SnapshotSettings(), name, Actor.CLI) as recorder,
    ):
        yield recorder


def record_raw(recorder, event_type, fields, where):
    """Record an event from plain JSON, which may lack fields or be of a type unknown to korg."""
    branch = where.branch and where.branch.id
    placed = {"branch": branch, "speculative": bool(branch), "tags": where.tags}
    draft = Draft(event_type, fields, recorder.session, where.parent, **placed)
    return recorder.ledger.append(draft)


def call(recorder, tool, args=None, result=None, under=None, success=True):
    where = EventContext(under.seq if under else None)
    return recorder.call(Call(AGENT, tool, args or {}, where), result or {}, success)


def edit(recorder, files, under=None, branch=None):
    where = EventContext(under.seq if under else None, branch)
    step = recorder.start(Call(AGENT, "write_file", {"path": next(iter(files))}, where))
    write((branch or recorder).folder.root, files)
    return recorder.finish(step, {}, True, 5)


def shell(korg, line, **how):
    """Run a line of shell as a step. Returns its seq."""
    summary = korg("exec", "--", "sh", "-c", line, **how).stderr.splitlines()[-1]
    return int(summary.split()[2])


def json_of(korg, *args, **how):
    return json.loads(korg(*args, "--json", **how).stdout)
