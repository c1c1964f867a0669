"""`korg projects`."""

from dataclasses import asdict, dataclass
from pathlib import Path

import typer
from rich.filesize import decimal

from korg.cli.options import GLOBAL, AsJson, Yes, argument
from korg.cli.output import agrees, can_ask, emit_json, out
from korg.cli.render.forks import origin_words
from korg.cli.styled import Text
from korg.errors import KorgError, Refusal
from korg.history.project import (
    Project,
    attach_store,
    detach_store,
    fork_state,
    project_at,
    project_root,
    remove_store,
    store_named,
    store_paths,
)
from korg.text import count, one_line

command = typer.Typer(add_completion=False)

_NAME = argument("NAME", "A name from `korg projects`.", required=True)

_HINTS = {
    "missing": "If a folder has moved: korg projects attach NAME DIR",
    "detached": "To use a detached history again: korg projects attach NAME DIR",
    "pulled": "To read a pulled history: korg log --repo NAME",
    "damaged": "To write a damaged record again: korg projects attach NAME DIR",
}


@dataclass
class Listed:
    name: str
    store: str
    state: str = "damaged"
    root: str | None = None
    events: int | None = None
    disk_bytes: int | None = None
    problem: str | None = None
    origin: str | None = None


@command.callback(invoke_without_command=True)
def list_projects(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List the folders that korg has history for; attach, detach or remove one."""
    if ctx.invoked_subcommand:
        return
    found = [_listed(path) for path in store_paths()]
    if as_json:
        emit_json([asdict(listed) for listed in found])
        return
    for listed in found:
        _show(listed)
    for state, hint in _HINTS.items():
        if any(listed.state == state for listed in found):
            out.print(hint, style="dim")
    if not found:
        out.print("korg has recorded nothing yet. Start with `korg exec -- CMD` in a project.")


@command.command()
def attach(
    name: str = _NAME,
    folder: Path | None = argument("DIR", "Default: the project you are in."),
) -> None:
    """Give a history to a folder, such as one that has moved."""
    store, root = store_named(name), project_root(folder or GLOBAL.repo)
    attach_store(store, root)
    out.print(f"{name} is now the history of {one_line(str(root))}.")


@command.command()
def detach(
    name: str | None = argument("NAME", "Default: the project you are in."),
) -> None:
    """Keep a history as it is, and let its folder start a new one."""
    project = Project(store_named(name)) if name else project_at(project_root(GLOBAL.repo))
    if project is None:
        raise KorgError("This folder has no history to detach.", "`korg projects` lists the names.")
    detach_store(project)
    out.print(f"Detached {project.name}. To use it again: korg projects attach {project.name}")


@command.command()
def remove(name: str = _NAME, yes: Yes = False) -> None:
    """Erase a history for good. The project's own files stay."""
    store = store_named(name)
    if not yes and not can_ask():
        raise Refusal(f"Erasing {name} cannot be undone, so it needs a yes.", "Pass --yes.")
    if not yes:
        _show(_listed(store))
        if not agrees("Erase this history, with every snapshot, for good?"):
            raise Refusal("Nothing was erased.")
    remove_store(store)
    out.print(f"Erased {name}.")


def _listed(store: Path) -> Listed:
    listed = Listed(store.name, str(store))
    try:
        with Project(store) as project:
            listed.root, listed.disk_bytes = str(project.root), project.disk_bytes()
            attached = "attached" if project.root.is_dir() else "missing"
            listed.state = attached if project.attached else "detached"
            if project.pulled:
                listed.state, listed.root = "pulled", None
            tip, damage = project.ledger.last(), project.ledger.damage()
            if origin := origin_words(project):
                listed.origin = origin
                if fork_state(project) == "discarded" and not project.pulled:
                    listed.state = "discarded"
            listed.events = tip.seq if tip else 0
            listed.problem = f"The ledger is damaged: {damage}." if damage else None
    except KorgError as error:
        listed.problem = error.message
    return listed


def _show(listed: Listed) -> None:
    line = Text.assemble((one_line(listed.name), "bold"))
    if listed.events is not None:
        line.append(f"  {count(listed.events, 'event')}, {decimal(listed.disk_bytes or 0)}", "dim")
    if listed.state != "attached":
        line.append(f"  {listed.state.replace('missing', 'folder missing')}", "yellow")
    out.print(line)
    if listed.root:
        out.print(f"  {one_line(listed.root)}")
    if listed.origin:
        out.print(f"  {listed.origin}", style="dim")
    if listed.problem:
        out.print(f"  {one_line(listed.problem)}", style="red")
