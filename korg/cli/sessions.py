"""`korg sessions`."""

from dataclasses import asdict
from typing import Annotated

import typer
from rich.text import Text

from korg.cli.context import reading
from korg.cli.options import AsJson
from korg.cli.output import emit_json, out
from korg.cli.render.words import korg_command
from korg.history.read.describe import short_agent
from korg.history.sessions.summaries import Session, latest_sessions
from korg.text import count, local_time, one_line


def command(
    limit: Annotated[
        int, typer.Option("--limit", "-n", metavar="N", min=1, max=10**9, help="The latest N.")
    ] = 20,
    as_json: AsJson = False,
) -> None:
    """List the sessions that were recorded, the latest last."""
    with reading() as project:
        sessions = latest_sessions(project, limit)
    if as_json:
        emit_json([asdict(session) for session in sessions])
        return
    if not sessions:
        out.print("No session has been recorded here yet.")
        return
    for session in sessions:
        out.print(Text(one_line(session.session), "cyan"))
        out.print(f"  {one_line(session.prompt, max(out.width - 2, 20))}")
        out.print(Text("  ") + Text(" · ", "dim").join(_facts(session)))
    out.print(f"`{korg_command('log --session NAME')}` shows one; the start of its name will do.")


def _facts(session: Session) -> list[Text]:
    facts = (
        (local_time(session.began, "%d %b %H:%M"), "dim"),
        (short_agent(session.agent) if session.agent else "", ""),
        (count(session.steps, "step"), ""),
        (count(len(session.paths), "file"), ""),
        ("" if session.tokens is None else count(session.tokens, "token"), ""),
        (count(session.gaps, "gap") if session.gaps else "", "yellow"),
        ("running" if session.running else "", "green"),
    )
    return [Text(text, style) for text, style in facts if text]
