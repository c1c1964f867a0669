"""`korg seal resolve`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from korg.cli.options import GLOBAL, AsJson
from korg.cli.output import emit_json, err, out
from korg.cli.render.words import show_fact
from korg.errors import KorgError
from korg.history.project import find_project
from korg.history.proof import (
    Resolution,
    require_valid,
    resolve_anchors,
    valid_certificate,
    verify_project,
)
from korg.ledger.verify import Options, read_anchors
from korg.text import one_line


def command(
    certificate: Annotated[
        Path | None,
        typer.Argument(metavar="[CERT]", help="A certificate. Default: the project's ledger."),
    ] = None,
    anchors: Annotated[
        Path | None, typer.Option(metavar="FILE", help="More anchors, such as a copy you kept.")
    ] = None,
    timeout: Annotated[
        int, typer.Option(metavar="SECS", min=1, max=86_400, help="The time for each repository.")
    ] = 60,
    as_json: AsJson = False,
) -> None:
    """Fetch the repository of each git-tip anchor, and confirm that its commit adds the hash."""
    given = read_anchors(anchors) if anchors else ()
    if certificate:
        _, verdict = valid_certificate(certificate, given)
    else:
        with find_project(GLOBAL.repo) as project:
            verdict = require_valid(verify_project(project, Options(anchors=given)), "The ledger")
    resolutions = resolve_anchors(verdict.anchors, timeout, _announce)
    if not resolutions:
        raise KorgError(
            f"{certificate or 'The ledger'} has no git-tip anchors.",
            "Add one with `korg seal anchor`. Time stamps are checked by `korg verify --tsa-root`.",
        )
    witnessed = all(resolution.witnessed for resolution in resolutions)
    if as_json:
        emit_json({"witnessed": witnessed, "anchors": [asdict(each) for each in resolutions]})
    else:
        _show(resolutions)
    if not witnessed:
        raise typer.Exit(1)


def _announce(remote: str) -> None:
    err.print(f"Fetching {one_line(remote)}")


def _show(resolutions: list[Resolution]) -> None:
    for each in resolutions:
        if each.witnessed:
            out.print(Text(f"✓ seq {each.seq_id} witnessed", "bold green"))
        else:
            out.print(Text(f"✗ seq {each.seq_id} not witnessed", "bold red"))
        show_fact("commit", one_line(f"{each.commit} of {each.repo}", 300))
        if each.witnessed:
            show_fact("adds", one_line(f"{each.entry_hash} to {each.path}", 300))
            date = one_line(str(each.unproven_date), 40)
            show_fact("date", date, " (unproven: the committer chooses it)")
        else:
            show_fact("why", one_line(str(each.problem)))
    if any(each.witnessed for each in resolutions):
        show_fact("note", "A repository is a witness only if the signer cannot rewrite it unseen.")
