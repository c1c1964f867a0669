"""The labelled lines under a verdict."""

from rich.text import Text

from korg.cli.output import out


def show_fact(label: str, text: str, warning: str = "") -> None:
    out.print(Text.assemble((f"  {label:<6} ", "dim"), text, (warning, "yellow")))
