"""`korg sync`."""

import shlex
from dataclasses import asdict

import typer

from korg.cli.context import opened, reading
from korg.cli.options import GLOBAL, AsJson, DryRun, Yes, argument, option
from korg.cli.output import Exit, agrees, can_ask, emit_json, err, notice, out
from korg.cli.render.sync import push_json, show_outgoing, show_pulled, show_pushed
from korg.cli.restoring import ConfirmOptions, run_restore
from korg.cli.verify import hex_option
from korg.errors import KorgError, Refusal
from korg.history.events import Actor
from korg.history.forks import source_at
from korg.history.project import Project, project_root, store_named
from korg.history.restore import seq_named
from korg.history.sync import SyncRestore, open_remote, plan_push, pull_histories, route_to, send
from korg.home import korg_home
from korg.ledger.redaction import redact_text
from korg.text import count, one_line, some

command = typer.Typer(
    add_completion=False, help="Share histories with other machines, through any git remote."
)

_REMOTE = argument("REMOTE", "A git remote's name, a URL or a path.", required=True)
_TIMEOUT = option("SECONDS", "For each git command.", default=900, min=1, max=86400)


@command.command()
def push(
    remote: str = _REMOTE,
    yes: Yes = False,
    dry_run: DryRun = False,
    timeout: int = _TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Send what is new in this project's history.

    The first push says what will leave the machine, and asks. The contents of `.env` and other
    private files never leave.
    """
    with reading() as project:
        project.ledger.require_own()
        route, size = route_to(remote, project.root, pushing=True), None
        where = one_line(redact_text(route.shown))
        with open_remote(project.home, route, timeout) as copy:
            plan = plan_push(project, copy)
        if plan.sending and (dry_run or not plan.after):
            show_outgoing(plan, where, out if dry_run and not as_json else err)
        if plan.sending and not dry_run:
            if not (plan.after or yes):
                _ask_first_push()
            with open_remote(project.home, route, timeout) as copy:
                size = send(project, copy, plan)
    if as_json:
        emit_json({"remote": where, "dry_run": dry_run, "bytes": size} | push_json(plan))
    elif not plan.sending:
        out.print(f"{where} already has all {count(plan.head.seq, 'event')}.")
    elif size is None:
        out.print("Dry run: nothing was pushed.")
    else:
        show_pushed(plan, where, size, shlex.quote(one_line(redact_text(remote))))


def _ask_first_push() -> None:
    if not can_ask():
        raise Refusal("A push cannot be taken back, so the first one needs a yes.", "Pass --yes.")
    if not agrees("Push it? Later pushes to this remote will not ask."):
        raise Refusal("Nothing was pushed.")


@command.command()
def pull(
    remote: str = _REMOTE,
    pubkey: list[str] | None = option("HEX", "Accept only histories by this key. May be repeated."),
    timeout: int = _TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Fetch and verify the histories on a remote, and keep each beside yours, read only.

    No file of your project changes. Read one with `--repo NAME`, as in `korg log --repo NAME`.
    """
    pins = [pin for text in pubkey or () if (pin := hex_option("--pubkey", text))]
    route = route_to(remote, project_root(GLOBAL.repo), pushing=False)
    with open_remote(korg_home(), route, timeout) as copy:
        results = pull_histories(korg_home(), copy, pins)
    if as_json:
        emit_json({"histories": [asdict(result) for result in results]})
    else:
        show_pulled(results, pinned=bool(pins))
    if any(result.state == "refused" for result in results):
        raise Exit(1)


@command.command()
def restore(
    name: str = argument("NAME", "A pulled history.", required=True),
    seq: str | None = option("N", "A step or a checkpoint. Default: its last.", "--seq", "-s"),
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Give this folder the files of a pulled history, as one step that `korg undo` takes back."""
    options = ConfirmOptions(dry_run, yes, as_json)
    with Project(store_named(name)) as pulled:
        if not pulled.pulled:
            raise KorgError(f"{name} is not a pulled history.", "`korg rewind` restores your own.")
        source = source_at(pulled, None if seq is None else seq_named(pulled, seq))
        if source.withheld:
            notice(f"The push withheld these, so yours stay as they are: {some(source.withheld)}")
        with opened() as project:
            run_restore(project, SyncRestore(pulled, source), options, by=Actor.SYNC)
