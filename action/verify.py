"""The GitHub action's step: verify, log the verdict, and write it to the job summary.

The pull request's author wrote the certificate and named the files. Their text appears only in a
code block of the summary, and only in a part of the log where workflow commands are switched off.
"""

import os
import posixpath
import secrets
import sys
import textwrap
from pathlib import Path

from rich.text import Text

from korg.cli.output import out
from korg.cli.render.verdict import show_verdict
from korg.errors import KorgError
from korg.history.proof.against import check_against
from korg.ledger.certificates.paths import AGENT
from korg.ledger.untrusted import as_hex
from korg.ledger.verify.files import verify_file
from korg.ledger.verify.ssh import check_ssh_signature, parse_allowed_signers
from korg.ledger.verify.verdict import Options, Verdict
from korg.text import count, printable
from korg.workspace.git.commit_range import read_commit_range

# GitHub drops a step's summary that is larger than 1 MiB.
MAX_REPORT_BYTES = 1_000_000

HEADLINES = {
    0: "✓ This diff is the certified change",
    1: "✗ This diff is not certified",
    2: "✗ The certificate could not be checked",
}


def main() -> int:
    warning = None
    try:
        verdict = verify()
    except KorgError as error:
        code, report = (
            2,
            f"error: {error.message}" + (f"\nhint: {error.hint}" if error.hint else ""),
        )
    except OSError as error:
        code, report = 2, f"error: {error}"
    else:
        with out.rich.capture() as capture:
            show_verdict(verdict)
        # A workflow that sets FORCE_COLOR must not get escape codes in its summary.
        report = Text.from_ansi(capture.get()).plain
        code, warning = int(not verdict.valid), not_by_agents(verdict)
    report = printable(report).rstrip()
    log(code, warning, report)
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as file:
        file.write(summary(code, warning, report))
    return code


def verify() -> Verdict:
    pubkey, signers = optional("pubkey").lower(), optional("allowed_signers")
    if not (pubkey or signers):
        raise KorgError(
            "The input pubkey is empty, and so is allowed-signers.",
            "Set one under `with:`, as a literal: a fork's pull request gets no variables.",
        )
    if pubkey and not as_hex(pubkey):
        raise KorgError("The input pubkey is not 64 hex digits.", "`korg seal key` prints it.")
    repo = Path(given("repo"))
    certificate = repo / given("certificate")
    span = f"{given('base')}..{given('head')}"
    if certificate.is_symlink() or not certificate.is_file():
        raise KorgError(
            f"{certificate} is missing, or is not a plain file.",
            "Make it with `korg seal mint --against BASE..HEAD`, and commit it.",
        )
    verdict = verify_file(certificate, Options(pubkey=pubkey or None))
    check_ssh_signature(verdict, signers_in_base(repo, signers) if signers else None)
    check_against(verdict, repo, span, certificate)
    return verdict


def signers_in_base(repo: Path, path: str) -> list[str]:
    """Reads the base's last commit. The merge base could still list a key that was taken out."""
    base = given("base")
    commits = read_commit_range(repo, f"{base}..{base}")
    try:
        [(_, data)] = commits.blobs([f"{commits.head}:{posixpath.normpath(path)}"])
    except KorgError:
        raise KorgError(
            f"The base {base} has no file {path}.",
            "Merge the allowed signers first: the pull request's own copy does not count.",
        ) from None
    return parse_allowed_signers(data, path)


def optional(name: str) -> str:
    return os.environ.get(f"KORG_ACTION_{name.upper()}", "").strip()


def given(name: str) -> str:
    """GitHub does not enforce `required`, and an unset variable or secret arrives empty."""
    if value := optional(name):
        return value
    raise KorgError(f"The input {name} is empty.", "Set it under `with:` in the workflow.")


def not_by_agents(verdict: Verdict) -> str | None:
    files = verdict.against["files"] if verdict.against and verdict.valid else []
    if others := sum(file["by"] != AGENT for file in files):
        return f"Not the work of agents alone: {others:,} of {count(len(files), 'file')}."
    return None


def log(code: int, warning: str | None, report: str) -> None:
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}\n{report}\n::{token}::")
    if code:
        print(f"::error::{HEADLINES[code]}")
    if warning:
        print(f"::warning::{warning}")


def summary(code: int, warning: str | None, report: str) -> str:
    # Unlike a fenced code block, an indented one has no closing mark that its text could hold.
    block = textwrap.indent(report, "    ")
    shown = block.encode()[:MAX_REPORT_BYTES].decode(errors="ignore")
    parts = [f"## {HEADLINES[code]}", warning and f"**{warning}**", shown]
    if shown != block:
        parts.append("The rest is in the step's log.")
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    sys.exit(main())
