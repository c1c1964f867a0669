"""Each real agent adds `korg mcp` as the manual says, and calls its tools."""

import json

import pytest

import korg
from tests.support.folders import write
from tests.support.model_server import say

pytestmark = pytest.mark.live


def test_an_agent_reads_a_diff_and_appends_an_event(client):
    write(client.folder, {"notes.txt": "old words\n"})
    with korg.open_project(client.folder) as project, project.session("agent:earlier@1") as session:
        start = session.prompt("Begin.")
    write(client.folder, {"notes.txt": "new words\n"})

    client.add_korg_mcp()
    note = {"source_agent": f"agent:{client.name}", "tool_name": "note", "args": {"text": "seen"}}
    client.server.scripts["Look back"] = [
        client.korg_tool("korg_diff", from_seq=start),
        client.korg_tool("korg_append_event", **note, result={}, success=True, duration_ms=0),
        say("Done."),
    ]
    done = client.run("Look back")

    assert "+new words" in json.dumps(client.server.requests[-1]), done.stdout + done.stderr
    with korg.open_project(client.folder) as project:
        (recorded,) = (event for event in project.events() if event.tool == "note")
        assert (recorded.agent, recorded.args) == (note["source_agent"], note["args"])
        assert project.verify()
