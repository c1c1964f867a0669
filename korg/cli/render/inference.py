"""A call to a model, as the conversation that it was."""

from korg.ledger.canonical import Json


def conversation(args: Json, result: Json) -> dict[str, Json]:
    """Sections by title. An event holds only the messages that no earlier request held."""
    messages = args.get("messages")
    if not (isinstance(messages, dict) and all(number.isdecimal() for number in messages)):
        return {"args": args, "result": result}
    request = {key: value for key, value in args.items() if key not in ("messages", "request")}
    if isinstance(tools := request.get("tools"), list):
        request["tools"] = ", ".join(str(_name(tool)) for tool in tools) or "none"
    sent = dict(_message(number, messages[number]) for number in sorted(messages, key=int))
    reply = {key: value for key, value in result.items() if value and key != "message"}
    return {"request": request, "new messages": sent, "reply": reply}


def _message(number: str, message: object) -> tuple[str, object]:
    if not isinstance(message, dict):
        return number, message
    rest = {key: value for key, value in message.items() if key != "role"}
    content = next(iter(rest.values())) if len(rest) == 1 else rest
    return f"{number} {message.get('role')}", content


def _name(tool: object) -> object:
    return tool.get("name") if isinstance(tool, dict) else tool
