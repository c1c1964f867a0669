"""Real agent clients, recorded by nothing but `korg proxy`."""

import signal
from types import SimpleNamespace

import pytest

from tests.support.clients import CLIENTS
from tests.support.clients_server import ClientServer
from tests.support.folders import contents, write
from tests.support.model_server import say
from tests.support.projects import fields, start_korg

pytestmark = pytest.mark.live


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_session_through_the_proxy_can_be_rewound(name, home, repo):
    write(repo, {"a.txt": "one\n", "old.txt": "precious\n"})
    before = contents(repo)
    with ClientServer() as server:
        proxy = start_korg(repo, "proxy", "--upstream", server.url, "--port", 0)
        try:
            client = CLIENTS[name](home, repo, SimpleNamespace(url=proxy.stdout.readline().strip()))
            edit, delegate = client.edit("a.txt", "one", "two"), client.delegate("Leave a marker")
            server.scripts |= {
                "Tidy up": [*edit, client.shell("rm old.txt"), *delegate, say("Done.")],
                "Leave a marker": [client.shell("echo sub > sub.txt"), client.report("Left.")],
            }
            client.run("Tidy up")
        finally:
            proxy.send_signal(signal.SIGINT)
            proxy.communicate(timeout=30)

    steps = [call for call in fields("AgentToolCall") if "started" in call]
    assert len(steps) == sum(len(answer.calls) for answer in server.answered)
    changed = {change["path"] for step in steps for change in step["changes"]}
    assert changed == {"a.txt", "old.txt", "sub.txt"}
    assert len(fields("llm_inference")) == len(server.requests)
    prompts = [p for p in fields("user_prompt") if p["source_agent"] == "human:user"]
    assert [prompt["args"]["prompt"] for prompt in prompts] == ["Tidy up"]
    assert not fields("Gap")
    client.korg("verify")
    client.korg("rewind", "--before", steps[0]["started"], "--yes")
    assert contents(repo) == before
