"""korg's two themes. Panes name only a theme's variables, so Textual's own themes work too."""

from typing import Any

from textual.theme import Theme


def _theme(name: str, *, dark: bool, muted: str, line: str, **colours: Any) -> Theme:
    # Textual would tint these for contrast, which the colours below already have.
    texts = ("primary", "secondary", "accent", "success", "warning", "error")
    variables = {f"text-{role}": colours[role] for role in texts} | {
        "text-muted": muted,
        "foreground-muted": muted,
        "border-blurred": line,
        "scrollbar": line,
        "scrollbar-background": colours["background"],
        "footer-background": colours["panel"],
        "footer-key-foreground": colours["primary"],
    }
    return Theme(name, dark=dark, variables=variables, **colours)


DARK = _theme(
    "korg-dark",
    dark=True,
    primary="#7fb0ea",
    secondary="#72c3c0",
    accent="#c2a3e8",
    success="#8fc88a",
    warning="#e3bd72",
    error="#ec8585",
    foreground="#d5dae3",
    background="#171a21",
    surface="#1e222b",
    panel="#262b36",
    muted="#8b94a5",
    line="#3a4150",
)
LIGHT = _theme(
    "korg-light",
    dark=False,
    primary="#2360ad",
    secondary="#13706f",
    accent="#7646b3",
    success="#27702f",
    warning="#8a5c00",
    error="#b9302f",
    foreground="#262b33",
    background="#fbfaf7",
    surface="#f3f1ec",
    panel="#e9e6df",
    muted="#636b77",
    line="#c6c4bd",
)
