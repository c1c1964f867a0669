"""Records other agents through each way in: hooks, imports, the proxy and Python.

Every model's reply here used 6 fresh, 50,000 cached and 100 output tokens, of which 40 were
thinking where the vendor counts that. Anthropic's also wrote 300 tokens to the cache.
"""

import json

from scripts.release_fixtures.machine import TOP, post
from tests.release import pinned
from tests.support.folders import write
from tests.support.model_server import ModelServer, fail

TIME = "2026-03-04T05:06:07.890Z"
ANTHROPIC_USAGE = {
    "input_tokens": 6,
    "cache_read_input_tokens": 50_000,
    "cache_creation_input_tokens": 300,
    "output_tokens": 100,
}
OPENAI_USAGE = {
    "prompt_tokens": 50_006,
    "completion_tokens": 100,
    "prompt_tokens_details": {"cached_tokens": 50_000},
    "completion_tokens_details": {"reasoning_tokens": 40},
}
CODEX_USAGE = {
    "input_tokens": 50_006,
    "cached_input_tokens": 50_000,
    "output_tokens": 100,
    "reasoning_output_tokens": 40,
    "total_tokens": 50_106,
}
GEMINI_USAGE = {"input": 50_006, "cached": 50_000, "output": 60, "thoughts": 40, "total": 50_106}
PROMPT, COMMAND = "Count the llamas", {"command": "wc -l herd.txt"}
THINKING = {"type": "thinking", "thinking": "One a line."}
TOOL_USE = {"type": "tool_use", "id": "u1", "name": "Bash", "input": COMMAND}
TOOL_RESULT = {"type": "tool_result", "tool_use_id": "u1", "content": "12"}
TEXT = {"type": "text", "text": "Twelve."}

PYTHON_AGENT = """
import korg

with korg.open_project(".") as project:
    with project.session("agent:my-bot@1.0") as session:
        session.prompt("Tidy up.")
        session.model_turn("m", "I will write.", prompt_tokens=31, completion_tokens=6)
        args = {"ratio": 0.5, "huge": 2**60, "odd": "\\udcff", "_ref": 1, "password": "made-up-1"}
        with session.step("write", args) as step:
            (project.root / "python.txt").write_text("python\\n")
            with session.step("overlap") as inner:
                inner.success = False
            step.result = {"rows": [str(n) for n in range(400)]}
    project.rewind(step.seq, before=True)
    project.redo()
"""


def anthropic_reply(name, *blocks):
    stop = "tool_use" if TOOL_USE in blocks else "end_turn"
    reply = {"id": name, "type": "message", "role": "assistant", "model": "claude-m"}
    return reply | {"content": blocks, "stop_reason": stop, "usage": ANTHROPIC_USAGE}


def claude_rows(session):
    common = {"sessionId": session, "timestamp": TIME}
    return [
        common | {"type": "user", "promptId": "p1", "message": {"content": PROMPT}},
        common | {"type": "assistant", "message": anthropic_reply("m1", THINKING, TOOL_USE)},
        common | {"type": "user", "message": {"content": [TOOL_RESULT]}},
        common | {"type": "assistant", "message": anthropic_reply("m2", TEXT)},
    ]


def codex_rows(session):
    asked = {"name": "shell", "call_id": "u1", "arguments": json.dumps(COMMAND)}
    rows = [
        ("session_meta", {"id": session, "cwd": str(TOP / "app")}),
        ("turn_context", {"model": "gpt-m"}),
        ("event_msg", {"type": "user_message", "message": PROMPT}),
        ("response_item", {"type": "function_call"} | asked),
        ("event_msg", {"type": "token_count", "info": {"last_token_usage": CODEX_USAGE}}),
        ("response_item", {"type": "function_call_output", "call_id": "u1", "output": "12"}),
    ]
    return [{"timestamp": TIME, "type": kind, "payload": payload} for kind, payload in rows]


def gemini_rows(session):
    used = {"id": "u1", "name": "run_shell_command", "args": COMMAND, "status": "success"}
    reply = {"id": "m1", "type": "gemini", "content": "Counting.", "model": "gemini-m"}
    reply |= {"thoughts": [{"description": "One a line."}], "tokens": GEMINI_USAGE}
    return [
        {"sessionId": session, "projectHash": "0"},
        {"id": "u", "type": "user", "content": PROMPT, "timestamp": TIME},
        reply | {"toolCalls": [used], "timestamp": TIME},
    ]


ROWS = {"claude": claude_rows, "codex": codex_rows, "gemini": gemini_rows}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def imports(machine):
    write(TOP / "transcripts", {f"{c}.jsonl": lines(ROWS[c](f"imported-{c}")) for c in ROWS})
    machine.korg("import", TOP / "transcripts")
    machine.run_python(
        "import korg_bridge\n"
        "bridge = korg_bridge.Bridge('../journal.json')\n"
        "root = bridge.record_user_prompt('Count the alpacas')\n"
        "bridge.record_llm_call('m', 50_006, 100, 5, root, cache_read_tokens=50_000)\n"
    )
    machine.korg("import", TOP / "journal.json")


def hooks(machine):
    pinned.install_program(TOP / "bin", "codex", pinned.SCRIPTED_CODEX, machine.python)
    for client in ROWS:
        machine.korg("setup", client, "--yes")
        hooked_session(machine, client)


def hooked_session(machine, client):
    session, transcript = f"hooked-{client}", TOP / f"hooked-{client}.jsonl"
    prompt, before, after, stop = "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"
    use = {"tool_name": "Bash", "tool_input": COMMAND, "tool_use_id": "u1"}
    if client == "gemini":
        prompt, before, after, stop = "BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent"
        use = {"tool_name": "run_shell_command", "tool_input": COMMAND, "timestamp": TIME}

    def send(event, **fields):
        fields |= {"session_id": session, "cwd": str(machine.app), "hook_event_name": event}
        machine.korg(
            "hook", client, input=json.dumps(fields | {"transcript_path": str(transcript)})
        )

    send("SessionStart", source="startup")
    send(prompt, prompt=PROMPT, **({"prompt_id": "p1"} if client == "claude" else {}))
    send(before, **use)
    with open(machine.app / "herd.txt", "a") as herd:
        herd.write(f"{client}\n")
    send(after, **use, tool_response="12")
    transcript.write_text(lines(ROWS[client](session)))
    send(stop)
    send("SessionEnd", reason="other")


def proxy(machine):
    def openai_reply(message, reason):
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return {"model": "gpt-m", "choices": [choice], "usage": OPENAI_USAGE}

    function = {"name": "shell", "arguments": json.dumps(COMMAND)}
    asks = {"role": "assistant", "tool_calls": [{"id": "c1", "function": function}]}
    conversations = {
        "messages": (
            [anthropic_reply("p1", THINKING, TOOL_USE), anthropic_reply("p2", TEXT)],
            {"role": "assistant", "content": [THINKING, TOOL_USE]},
            {"role": "user", "content": [TOOL_RESULT]},
        ),
        "chat/completions": (
            [openai_reply(asks, "tool_calls"), openai_reply({"content": "Twelve."}, "stop")],
            asks,
            {"role": "tool", "tool_call_id": "c1", "content": "12"},
        ),
    }
    script = [fail(200, reply) for replies, *_ in conversations.values() for reply in replies]
    with (
        ModelServer(script) as server,
        machine.serving("proxy", "--upstream", server.openai_url) as url,
    ):
        for path, (_, *later) in conversations.items():
            first = {"role": "user", "content": f"{PROMPT} through {path}"}
            post(f"{url}/{path}", {"model": "m", "messages": [first]})
            write(machine.app, {"proxied.txt": path})
            post(f"{url}/{path}", {"model": "m", "messages": [first, *later]})
