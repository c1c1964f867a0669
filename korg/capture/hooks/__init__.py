"""Recording an agent through its client's hooks. Importing this package loads nothing else."""

_SHARED = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse"),
    *("SubagentStop", "Stop", "SessionEnd"),
)

# The hook events to register with each client.
EVENTS = {
    "claude": (*_SHARED, "PostToolUseFailure", "PostToolBatch"),
    "codex": _SHARED,
    "gemini": (
        "SessionStart",
        "BeforeAgent",
        "BeforeTool",
        "AfterTool",
        "AfterAgent",
        "SessionEnd",
    ),
}
