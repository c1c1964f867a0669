"""The certified change, and how a git diff compared with it."""

from rich.text import Text

from korg.cli.output import out
from korg.cli.render.facts import show_fact
from korg.ledger.canonical import Json
from korg.ledger.certificates.paths import AGENT, MIXED, NO_AGENT, path_of
from korg.ledger.verify import Verdict
from korg.text import count, one_line

_WARNINGS = {
    NO_AGENT: "NO AGENT made this change",
    MIXED: "MIXED, not shown to be an agent's work alone",
}


def show_against(verdict: Verdict) -> None:
    if verdict.against:
        out.print(Text("\nThe diff (checked here)", "bold"))
        _show_comparison(verdict.against)
    elif verdict.change and verdict.valid:
        out.print(Text("\nThe diff that the signer names (not compared with git)", "bold"))
        files = verdict.change["files"]
        show_fact("diff", f"{count(len(files), 'file')}; compare them with --against BASE..HEAD")
        _show_labels(files)


def _show_comparison(against: Json) -> None:
    span = f"{against['merge_base'][:12]}..{against['head'][:12]}"
    matching = [file for file in against["files"] if file["status"] == "matches"]
    problems = [file for file in against["files"] if file["status"] != "matches"]
    if problems:
        show_fact("diff", f"{span} ", "is NOT the certified change")
    else:
        files = count(len(matching), "file")
        show_fact("diff", f"{span} is exactly the certified change, {files}")
    for file in problems:
        show_fact("", "", f"{file['status']}: {one_line(file['path'])} ({file['detail']})")
    if against["folder"]:
        show_fact("", f"the project is the folder {one_line(against['folder'])}")
    if against["left_out"]:
        show_fact("", f"left out: {one_line(against['left_out'])}, which is this certificate")
    for file in matching:
        if file["converted"]:
            show_fact("", f"matches only with LF read as CRLF: {one_line(file['path'])}")
    _show_labels(matching)


def _show_labels(files: list[Json]) -> None:
    if not files:
        return
    by_agents = sum(file["by"] == AGENT for file in files)
    show_fact("by", f"agents alone: {by_agents:,} of {count(len(files), 'file')}")
    for warning in label_warnings(files):
        out.print(Text(f"  ! {warning}", "bold yellow"))


def label_warnings(files: list[Json]) -> list[str]:
    """A line for each file that is not the work of agents alone."""
    return [
        f"{warning}: {one_line(path_of(file['path']))}"
        for by, warning in _WARNINGS.items()
        for file in files
        if file["by"] == by
    ]
