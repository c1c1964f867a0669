"""Small transcripts of our own, and what an import made of them."""

import json

from korg.capture.importing.importer import Importer, import_paths

TIME = "2026-03-04T05:06:07.890Z"


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(lines(rows))
    return path


def imported(project, *paths, final=True):
    importer = Importer(project, final=final)
    import_paths(importer, paths)
    return importer.counts


def events(project):
    return [event for event in project.ledger.find() if event.imported]


def outline(project):
    """Each event's tool, and its cause's place in this list."""
    places = {event.seq: place for place, event in enumerate(events(project))}
    return [(event.tool, places.get(event.parent)) for event in events(project)]


def claude_row(kind, content, message=None, **more):
    message = {"role": kind, "content": content} | (message or {})
    return {"type": kind, "sessionId": "s1", "timestamp": TIME, "message": message} | more


def asks(text, prompt_id="p1", **more):
    return claude_row("user", text, promptId=prompt_id, **more)


def says(message_id, text, stop="end_turn", **more):
    usage = {"input_tokens": 31, "output_tokens": 6}
    message = {"id": message_id, "model": "m", "usage": usage, "stop_reason": stop}
    return claude_row("assistant", [{"type": "text", "text": text}], message, **more)


def uses(message_id, call_id, tool="Bash", args=None, **more):
    row = says(message_id, "", "tool_use", **more)
    args = args or {"command": "wc -l herd.txt"}
    row["message"]["content"] = [{"type": "tool_use", "id": call_id, "name": tool, "input": args}]
    return row


def returns(call_id, output="12", **more):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": output}
    return claude_row("user", [block], **more)


def claude_turn(**more):
    return [
        asks("Count the llamas", **more),
        says("m1", "Counting.", "tool_use"),
        uses("m1", "u1"),
        returns("u1"),
        says("m2", "Twelve."),
    ]


def codex_row(kind, **payload):
    return {"timestamp": TIME, "type": kind, "payload": payload}


def codex_turn(text="Count the llamas", call="k1"):
    """As an older Codex writes it, without items or usage records."""
    usage = {"last_token_usage": {"input_tokens": 31, "output_tokens": 6}}
    asked = {"name": "shell", "call_id": call, "arguments": '{"cmd": "wc -l herd.txt"}'}
    return [
        codex_row("event_msg", type="user_message", message=text),
        codex_row("response_item", type="function_call", **asked),
        codex_row("event_msg", type="token_count", info=usage),
        codex_row(
            "response_item", type="function_call_output", call_id=call, output="Exit code: 2\n"
        ),
    ]


def gemini_chat(project_hash="0", calls=1):
    call = {"name": "read_file", "args": {"file_path": "herd.txt"}, "status": "success"}
    return [
        {"sessionId": "g1", "projectHash": project_hash},
        {"id": "u", "type": "user", "content": "Count the llamas", "timestamp": TIME},
        *(
            {"id": f"m{n}", "type": "gemini", "content": "", "toolCalls": [call | {"id": "c"}]}
            for n in range(calls)
        ),
    ]
