"""Grok Heavy's stream: the tokens of several agents, with their calls as cards in the text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from korg.agents.grok import AGENT
from korg.agents.identity import call_key, fingerprint, prompt_key
from korg.agents.transcripts.parser import Item, Memory, Parser, Transcripts
from korg.agents.transcripts.records import arguments
from korg.ledger.canonical import Json

_CARD_END = "</xai:tool_usage_card>"
_TOOL = re.compile("<xai:tool_name>([^<]*)<")


class GrokHeavy(Parser):
    name = "grok-heavy"
    grows = False

    def __init__(self, path: Path | None, memory: Memory) -> None:
        super().__init__(path, memory)
        self._words: dict[str, list[str]] = defaultdict(list)
        # By agent and step: the start of a card.
        self._cards: dict[tuple[str, str], str] = {}

    @staticmethod
    def recognises(row: Json) -> bool:
        result = row.get("result")
        return len(row) == 1 and isinstance(result, dict) and "response" in result

    def read(self, row: Json) -> None:
        self.name_session_after(AGENT.name, row)
        response = row["result"].get("response", row["result"])
        if "userResponse" in response:
            self._end_turn()
            text = response["userResponse"]["message"]
            self.memory.turn = self.number(prompt_key(text))
            self.prompt(AGENT.agent_name(), self.memory.turn, text)
        elif "token" in response:
            self._token(response)
        elif "uiLayout" not in response:
            self.unknown(next(iter(response), None))

    def finish(self, *, final: bool) -> Iterator[Item]:
        if final:
            self._end_turn()
        return super().finish(final=final)

    def _token(self, response: Json) -> None:
        role, step = response.get("rolloutId", "Grok"), response.get("messageStepId", 0)
        agent = f"agent:grok-heavy-{role.lower().replace(' ', '-')}@4-heavy"
        reply = self.reply(agent, fingerprint([self.memory.turn, role]))
        reply.args, reply.cause = {"model": "grok-4-heavy", "agent_role": role}, self.memory.turn
        reply.result["message_steps"] = sorted({*reply.result.get("message_steps", []), step})
        if response.get("messageTag") != "tool_usage_card":
            self._words[agent].append(str(response["token"]))
            return
        *cards, rest = (self._cards.pop((agent, step), "") + response["token"]).split(_CARD_END)
        if rest.strip():
            self._cards[agent, step] = rest
        for card in cards:
            self._card(agent, card)

    def _card(self, agent: str, card: str) -> None:
        if not (tool := _TOOL.search(card)):
            self.unknown("card without a tool")
            return
        args = card.partition("<![CDATA[")[2].rpartition("]]>")[0]
        source_id = self.number(call_key(agent, card))
        self.ask(agent, source_id, tool[1], arguments(args or "{}")).source_id = source_id
        self.answer(source_id, {}, True)

    def _end_turn(self) -> None:
        for agent, reply in self.replies.items():
            reply.say("text", "".join(self._words.pop(agent, [])))
        for _ in self._cards:
            self.unknown("half a card")
        self.replies.clear()
        self._cards.clear()


class GrokTranscripts(Transcripts):
    parser = GrokHeavy
    described = "Grok Heavy NDJSON"
