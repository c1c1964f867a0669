"""`korg recall`."""

import time
from dataclasses import asdict, replace

from korg.cli.context import reading, settings_for
from korg.cli.options import AsJson, argument, flag, option
from korg.cli.output import emit_json, err, notice, out
from korg.history.read import session_named
from korg.history.recall import Mode, RecallHit, RecallQuery, Search, recall, recall_everywhere
from korg.home import korg_home
from korg.text import one_line

_REPORT_SECS = 2


def command(
    words: list[str] = argument("QUERY...", "Words that must all occur.", required=True),
    everywhere: bool = flag("--all", "Search every project."),
    session: str = option(
        "NAME", "The sessions whose name starts so, or one by its id.", default=""
    ),
    tool: list[str] | None = option("NAME", "One tool, such as user_prompt. Repeatable."),
    limit: int = option("N", "Show the best N.", "--limit", "-n", default=10, min=1, max=1000),
    mode: Mode = option(
        None,
        "words, semantic, substring, or auto: by words, and meaning if it can.",
        default="auto",
    ),
    as_json: AsJson = False,
) -> None:
    """Search prompts, replies, commands and results."""
    query = RecallQuery(" ".join(words), limit, mode, session, tuple(tool or ()))
    if everywhere:
        model_dir = settings_for(korg_home()).semantic.model_dir
        answer = recall_everywhere(Search(query, model_dir, progress=_Report()))
    else:
        with reading() as project:
            if session and not project.ledger.sessions(session):
                query = replace(query, session=session_named(session, project.ledger.sessions()))
            model_dir = settings_for(project.root).semantic.model_dir
            answer = recall(project, Search(query, model_dir, progress=_Report()))
    if as_json:
        emit_json(asdict(answer))
        return
    for hit in answer.hits:
        _show(hit, everywhere)
    if not answer.hits:
        err.print("No event matches.")
    for note in answer.notes:
        notice(note)


class _Report:
    """Silent while the work is quick."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, doing: str, done: int, total: int) -> None:
        if time.monotonic() - self._last > _REPORT_SECS:
            self._last = time.monotonic()
            err.print(f"{doing}: {done:,} of {total:,} events. Ctrl-C keeps what is done.")


def _show(hit: RecallHit, with_project: bool) -> None:
    about = [(hit.timestamp or "")[:10], hit.agent, hit.session, with_project and hit.project]
    out.show(
        (str(hit.seq), "bold cyan"),
        (f"  {one_line(hit.tool, 60)}", "bold"),
        ("  abandoned" * hit.abandoned, "yellow"),
        ("".join(f"  {one_line(each)}" for each in about if each), "dim"),
        f"\n    {hit.snippet}",
    )
