"""`korg seal key`."""

from pathlib import Path
from typing import Annotated

import typer

from korg.cli.output import notice, out
from korg.ledger.keys import SigningKey, key_path

KeyFile = Annotated[
    Path | None,
    typer.Option(
        "--key",
        metavar="FILE",
        help="The signing key, which is made if it is not there. Default: this machine's.",
    ),
]


def command(key: KeyFile = None) -> None:
    """Print your public key, for others to pin."""
    out.print(signing_key(key).public)


def signing_key(path: Path | None) -> SigningKey:
    path = path or key_path()
    is_new = not path.exists()
    key = SigningKey.load_or_create(path)
    if is_new:
        notice(f"Made a new signing key in {path}. Keep that file private.")
    return key
