from collections.abc import Iterator
from typing import Annotated

import typer

from korg.cli.context import reading, session_in, settings_for
from korg.cli.options import AsJson, DryRun, Yes
from korg.cli.output import can_ask, confirm, emit_json, err, notice, out
from korg.cli.render.words import changed_paths
from korg.errors import Refusal
from korg.ledger.canonical import Json
from korg.text import count


def command(
    seq: Annotated[int, typer.Argument(metavar="SEQ", help="A candidate that a run kept.")],
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Land a kept candidate, merged with what you have edited since.

    On a conflict nothing changes. A candidate that no check could run on needs a yes.
    """
    from korg.runtime.landing import candidate_at, land, plan_landing

    with reading() as project, session_in(project, "apply", settings_for(project.root)) as recorder:
        candidate = candidate_at(project.ledger, seq)
        with project.lock.held():
            plan = plan_landing(recorder, candidate, recorder.folder.snapshot())
        for change in plan.changes:
            err.print(" ", changed_paths([(change.status, change.path)], 4096))
        check = candidate.body["check"]
        if check != "passed":
            notice(f"This candidate's check {'failed' if check == 'failed' else 'could not run'}.")
        for doubt in _doubts(project.ledger.unpack(candidate.body)):
            notice(doubt)
        landing = None
        if not dry_run:
            if check == "unavailable" and not (yes or can_ask()):
                raise Refusal(
                    "The candidate is unchecked, so nothing landed.", "Pass --yes to land it."
                )
            confirm("Land it?", yes=yes)
            landing = land(recorder, candidate, "korg:apply").seq
    paths = [change.path for change in plan.changes]
    if as_json:
        facts = {"seq": landing, "candidate": seq, "landed": not dry_run, "check": check}
        emit_json(facts | {"files_changed": len(paths), "paths": paths})
    elif dry_run:
        out.print(f"Would change {count(len(paths), 'file')}.")
    else:
        out.print(
            f"Landed {count(len(paths), 'file')}. Take it back: korg rewind --before {landing}"
        )


def _doubts(candidate: Json) -> Iterator[str]:
    """What kept it from landing, other than its check. A run in place records none of these."""
    if unresolved := candidate.get("unresolved"):
        yield f"Conflicts between packages remain in {', '.join(unresolved)}."
    if candidate.get("unfinished"):
        yield "The work on this candidate was cut short."
    if weakened := candidate.get("weakened"):
        yield weakened
