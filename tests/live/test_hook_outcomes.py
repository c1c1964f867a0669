"""What the real clients make of a question, and what they tell a hook of a failure."""

import pytest

from korg.history.read.descriptions import describe
from tests.support.folders import write
from tests.support.hooking import entries
from tests.support.model_server import say

pytestmark = pytest.mark.live


def test_failures_are_failures_and_an_unanswered_question_is_a_denial(client):
    write(client.folder, {".gitignore": "data\n", "data": "precious"})
    client.korg("setup", client.name, "--yes")
    commands = ("echo boom; exit 3", "true", "git clean -fdx")
    client.server.scripts["Try these"] = [*map(client.shell, commands), say("Done.")]
    client.run("Try these")
    found = entries(client.folder)
    troubles = [
        describe(entry).trouble for entry in found if entry.call and entry.call.tool_args.command
    ]
    assert troubles == ["exit 3", "", "denied"], client.korg("log").stdout
    assert not any(entry.is_gap for entry in found), client.korg("log").stdout
    assert (client.folder / "data").exists()
