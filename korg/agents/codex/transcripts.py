"""The formats that Codex writes, and where it keeps its rollouts."""

from pathlib import Path

from korg.agents.codex.exec_stream import CodexExec
from korg.agents.codex.frames import CodexFrames
from korg.agents.codex.rollout import CodexRollout
from korg.agents.transcripts.protocol import Transcripts, first_text, is_in_project


class CodexTranscripts(Transcripts):
    parser, other_parsers = CodexRollout, (CodexExec, CodexFrames)
    described = "Codex's rollouts, `codex exec --json` and WebSocket frames"

    def find(self, root: Path) -> list[Path]:
        paths = self.agent.folder.glob("*sessions/**/rollout-*.jsonl*")
        own = (path for path in paths if is_in_project(first_text(path, "cwd", "payload"), root))
        return sorted(own, key=lambda path: path.name)
