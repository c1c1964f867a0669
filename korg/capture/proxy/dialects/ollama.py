"""Ollama's own chat and generate."""

from korg.agents.transcripts.records import integers
from korg.capture.proxy.dialects.chat import calls_in
from korg.capture.proxy.dialects.shapes import Item, Reply, prompts_in
from korg.history.events import Usage
from korg.ledger.canonical import Json


def generate_history(request: Json) -> list[Item]:
    return prompts_in(request.get("prompt"))


def read(reply: Reply, event: Json) -> None:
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
