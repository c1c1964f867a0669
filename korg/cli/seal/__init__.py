"""`korg seal` and `korg-seal`."""

import typer

from korg.cli.seal import anchor, mint
from korg.cli.verify import verify_certificate

command = typer.Typer(
    help="Issue and check certificates that a stranger can verify.",
    add_completion=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
command.command("mint")(mint.mint)
command.command("verify")(verify_certificate)
command.command("key")(mint.show_key)
command.command("anchor")(anchor.anchor)
command.command("resolve")(anchor.resolve)
