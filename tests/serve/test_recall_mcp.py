"""korg 0.1's recall server and flags."""

import json
import os
import sys
from contextlib import closing

import pytest
from mcp import Client, MCPError, StdioServerParameters

from korg.cli import recall_mcp
from korg.serve.mcp.recall_tool import RecallArguments, RecallTool
from tests.support.histories import call, session

NOTHING = "[recall · substring] no relevant matches."


@pytest.fixture
def anyio_backend():
    return "asyncio"


def line(seq, tool, args, result=None, nested=False):
    body = {"source_agent": "agent:a@1", "tool_name": tool, "args": args, "result": result or {}}
    return json.dumps({"seq_id": seq} | ({"event": body} if nested else body)).encode() + b"\r\n"


@pytest.mark.anyio
async def test_a_client_of_0_1_gets_its_schema_text_and_errors(tmp_path):
    ledger = tmp_path / "a.jsonl"
    bad = b"{oops\n[1]\n\n\xff\n"
    ledger.write_bytes(b"\xef\xbb\xbf" + line(1, "user_prompt", {"prompt": "Count llamas"}) + bad)
    server = StdioServerParameters(
        command=sys.executable,
        args=["-c", "from korg.cli.recall_mcp import main; main()", "--ledger", str(tmp_path)],
        env=dict(os.environ),
    )
    async with Client(server, read_timeout_seconds=60, mode="legacy") as client:

        async def recall(query, **args):
            result = await client.call_tool("recall", {"query": query, "mode": "substring"} | args)
            return result.content[0].text

        (tool,) = (await client.list_tools()).tools
        assert (client.server_info.name, tool.name) == ("korg-recall", "recall")
        defaults = {
            key: each.get("default") for key, each in tool.input_schema["properties"].items()
        }
        assert defaults == {
            "query": None,
            "top_n": 5,
            "min_score": 0.3,
            "mode": "auto",
            "tool_filter": None,
        }
        assert await recall("LLAMA") == (
            "[recall · substring] 1 match(es):\n"
            "  · seq=1 score=0.99 agent=a@1 tool=user_prompt :: Count llamas"
        )
        more = line(2, "Bash", {"command": "wc llamas"}, {"output": "12"}, nested=True)
        for part in (more[:40], more[40:]):
            assert await recall("llama", tool_filter=["Bash"]) == NOTHING
            ledger.write_bytes(ledger.read_bytes() + part)
        assert (await recall("llama wc")).endswith("tool=Bash :: Bash command=wc llamas 12")
        ledger.write_bytes(line(1, "Edit", {"password": "hunter2hunter2", "old": "alpaca"}))
        assert await recall("llama") == await recall("hunter2") == NOTHING
        assert '"old": "alpaca"' in await recall("alpaca")
        for name, args, code in (
            ("forget", {}, -32602),
            ("recall", {"query": ""}, -32603),
            ("recall", {"query": "x", "top_n": 51}, -32603),
        ):
            with pytest.raises(MCPError) as caught:
                await client.call_tool(name, args)
            assert caught.value.error.code == code


def test_projects_are_searched_unless_the_old_folder_is_there(folder, home):
    def ask():
        with closing(RecallTool([])) as tool:
            return tool.ask(RecallArguments("vicuna", mode="substring"))

    with session(folder) as recorder:
        call(recorder, "user_prompt", {"prompt": "a vicuna"})
    assert ask().endswith(f"tool=user_prompt project={folder} :: a vicuna")
    (home / ".korg/sessions").mkdir()
    assert ask() == NOTHING


def test_the_introspected_arguments_work_as_flags(tmp_path, capsys):
    def run(*words):
        recall_mcp._load().main(list(words), standalone_mode=False)
        return capsys.readouterr().out

    described = json.loads(run("--introspect"))
    (recall,) = described["callables"]
    assert described["schema"] == "korg:introspect@v1"
    given = {"query": "guanaco", "top_n": 1, "min_score": 0.999, "mode": "substring"}
    assert given.keys() == recall["input_schema"]["properties"].keys()
    (ledger := tmp_path / "a.jsonl").write_bytes(line(1, "user_prompt", {"text": "guanaco"}) * 2)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    assert "1 match(es)" in run(recall["command_id"], "--ledger", str(ledger), *flags)
