"""Prints what a certificate says, and how a git diff compares with it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from korg.cli.output import err, notice, out
from korg.cli.render.words import show_fact
from korg.history.events import AgentToolCall, PromptArgs
from korg.ledger.canonical import Json
from korg.ledger.certificates import (
    AGENT,
    MIXED,
    NO_AGENT,
    attested_paths,
    in_repository,
    is_test_path,
    path_of,
)
from korg.ledger.confinement import confinements_in, labelled, titles
from korg.ledger.events import INFERENCE, PROMPT, SESSION_COMPLETE, TEXTS, Event
from korg.ledger.texts import carried, opened
from korg.ledger.verify import Verdict
from korg.text import count, one_line, some

_SHOWN = 10

_LANDINGS = {
    "landing": "the check of the change that landed",
    "merged landing": "the check of the change, before it was merged with other edits",
}
_BY = {
    AGENT: "",
    NO_AGENT: " (by no agent)",
    MIXED: " (partly by no agent, or beside another step)",
}
_WARNINGS = {
    NO_AGENT: "NO AGENT made this change",
    MIXED: "MIXED, not shown to be an agent's work alone",
}


def show_certificate(verdict: Verdict) -> None:
    """Prints what a valid certificate says. An invalid one is not worth repeating."""
    if not (verdict.valid and verdict.envelope):
        return
    if excerpt := verdict.excerpt:
        sessions, ledger = some(excerpt["sessions"]), one_line(excerpt["ledger_id"], 40)
        show_fact("scope", f"an excerpt: only {sessions}, of ledger {ledger}")
    _heading("Checked here")
    show_fact("events", "are the ones that were sealed, and the summary follows from them")
    if excerpt:
        origin = "each keeps its own signature, and none is missing before a session's last"
        show_fact("origin", origin, "; that a session ended there is unproven")
    if verdict.attestation:
        show_fact("facts", "the files, checks and gaps below follow from the events")
    _heading("The signer reports (not checked here)")
    show_fact("claim", one_line(verdict.claim or "none", 1000))
    if abandoned := _abandoned(excerpt):
        show_fact("undone", "", abandoned)
    if verdict.attestation:
        _show_attestation(verdict.attestation, verdict.change, verdict.applied)
    for label, line in labelled(verdict.sandboxes, "ran"):
        show_fact(label, line)
    if verdict.withheld:
        show_fact("hashes", f"{_withheld(verdict.withheld)}; their checks and gaps are counted")
    if verdict.absent_texts:
        show_fact("absent", "", f"text of {_seqs(verdict.absent_texts)}, which may hide a check")


def show_minted(certificate: Json, path: Path | None) -> None:
    """Reports a new certificate on stderr, because stdout may be the certificate."""
    excerpt, attestation = certificate.get("excerpt"), certificate["attestation"]
    events = count(certificate["event_count"], "event")
    of = f" of {some(excerpt['sessions'])}" if excerpt else ""
    where = f" in {one_line(str(path))}" if path else ""
    err.show(("✓ sealed", "bold green"), f" {events}{of}{where}")
    facts = {
        "key": certificate["seal"]["pubkey"],
        "tip": one_line(str(certificate["tip"]), 64),
        "files": f"{len(attestation['paths']):,} recorded as changed",
    }
    diff = certificate["change"]["files"] if "change" in certificate else []
    if diff:
        by_agents = sum(file["by"] == AGENT for file in diff)
        facts["diff"] = f"{count(len(diff), 'file')}, {by_agents:,} by agents alone"
    if sandboxes := confinements_in(map(Event, certificate["events"])):
        facts["ran"] = titles(sandboxes)
    if "ssh_signature" in certificate:
        facts["ssh"] = "signed; check it with `korg verify --allowed-signers FILE`"
    for label, text in facts.items():
        err.show((f"  {label:<6} ", "dim"), text)
    for share in _shares(diff):
        err.show(f"{'':9}{share}")
    for warning in label_warnings(diff):
        err.print(f"  ! {warning}", style="bold yellow")
    if abandoned := _abandoned(excerpt):
        notice(f"The certificate reports that {abandoned}.")
    if unread := attestation["not_captured"]["unread_changes"]:
        notice(f"The changes of {count(len(unread), 'event')} could not be read, and are left out.")
    texts, hidden = carried(certificate), set((excerpt or {}).get("withheld", ()))
    read = [opened(event, texts) for event in certificate["events"]]
    shown = [event for event in read if event.seq not in hidden]
    if diff:
        _show_disclosed(shown, [event for event in read if event.seq in hidden])
    notice(_private_text(Counter(event.tool for event in shown if event.tool)))


def _show_disclosed(shown: list[Event], withheld: list[Event]) -> None:
    """Lists each prompt that a reader of the certificate can read."""
    for event in (each for each in shown if each.tool == PROMPT):
        text = AgentToolCall.of(event, None).args_as(PromptArgs).prompt
        # Such a text is part of what was signed: korg 0.2 recorded it, or it is very short.
        inline = "" if TEXTS in event.envelope else " (recorded inline, so it cannot be withheld)"
        err.show(
            ("  shows  ", "dim"), f"prompt {event.seq}: {one_line(text, 100)}", (inline, "yellow")
        )
    if withheld:
        err.show(("  hides  ", "dim"), f"{_withheld(withheld)}, but not their tools and file names")


def _withheld(events: list[Event]) -> str:
    prompts = sum(event.tool == PROMPT for event in events)
    calls = sum(event.tool not in (None, PROMPT, SESSION_COMPLETE) for event in events)
    return f"the text of {count(prompts, 'prompt')} and {count(calls, 'call')} not behind the diff"


def _private_text(calls: Counter[str]) -> str:
    prompts, turns = calls.pop(PROMPT, 0), calls.pop(INFERENCE, 0)
    calls.pop(SESSION_COMPLETE, None)
    return (
        f"It holds private text, unencrypted: {count(prompts, 'prompt')}, "
        f"{count(turns, 'model turn')} and {count(calls.total(), 'tool call')}, with file names, "
        "commands, output and pieces of files. Read it before you share it."
    )


def _heading(text: str) -> None:
    out.print(f"\n{text}", style="bold")


def _abandoned(excerpt: Json | None) -> str | None:
    seqs = (excerpt or {}).get("abandoned")
    if not (isinstance(seqs, list) and seqs):
        return None
    return f"a rewind abandoned {len(seqs):,} of its events, so their work was taken back"


def _show_attestation(attestation: Json, change: Json | None, ended: set[str]) -> None:
    paths = attestation["paths"]
    show_fact("files", f"{len(paths):,} recorded as changed")
    for entry in paths[:_SHOWN]:
        show_fact(
            "",
            f"{_status(entry):<9} {one_line(path_of(entry['path']), 200)}",
            _BY.get(entry["by"], _BY[MIXED]),
        )
    if len(paths) > _SHOWN:
        show_fact("", f"… and {len(paths) - _SHOWN:,} more; --json lists them")
    _show_checks(attestation["checks"], paths, attestation["version"])
    if change and attestation["checks"] and (others := _other_versions(attestation, change)):
        show_fact("", "", f"may not cover the diff, which has other versions of: {some(others)}")
    tests = {path_of(path) for path in attestation["tests_changed"]}
    if change:
        # The diff can hold an edit that no event does, or one that a later event took back.
        named = {in_repository(path_of(change["folder"]), path) for path in tests}
        tests |= set(filter(is_test_path, (path_of(f["path"]) for f in change["files"]))) - named
    if tests:
        show_fact("tests", "", f"changed: {some(sorted(tests))}")
    elif paths:
        show_fact("tests", "none of those files is named like a test")
    for label, noun, key in (("rewind", "restore", "rewinds"), ("denied", "call", "denials")):
        if found := attestation[key]:
            show_fact(label, f"{count(len(found), noun)}: {_seqs([each['seq'] for each in found])}")
    for place, text in enumerate(_not_captured(attestation["not_captured"], ended)):
        show_fact("" if place else "gaps", "", text)
    if seqs := attestation["not_captured"]["redacted"]:
        show_fact("hidden", f"secrets removed: {_seqs(seqs)}")
    if blobs := attestation["not_captured"]["blobs_left_out"]:
        show_fact("hashes", f"{count(blobs, 'long value')} left out, and named only by hash")


def _other_versions(attestation: Json, change: Json) -> list[str]:
    """The diff's files that do not end as the events left them."""
    attested = attested_paths(attestation, path_of(change["folder"]))
    ends = {path_of(file["path"]): file.get("crlf") or file["after"] for file in change["files"]}
    return [p for p, end in ends.items() if p not in attested or attested[p]["after"] != end]


def _status(entry: Json) -> str:
    if (entry["before"], entry["before_mode"]) == (entry["after"], entry["after_mode"]):
        return "put back"
    return "added" if not entry["before"] else "modified" if entry["after"] else "deleted"


def _show_checks(checks: list[Json], paths: list[Json], version: int) -> None:
    if not checks:
        show_fact("check", "", "none was recorded")
        return
    last = ([check for check in checks if not check["speculative"]] or checks)[-1]
    what = _LANDINGS.get(last["kind"]) or one_line(last["command"] or "the check", 100)
    where = " in a worktree" if last["speculative"] else ""
    results = Counter(check["result"] for check in checks)
    tally = ", ".join(f"{number} {result}" for result, number in results.items())
    stale = any(entry["steps"][-1]["seq"] > last["seq"] for entry in paths)
    warning = "; files changed after it" if stale else ""
    show_fact("check", f"{last['result']}{where} at seq {last['seq']}: {what}", warning)
    if len(checks) > 1:
        show_fact("", f"in all: {tally}")
    if "unconfirmed" in results:
        show_fact("", "", "unconfirmed: the output does not show a whole run of tests")
    if version == 1 and results.keys() & {"passed", "no failure reported"}:
        show_fact("", "", "this older certificate goes by exit codes, so no test need have run")


def _not_captured(missing: Json, ended: set[str]) -> Iterator[str]:
    of_events = {
        "not captured": [gap["seq"] for gap in missing["gaps"]],
        "begun and never ended": missing["open_steps"],
        "imported, so with no snapshot": missing["imported_calls"],
        "changes that cannot be read": missing["unread_changes"],
    }
    yield from (f"{what}: {_seqs(seqs)}" for what, seqs in of_events.items() if seqs)
    if sessions := missing["sessions_without_snapshot"]:
        yield f"no snapshot, so changes to files are unknown: {some(sessions)}"
    if sessions := [name for name in missing["sessions_without_end"] if name not in ended]:
        yield f"no recorded end, so the session may go on after this: {some(sessions)}"


def _seqs(seqs: list[int]) -> str:
    return f"seq {some([str(seq) for seq in seqs])}"


def show_against(verdict: Verdict) -> None:
    if verdict.against:
        _heading("The diff (checked here)")
        _show_comparison(verdict.against)
    elif verdict.change and verdict.valid:
        _heading("The diff that the signer names (not compared with git)")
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
    if rebased := [file["path"] for file in matching if file["rebased"]]:
        show_fact("", f"the same patch, on a base that no recorded check ran on: {some(rebased)}")
    # A count of only the files that match would read as a verdict on the whole diff.
    if not problems:
        _show_labels(matching)


def _show_labels(files: list[Json]) -> None:
    if not files:
        return
    by_agents = sum(file["by"] == AGENT for file in files)
    show_fact("by", f"agents alone: {by_agents:,} of {count(len(files), 'file')}")
    shares = list(_shares(files))
    if shares:
        show_fact("", "who changed each line is the signer's report:")
    for share in shares:
        show_fact("", share)
    for warning in label_warnings(files):
        out.print(f"  ! {warning}", style="bold yellow")


def _shares(files: list[Json]) -> Iterator[str]:
    """For each file with changed lines, the share of them that agents added or removed."""
    for file in files:
        if lines := file.get("lines"):
            of = f"{file['agent_lines']:,} of {count(lines, 'line')}"
            share = 100 * file["agent_lines"] // lines
            yield f"{share:>3}% by agents ({of}): {one_line(path_of(file['path']))}"


def label_warnings(files: list[Json]) -> list[str]:
    """A line for each file that is not the work of agents alone."""
    return [
        f"{warning}: {one_line(path_of(file['path']))}"
        for by, warning in _WARNINGS.items()
        for file in files
        if file["by"] == by
    ]
