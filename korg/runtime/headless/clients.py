"""The clients that can build, and what each needs of the user's own things."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from korg.errors import KorgError
from korg.settings import Policy


@dataclass(frozen=True)
class Client:
    title: str
    # Its command, which is also its name in `korg.capture`.
    program: str
    package: str
    # The variable that moves its settings folder, and where the folder is below that.
    variable: str
    below: str
    # The variables that hold its credentials.
    keys: tuple[str, ...]
    # In its settings folder: what it rewrites when it renews a login, and what it only reads.
    logins: tuple[str, ...]
    settings: tuple[str, ...]

    @property
    def folder(self) -> Path:
        moved = os.environ.get(self.variable)
        return Path(moved, self.below).absolute() if moved else Path.home() / f".{self.program}"

    def locate(self) -> Path:
        if found := shutil.which(self.program):
            return Path(found).absolute()
        raise KorgError(
            f"{self.title} is not installed: there is no `{self.program}` on PATH.",
            f"Install it with `npm install -g {self.package}`, and log in.",
        )


# By provider.
CLIENTS = {
    "claude-code": Client(
        "Claude Code",
        "claude",
        "@anthropic-ai/claude-code",
        "CLAUDE_CONFIG_DIR",
        "",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        (".credentials.json",),
        (".claude.json", "settings.json", "CLAUDE.md", "agents", "hooks"),
    ),
    "codex": Client(
        "Codex",
        "codex",
        "@openai/codex",
        "CODEX_HOME",
        "",
        ("CODEX_API_KEY", "OPENAI_API_KEY"),
        ("auth.json",),
        ("config.toml", "AGENTS.md", "rules"),
    ),
    "gemini": Client(
        "Gemini CLI",
        "gemini",
        "@google/gemini-cli",
        "GEMINI_CLI_HOME",
        ".gemini",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("oauth_creds.json",),
        ("settings.json", "google_accounts.json", "GEMINI.md", ".env", "policies"),
    ),
}


def check_client(provider: str, persona: str, policy: Policy) -> None:
    client = CLIENTS[provider]
    if persona != "benjamin":
        raise KorgError(
            f"{client.title} can only be the builder, and is set for {persona.title()}.",
            "Set it under [personas.benjamin], or pass --provider.",
        )
    if policy.sandbox == "require":
        raise KorgError(
            f"The policy requires the whole sandbox, and {client.title} needs the network and "
            "its own credentials.",
            'Use another provider, or set `sandbox = "auto"` under [policy].',
        )
    client.locate()
