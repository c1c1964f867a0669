"""Forks: what one lacks, what to do with it, and the list of them."""

import shlex
from pathlib import Path

from korg.cli.options import GLOBAL
from korg.cli.output import emit_json, out
from korg.cli.render.words import korg_command, show_step
from korg.history.project import (
    Project,
    fork_origin,
    fork_state,
    forks_of,
    parent_of,
    project_at,
    project_root,
)
from korg.text import one_line


def show_next(root: Path) -> None:
    folder = shlex.quote(str(root))
    out.print()
    steps = {"compare": "diff", "bring it back": "apply", "discard it": "fork --discard"}
    if (parent := project_at(project_root(GLOBAL.repo))) and parent.pulled:
        del steps["bring it back"]
    for purpose, verb in steps.items():
        show_step(purpose, korg_command(f"{verb} {folder}"))


def origin_words(project: Project) -> str | None:
    """Such as "fork of /home/me/app at event 12"."""
    origin, parent = fork_origin(project), parent_of(project)
    if origin is None:
        return None
    name = "a history that is not on this machine"
    if parent:
        name = one_line(parent.name if parent.pulled else str(parent.root))
    return f"fork of {name} at event {origin.seq}"


def show_forks(project: Project, as_json: bool) -> None:
    rows = []
    for fork, origin in forks_of(project):
        with fork:
            facts = {"name": fork.name, "root": str(fork.root), "fork": fork.ledger.id}
            rows.append(facts | {"target": origin.seq, "state": fork_state(fork)})
    if as_json:
        emit_json(rows)
        return
    for row in rows:
        state = {"discarded": "  discarded", "missing": "  folder missing"}.get(str(row["state"]))
        at = f"  from event {row['target']}"
        out.show(one_line(str(row["root"])), (at, "dim"), (state or "", "yellow"))
    if not rows:
        out.print("This project has no fork. Make one: korg fork --seq N DIR")
