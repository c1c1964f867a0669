"""Model requests as events hold them: each message once, however many requests repeat it."""

from collections.abc import Sequence
from dataclasses import asdict

from korg.ledger.canonical import Json
from korg.runtime.providers.base import Message, Reply


class Transcript:
    """Numbers one worker's messages in the order in which they first appear."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def request(self, messages: Sequence[Message]) -> Json:
        """`request` lists the numbers sent, as inclusive ranges. `messages` holds the new ones."""
        new, ranges = {}, list[list[int]]()
        for message in messages:
            is_new = repr(message) not in self._numbers
            number = self._number(message)
            if is_new:
                new[str(number)] = {key: value for key, value in asdict(message).items() if value}
            if ranges and ranges[-1][1] == number - 1:
                ranges[-1][1] = number
            else:
                ranges.append([number, number])
        return {"request": ranges, "messages": new}

    def reply(self, reply: Reply) -> Json:
        return {
            "message": self._number(Message("assistant", reply.text, reply.calls)),
            "text": reply.text,
            "calls": [asdict(call) for call in reply.calls],
            "completion_tokens": reply.completion_tokens,
            "cut_off": reply.cut_off,
        }

    def _number(self, message: Message) -> int:
        return self._numbers.setdefault(repr(message), len(self._numbers))
