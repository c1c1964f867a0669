"""`korg sessions`."""

from korg.cli.context import reading
from korg.cli.options import AsJson, option
from korg.cli.output import emit_json, out
from korg.cli.render.words import korg_command
from korg.cli.styled import Text
from korg.history.read import Places, short_agent
from korg.history.sessions import (
    LISTED,
    SessionSummary,
    counts_in_words,
    latest_sessions,
    summarise_sessions,
)
from korg.ledger.confinement import titles
from korg.text import count, local_time, one_line


def command(
    limit: int = option("N", "The latest N.", "--limit", "-n", default=LISTED, min=1, max=10**9),
    as_json: AsJson = False,
) -> None:
    """List the sessions that were recorded, the latest last."""
    with reading() as project:
        names = reversed(latest_sessions(project, limit))
        sessions = summarise_sessions(project, names)
        if as_json:
            emit_json(sessions)
            return
        places = Places(project)
        where = {each.session: places.of(project.ledger.event(each.seq)) for each in sessions}
    if not sessions:
        out.print("No session has been recorded here yet.")
        return
    for session in sessions:
        out.print(Text(one_line(session.session), "cyan"))
        out.print(f"  {one_line(session.prompt, max(out.width - 2, 20))}")
        out.print(
            Text("  ") + Text(" · ", "dim").join(_facts(session, str(where[session.session])))
        )
    out.print(f"`{korg_command('log --session NAME')}` shows one; the start of its name will do.")


def _facts(session: SessionSummary, place: str) -> list[Text]:
    steps, *spent = counts_in_words(session.steps, session.model_calls, session.tokens)
    facts = (
        (local_time(session.began, "%d %b %H:%M"), "dim"),
        (short_agent(session.agent) if session.agent else "", ""),
        (steps, ""),
        (count(len(session.paths), "file"), ""),
        *((words, "") for words in spent),
        (session.cost.in_words(), ""),
        (titles(session.sandboxes), ""),
        (count(session.gaps, "gap") if session.gaps else "", "yellow"),
        ("" if session.status == "idle" else session.status, "green" if session.running else ""),
        (place, "dim"),
    )
    return [Text(text, style) for text, style in facts if text]
