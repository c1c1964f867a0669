"""Each client's command line, and the policy's command rules in the client's own language."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

_CLAUDE_TOOLS = "Bash,Read,Edit,Write,Glob,Grep,Agent"
_GEMINI_POLICY = """\
[[rule]]
toolName = "run_shell_command"
decision = "allow"
allowRedirection = true
priority = 0

[[rule]]
toolName = ["web_fetch", "google_web_search"]
decision = "deny"
priority = 999
"""


def claude_arguments(refused: Sequence[str]) -> list[str]:
    deny = [f"Bash({pattern}{rest})" for pattern in refused for rest in ("", " *")]
    return [
        *("--print", "--output-format=stream-json", "--verbose", "--no-session-persistence"),
        *("--permission-mode=acceptEdits", f"--tools={_CLAUDE_TOOLS}", "--allowedTools=Bash"),
        # A project's own settings come with a clone, and could start hooks and servers.
        *("--setting-sources=user", "--strict-mcp-config"),
        f"--settings={json.dumps({'permissions': {'deny': deny}})}",
    ]


def codex_arguments() -> list[str]:
    return [
        *("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox=workspace-write"),
        # A login shell may reset PATH, and with it lose the project's virtualenv.
        "--config=allow_login_shell=false",
    ]


def codex_rules(refused: Sequence[str]) -> str:
    return "".join(
        f'prefix_rule(pattern = {json.dumps(words, ensure_ascii=False)}, decision = "forbidden")\n'
        for words in map(literal_words, refused)
        if words
    )


def gemini_arguments(policies: Sequence[Path]) -> list[str]:
    return [
        *("--output-format=stream-json", "--approval-mode=auto_edit", "--skip-trust"),
        *("--extensions=none", "--allowed-mcp-server-names=none"),
        *(f"--policy={path}" for path in policies),
    ]


def gemini_policy(refused: Sequence[str]) -> str:
    prefixes = [" ".join(words) for words in map(literal_words, refused) if words]
    return _GEMINI_POLICY + "".join(
        '\n[[rule]]\ntoolName = "run_shell_command"\ndecision = "deny"\npriority = 999\n'
        f"commandPrefix = {json.dumps(prefix, ensure_ascii=False)}\n"
        for prefix in prefixes
    )


def literal_words(pattern: str) -> list[str]:
    """`pattern` as a prefix of whole words. Empty if it has a glob other than a last `*`."""
    words = pattern.split()
    if words[-1] == "*":
        words.pop()
    return [] if re.search(r"[*?\[]", "".join(words)) else words


def unpassed(program: str, refused: Sequence[str], confined: bool) -> list[str]:
    """The patterns that the client has no way to take."""
    if program == "claude":
        return [pattern for pattern in refused if re.search(r"[?\[]", pattern)]
    # Codex reads rules only from its settings folder, and unconfined that is the user's own.
    takes_rules = confined or program != "codex"
    return [pattern for pattern in refused if not (takes_rules and literal_words(pattern))]
