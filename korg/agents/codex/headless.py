"""Codex as the builder: `codex exec`."""

import json
from collections.abc import Sequence

from korg.agents.codex.exec_stream import CodexExec
from korg.agents.codex.responses import codex_usage
from korg.agents.headless import Headless, Launch, literal_words
from korg.history.events import Usage
from korg.ledger.canonical import Json


class CodexHeadless(Headless):
    package = "@openai/codex"
    keys = ("CODEX_API_KEY", "OPENAI_API_KEY")
    logins = ("auth.json",)
    settings = ("config.toml", "AGENTS.md", "rules")
    has_own_sandbox = True
    parser = CodexExec

    def arguments(self, launch: Launch) -> list[str]:
        (launch.home / "rules").mkdir(exist_ok=True)
        (launch.home / "rules/korg.rules").write_text(_rules(launch.refused), "utf-8")
        return [
            *("exec", "--json", "--ephemeral", "--skip-git-repo-check"),
            # Where its own sandbox cannot start, korg's is around it.
            "--sandbox=workspace-write" if launch.can_nest else "--sandbox=danger-full-access",
            # A login shell may reset PATH, and with it lose the project's virtualenv.
            "--config=allow_login_shell=false",
            *launch.model_option,
        ]

    def total(self, row: Json) -> Usage | None:
        return codex_usage(row["usage"]) if row.get("type") == "turn.completed" else None

    def unpassed(self, refused: Sequence[str], confined: bool) -> list[str]:
        # Codex reads rules only from its settings folder, and unconfined that is the user's own.
        return super().unpassed(refused, confined) if confined else list(refused)


def _rules(refused: Sequence[str]) -> str:
    return "".join(
        f'prefix_rule(pattern = {json.dumps(words, ensure_ascii=False)}, decision = "forbidden")\n'
        for words in map(literal_words, refused)
        if words
    )
