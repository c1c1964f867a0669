"""OpenAI's chat completions, and Ollama's own chat and generate, whose requests are alike."""

from korg.agents.transcripts.records import integers, openai_usage
from korg.capture.proxy.messages import Item, Reply, Result, Said, ToolCall, prompts_in, text_of
from korg.history.events import Usage
from korg.ledger.canonical import Json


def history(request: Json) -> list[Item]:
    items: list[Item] = []
    for message in request.get("messages") or []:
        content = message.get("content")
        match message.get("role"):
            case "user":
                items += prompts_in(content)
            case "assistant":
                items += [Said(text_of(content)), *calls_in(message)]
            case "tool":
                name = message.get("tool_name") or message.get("name")
                items.append(Result(message.get("tool_call_id"), text_of(content), name=name))
    return items


def calls_in(message: Json) -> list[ToolCall]:
    calls = []
    for call in message.get("tool_calls") or []:
        tool = call.get("function") or call["custom"]
        given = tool.get("arguments", tool.get("input"))
        calls.append(ToolCall.read(call.get("id"), tool["name"], given))
    return calls


def read(reply: Reply, event: Json) -> None:
    if event.get("error"):
        reply.fail(event["error"])
        return
    reply.id, reply.model = event.get("id") or reply.id, event.get("model") or reply.model
    if usage := event.get("usage"):
        reply.usage = openai_usage(usage, "prompt_tokens", "completion_tokens")
    for choice in event.get("choices") or []:
        if not choice.get("index"):
            _read_choice(reply, choice)


def _read_choice(reply: Reply, choice: Json) -> None:
    message = choice.get("delta") or choice.get("message") or {}
    reply.text.append(text_of(message.get("content") or message.get("refusal")))
    if choice.get("delta"):
        for piece in message.get("tool_calls") or []:
            _read_piece(reply, piece)
    elif message:
        for index, call in enumerate(calls_in(message)):
            reply.add_call(index, call)
        reply.stop = "stop"
    if choice.get("finish_reason"):
        reply.stop = choice["finish_reason"]
        for growing in reply.calls.values():
            growing.complete = True


def _read_piece(reply: Reply, piece: Json) -> None:
    index, given = piece.get("index"), piece.get("id")
    if index in reply.calls and given and reply.calls[index].id not in (None, given):
        # Some servers give all calls one index, or none.
        index = given
    if index not in reply.calls:
        reply.begin_call(index)
    call = reply.calls[index]
    tool = piece.get("function") or piece.get("custom") or {}
    call.id, call.name = given or call.id, tool.get("name") or call.name
    call.extend(text_of(tool.get("arguments", tool.get("input"))))


def generate_history(request: Json) -> list[Item]:
    return prompts_in(request.get("prompt"))


def read_ollama(reply: Reply, event: Json) -> None:
    if event.get("error"):
        reply.fail(event["error"])
        return
    message = event.get("message") or {}
    reply.model = event.get("model") or reply.model
    reply.text.append(message.get("content") or event.get("response") or "")
    for call in calls_in(message):
        reply.add_call(len(reply.calls), call)
    if event.get("done"):
        read, written = integers(event, "prompt_eval_count", "eval_count")
        reply.usage = Usage(input=read, output=written)
        reply.stop, reply.ended = event.get("done_reason") or "stop", True
