"""Makes a certificate of some of a project's sessions, or of a ledger file."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from heapq import merge
from io import BytesIO
from pathlib import Path

from korg.errors import KorgError
from korg.history.authorship import landing_of
from korg.history.events import LAND, Actor, AgentToolCall, StepStarted
from korg.history.project import Project, is_running
from korg.history.proof.disclosure import withheld_seqs
from korg.history.proof.verification import verify_project
from korg.history.read import PrivateFiles, Timeline, forgotten, session_named
from korg.ledger.blobs import MissingBlob
from korg.ledger.canonical import Json, canonical
from korg.ledger.certificates import certificate_of, changes_blob, relink
from korg.ledger.events import NO_SESSION, Event
from korg.ledger.ledger import Ledger
from korg.ledger.reading import MAX_JSON_BYTES, FileContents, FileEntry, open_contents, sound_events
from korg.ledger.texts import Texts
from korg.ledger.verify import Verdict, check_texts, verify_contents
from korg.text import one_line

Warn = Callable[[str], None]

_SEE_VERIFY = "`korg verify` lists every problem."
_HOUSEKEEPING = ("rewind-", "setup-", "replay-", "checkpoint-")


def certify_work(
    project: Project, session: str | None, span: str | None, out: Path | None, warn: Warn
) -> Json:
    """Verifies the ledger, and certifies a git diff, a session, or else the latest session."""
    ledger, verdict = project.ledger, verify_project(project)
    require_sealable(verdict, "The ledger")
    if span is not None:
        # Slow to import, and only a diff needs it.
        from korg.history.proof.contributors import certified_diff

        diff = certified_diff(project, span, out)
        certificate = certify(project, diff.sessions, diff.steps) | {"change": diff.change}
    elif session is not None:
        certificate = certify(project, [session_named(session, ledger.sessions())])
    else:
        certificate = certify(project, [latest_session(project)])
    sealed = certificate["excerpt"]["sessions"]
    landings = [each for name in sealed for each in ledger.find(session=name, tool=LAND)]
    if any((landing := landing_of(each)) and landing.fork for each in landings):
        warn("Of a fork's work this holds only the landing. Mint in the fork for its steps.")
    for run in {applied_from(ledger, each) for each in landings}:
        if run and run not in sealed:
            warn(
                f"This holds only the landing. The work and its checks are in {one_line(run)}: "
                "commit the change, and seal both with --against BASE..HEAD."
            )
    for name in sealed:
        if is_running(project, name):
            warn(f"{one_line(name)} is still running, and is sealed as far as it has come.")
    return certificate


def latest_session(project: Project) -> str:
    """The session that made a call in this folder last, other than korg's own housekeeping."""
    for event in project.ledger.find(newest_first=True):
        own = event.session == NO_SESSION or event.session.startswith(_HOUSEKEEPING)
        is_call = event.type in (AgentToolCall.TYPE, StepStarted.TYPE)
        if is_call and not own and project.ledger.folder_of(event) == project.folder_id:
            return event.session
    raise KorgError(
        "The project has no session to seal in this folder.",
        "Record one with `korg exec -- CMD` or `korg --goal TASK`.",
    )


def applied_from(ledger: Ledger, event: Event) -> str | None:
    """For the landing of a `korg apply`, the session that built and checked the candidate."""
    landing = landing_of(event) if event.agent == Actor.APPLY else None
    return ledger.event(landing.candidate).session if landing and landing.candidate else None


def certify(project: Project, sessions: Iterable[str], steps: Sequence[Event] = ()) -> Json:
    """An excerpt of whole sessions, not yet sealed. Verify the ledger first.

    With `steps`, it withholds the texts of the prompts that are not behind them.
    """
    ledger, names = project.ledger, sorted(set(sessions))
    found = (ledger.find(session=name) for name in names)
    events = list(merge(*found, key=lambda event: event.seq))
    if not events:
        raise KorgError("No recorded session is there to seal.", "`korg sessions` lists them.")
    timeline = Timeline(ledger)
    excerpt = {
        "ledger_id": ledger.id,
        "sessions": names,
        "abandoned": [event.seq for event in events if not timeline.is_live(event.seq)],
    }
    withheld = withheld_seqs(ledger, events, steps) if steps else set()
    if withheld:
        excerpt["withheld"] = sorted(withheld)
    openings = _openings(project, [event for event in events if event.seq not in withheld])
    relinked = list(relink(event.envelope for event in events))
    texts = {}
    for sha256 in filter(None, map(changes_blob, events)):
        # The attestation names the events whose changes it could not read.
        with suppress(MissingBlob):
            texts[sha256] = ledger.blobs.get(sha256).decode()
    return {"excerpt": excerpt} | certificate_of(relinked, texts, openings)


def _openings(project: Project, events: list[Event]) -> dict[str, bytes]:
    """The events' texts, but the private ones. One may be absent only if the history says why."""
    ledger, private = project.ledger, PrivateFiles(project)
    absent = {name: event.seq for event in events for name in event.absent}
    for name in absent.keys() - forgotten(ledger)[1] if absent else ():
        if not ledger.blobs.is_withheld(name):
            raise KorgError(
                f"A text of event {absent[name]} is missing or damaged, so nothing was sealed.",
                "`korg verify --deep` lists every loss.",
            )
    return {name: text for each in events for name, text in private.public_texts(each).items()}


def certify_journal(path: Path, name: str, allow_unverified: bool, warn: Warn) -> tuple[Json, bool]:
    """Certifies a file, and says whether it verified. It is read once, so that a pipe works."""
    with open_contents(path) as contents:
        if contents.kind != "journal":
            raise KorgError(
                f"{path} is a {contents.kind}, not a ledger.", "`korg verify` checks it."
            )
        events = list(sound_events(contents, path))
    if not events:
        raise KorgError(f"{path} holds no events, so there is nothing to seal.")
    entries = (FileEntry(f"event {number}", event, None) for number, event in enumerate(events, 1))
    verdict = verify_contents(FileContents("journal", entries, {}))
    beside, lines = Texts(path), [canonical(event) for event in events]
    check_texts(BytesIO(b"\n".join(lines)), beside, verdict)
    if not allow_unverified:
        require_sealable(verdict, name)
    elif not verdict.valid:
        warn(f"Sealing a ledger that does not verify: {verdict.errors[0]}.")
    # A changed or cut text has another hash than its event names, and is left out.
    openings = {
        name: text
        for event, line in zip(events, lines, strict=True)
        for name, text in beside.of(event).items()
        if name.encode() in line
    }
    return certificate_of(events, {}, openings), verdict.valid


def require_sealable(verdict: Verdict, what: str, hint: str = _SEE_VERIFY) -> None:
    if not verdict.valid:
        raise KorgError(
            f"{what} does not verify, so nothing was sealed: {verdict.errors[0]}.",
            verdict.hint or hint,
        )


def certificate_bytes(certificate: Json) -> bytes:
    data = json.dumps(certificate, indent=2).encode() + b"\n"
    if len(data) > MAX_JSON_BYTES:
        raise KorgError(
            f"The certificate would be larger than the {MAX_JSON_BYTES // 2**20} MiB that korg "
            "can verify.",
            "Seal fewer events, or share the ledger with `korg export`.",
        )
    return data
