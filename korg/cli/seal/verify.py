"""`korg seal verify`."""

from pathlib import Path
from typing import Annotated

import typer

from korg.cli.options import AsJson
from korg.cli.output import emit_json
from korg.cli.render.verdict import show_verdict
from korg.cli.verify import hex_option
from korg.errors import KorgError
from korg.ledger.verify import Options, verify_file


def command(
    certificate: Annotated[
        Path, typer.Argument(metavar="CERT", help="The certificate; - for stdin.")
    ],
    pin: Annotated[
        str | None, typer.Option(metavar="HEX", help="The key that must have sealed it.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a certificate and print its claim. `korg verify` can check more."""
    path = Path("/dev/stdin") if str(certificate) == "-" else certificate
    verdict = verify_file(path, Options(pubkey=hex_option("--pin", pin)))
    if verdict.kind != "korgcert":
        raise KorgError(
            f"{certificate} is not a certificate.", "`korg verify` checks journals and receipts."
        )
    if as_json:
        emit_json(verdict.as_json())
    else:
        show_verdict(verdict)
    if not verdict.valid:
        raise typer.Exit(1)
