"""What the real clients sent to a hook."""

import json
import re
import shutil

import pytest

from korg.capture.hooks.faults import log_path
from korg.capture.hooks.handling import handle
from korg.history.project.stores import open_project
from korg.history.sessions.reading import latest_sessions, read_session
from tests.support.hooking import Agent, entries

# Each sample with its number of calls that ended, and of gaps.
SAMPLES = {
    "claude/main": (13, 0),
    "claude/background": (5, 0),
    "claude/guards": (6, 0),
    "codex/main": (11, 0),
    "codex/background": (1, 1),
    "gemini/main": (11, 0),
    "gemini/background": (2, 0),
}


def deliveries(public_data, sample, folder):
    text = (public_data / "clients" / sample / "hooks.jsonl").read_text()
    text = text.replace(json.loads(text.split("\n")[0])["cwd"], str(folder))
    text = re.sub(r"/srv/demo/[\w-]+/home/\.\w+", str(folder.parent / "transcripts"), text)
    return [line.encode() for line in text.split("\n") if line]


def calls(folder):
    skipped = (None, "user_prompt", "llm_inference", "session_complete")
    return [entry for entry in entries(folder) if entry.event.tool not in skipped]


@pytest.mark.parametrize("sample", SAMPLES)
def test_each_call_is_one_event_also_after_the_transcript(public_data, folder, sample):
    client = Agent(folder, sample.split("/")[0]).client
    *earlier, last = deliveries(public_data, sample, folder)
    assert {handle(client, data) for data in [*earlier, last]} == {""}
    hooked = calls(folder)
    assert (len(hooked), sum(entry.is_gap for entry in entries(folder))) == SAMPLES[sample]
    assert not any(entry.unclosed for entry in entries(folder))
    if sample.endswith("main"):
        prompts = len(entries(folder, agent="human:user"))
        shutil.copytree(
            public_data / "clients" / sample / "transcripts", folder.parent / "transcripts"
        )
        handle(client, last)
        assert [entry.seq for entry in calls(folder)] == [entry.seq for entry in hooked]
        assert len(entries(folder, agent="human:user")) == prompts == 2
        with open_project(folder) as project:
            (name,) = latest_sessions(project, 9)
            session = read_session(project, name).counts
        assert session.tokens > 0
    assert not log_path().exists()


@pytest.mark.parametrize("client", ["claude", "gemini"])
def test_a_failed_command_is_a_failure(public_data, folder, client):
    Agent(folder, client)
    for data in deliveries(public_data, f"{client}/main", folder)[:15]:
        handle(client, data)
    failed = [entry.call.tool_result.exit_code for entry in calls(folder) if entry.failed]
    assert failed == [3]
    assert calls(folder)[0].call.tool_args.file_path == "calc.py"
