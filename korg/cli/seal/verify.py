"""`korg seal verify`."""

from pathlib import Path
from typing import Annotated

import typer

from korg.cli.options import AsJson
from korg.cli.paths import or_stdin
from korg.cli.verify import Against, TsaRoots, conclude, hex_option
from korg.errors import KorgError
from korg.ledger.verify import Options, verify_file


def command(
    certificate: Annotated[
        Path, typer.Argument(metavar="CERT", help="The certificate; - for stdin.")
    ],
    pin: Annotated[
        str | None, typer.Option(metavar="HEX", help="The key that must have sealed it.")
    ] = None,
    against: Against = None,
    tsa_root: TsaRoots = None,
    as_json: AsJson = False,
) -> None:
    """Check a certificate and print its claim. `korg verify` can check more."""
    roots = [root.read_bytes() for root in tsa_root or ()]
    options = Options(pubkey=hex_option("--pin", pin), tsa_roots=roots)
    verdict = verify_file(or_stdin(certificate), options)
    if verdict.kind != "korgcert":
        raise KorgError(
            f"{certificate} is not a certificate.", "`korg verify` checks journals and receipts."
        )
    conclude(verdict, certificate, against, as_json)
