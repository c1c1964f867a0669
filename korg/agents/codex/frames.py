"""A capture of Codex's WebSocket."""

from korg.agents.codex.responses import OUTPUTS, Responses
from korg.agents.identity import prompt_key
from korg.agents.transcripts.records import text_of
from korg.ledger.canonical import Json

# Frames whose content comes again, whole, in a later one.
_STAGES = (".added", ".created", ".delta", ".done", ".in_progress")


class CodexFrames(Responses):
    """Each row is `{direction, frame}`, where `out` is from the client."""

    name = "codex-frames"
    grows = False

    @staticmethod
    def recognises(row: Json) -> bool:
        return "direction" in row and "frame" in row

    def read(self, row: Json) -> None:
        frame = row["frame"]
        self.name_session_after("codex-ws", frame)
        # Frames have no time, so only its request tells a reply from an equal one.
        row = row | {"request": self.counts["request"]}
        match frame["type"]:
            case "response.create":
                self._request(frame.get("input") or [])
            case "response.output_item.done":
                self.model_item(frame["item"], row)
            case "response.completed" | "response.failed" | "response.incomplete" as ending:
                response = frame["response"]
                usage = response.get("usage") or {}
                reply = self.completed(row, response.get("id"), response.get("model"), usage)
                reply.success = ending == "response.completed"
            case other if not other.endswith(_STAGES):
                self.unknown(other)

    def _request(self, items: list[Json]) -> None:
        self.count("request")
        self.replies.clear()
        for item in items:
            if item.get("type") in OUTPUTS:
                self.output(item)
        # Messages before the last are the client's context, or history that is sent again.
        if items and items[-1].get("role") == "user":
            text = text_of(items[-1]["content"])
            self.prompt(self.agent, self.number(prompt_key(text)), text)
