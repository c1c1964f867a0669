"""`korg seal` and `korg-seal`."""

import typer

from korg.cli.seal import anchor, key, mint, resolve, verify

command = typer.Typer(
    help="Issue and check certificates that a stranger can verify.",
    add_completion=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
command.command("mint")(mint.command)
command.command("verify")(verify.command)
command.command("key")(key.command)
command.command("anchor")(anchor.command)
command.command("resolve")(resolve.command)
