"""Outside agents as the builder: Claude Code, Codex and Gemini CLI, run headless."""
