"""Sixteen writers at once, four through each door."""

import json
import os
import shlex
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

import korg
from korg.agents.registry import agent_named
from korg.capture.resident.sockets import resident_pid, start
from korg.history.project.enrolment import enrol
from korg.history.project.projects import project_at
from korg.history.project.stores import open_project
from tests.faults.scale import scaled
from tests.faults.scenes import AGENT, check_store
from tests.faults.victims import Victim
from tests.support.folders import write
from tests.support.forks import run_forked
from tests.support.projects import recorded
from tests.support.residents import stop_residents, until
from tests.support.serving import serving, tool_call

EACH = 4
CALLS = scaled(3, 40)


def marks(door, writer):
    return [f"{door}-{writer}-{number}" for number in range(CALLS)]


def through_api(folder, writer, acknowledge):
    with korg.open_project(folder) as project, project.session(AGENT) as session:
        for mark in marks("api", writer):
            with session.step("Write", {"mark": mark}) as step:
                write(folder, {f"api-{writer}": mark})
            acknowledge([mark, step.seq])
    return 0


def through_hooks(folder, writer, hook):
    """A hook does not say which seq its event got."""
    for mark in marks("hook", writer):
        call = {"tool_name": "Bash", "tool_input": {"command": "make", "mark": mark}}
        call |= {"tool_use_id": mark, "session_id": f"s{writer}", "cwd": str(folder)}
        for event in ("PreToolUse", "PostToolUse"):
            payload = json.dumps(call | {"hook_event_name": event, "tool_response": ""})
            done = hook(folder, payload)
            assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
            write(folder, {f"hook-{writer}": mark})
    return [(mark, None) for mark in marks("hook", writer)]


def direct_hook(folder, payload):
    return run_forked(["hook", "claude"], folder, payload)


def resident_hook(folder, payload):
    command = shlex.split(agent_named("claude", "setup").setup.command(everywhere=False))
    env = os.environ | {"KORG_RESIDENT": "1"}
    return subprocess.run(
        command, cwd=folder, env=env, input=payload, capture_output=True, text=True
    )


def through_http(served, writer):
    return [(mark, served.append(args={"mark": mark})) for mark in marks("http", writer)]


def through_mcp(portal, client, writer):
    def append(mark):
        result = portal.call(client.call_tool, "korg_append_event", tool_call(args={"mark": mark}))
        return json.loads(result.content[0].text)["seq_id"]

    return [(mark, append(mark)) for mark in marks("mcp", writer)]


def mcp_client(folder):
    words = ["-P", "-m", "korg", "mcp"]
    server = StdioServerParameters(
        command=sys.executable, args=words, cwd=folder, env=dict(os.environ)
    )
    return Client(server, read_timeout_seconds=200)


@pytest.fixture
def resident(scene, monkeypatch):
    """The project is set up for hooks. This gives the pid of its resident recorder."""
    with open_project(scene.folder) as project:
        enrol(project, "claude")
    with monkeypatch.context() as patch:
        patch.delenv("KORG_RESIDENT")
        patch.chdir(scene.folder)
        start(project)
    try:
        yield until(lambda: resident_pid(project))
    finally:
        stop_residents()


def test_all_doors_share_one_gapless_chain(scene, resident, tally):
    folder = scene.folder
    programs = [
        Victim(lambda acknowledge, writer=writer: through_api(folder, writer, acknowledge))
        for writer in range(EACH)
    ]
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())
        served = stack.enter_context(serving(folder))
        # A server is slow to start, so in the suite the four writers share one.
        clients = [
            stack.enter_context(portal.wrap_async_context_manager(mcp_client(folder)))
            for _ in range(scaled(1, EACH))
        ]
        pool, jobs = stack.enter_context(ThreadPoolExecutor(4 * EACH)), []
        for writer, program in enumerate(programs):
            hook = resident_hook if writer % 2 else direct_hook
            jobs.append(pool.submit(through_hooks, folder, writer, hook))
            jobs.append(pool.submit(through_mcp, portal, clients[writer % len(clients)], writer))
            jobs.append(pool.submit(through_http, served, writer))
            jobs.append(pool.submit(lambda p=program: p.start().outcome().acknowledged))
        acknowledged = dict(pair for job in jobs for pair in job.result())

    assert len(acknowledged) == 4 * EACH * CALLS
    chain = recorded()
    assert [envelope["seq_id"] for envelope in chain] == list(range(1, len(chain) + 1))
    assert all(late["prev_hash"] == early["entry_hash"] for early, late in pairwise(chain))
    with project_at(folder) as project:
        events = {event.seq: event.body for event in project.ledger.find()}
    ends = [seq for seq, body in events.items() if body.get("tool_name") == "session_complete"]
    assert len(ends) == EACH
    calls = {seq: body["args"]["mark"] for seq, body in events.items() if body.get("args")}
    assert Counter(calls.values()) == dict.fromkeys(acknowledged, 1)
    assert all(calls[seq] == mark for mark, seq in acknowledged.items() if seq)
    assert not [body for body in events.values() if body["event_type"] == "Gap"]
    writers = [mark.rpartition("-")[0] for mark in calls.values()]
    turns = sum(one != other for one, other in pairwise(writers))
    assert turns >= 4 * EACH, "the writers ran one after another"
    check_store(folder)
    assert resident_pid(project_at(folder)) == resident
    tally(f"{len(chain)} events; the writer changed {turns} times")
