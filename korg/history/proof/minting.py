"""Makes a certificate of some of a project's sessions, or of a ledger file."""

import json
from collections.abc import Iterable
from contextlib import suppress
from heapq import merge
from pathlib import Path

from korg.errors import KorgError
from korg.history.authorship import landing_of
from korg.history.events import Actor, AgentToolCall, StepStarted
from korg.history.project import Project
from korg.history.read import Timeline
from korg.ledger.blobs import Blobs, MissingBlob
from korg.ledger.canonical import Json
from korg.ledger.certificates import certificate_of, changes_blob, relink
from korg.ledger.events import NO_SESSION, Event
from korg.ledger.ledger import Ledger
from korg.ledger.reading import MAX_JSON_BYTES, FileContents, FileEntry, open_contents, sound_events
from korg.ledger.verify import Verdict, verify_contents

_SEE_VERIFY = "`korg verify` lists every problem."
_HOUSEKEEPING = ("rewind-", "setup-", "replay-")


def latest_session(project: Project) -> str:
    """The session that made a call last, other than korg's own housekeeping."""
    for event in project.ledger.find(newest_first=True):
        own = event.session == NO_SESSION or event.session.startswith(_HOUSEKEEPING)
        if event.type in (AgentToolCall.TYPE, StepStarted.TYPE) and not own:
            return event.session
    raise KorgError(
        "The project has no session to seal.",
        "Record one with `korg exec -- CMD` or `korg --goal TASK`.",
    )


def applied_from(ledger: Ledger, event: Event) -> str | None:
    """For the landing of a `korg apply`, the session that built and checked the candidate."""
    landing = landing_of(event) if event.agent == Actor.APPLY else None
    return ledger.event(landing.candidate).session if landing and landing.candidate else None


def certify(project: Project, sessions: Iterable[str]) -> Json:
    """An excerpt of whole sessions, not yet sealed. Verify the ledger first."""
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
    relinked = list(relink(event.envelope for event in events))
    return {"excerpt": excerpt} | certificate_of(relinked, _needed(events, ledger.blobs))


def read_journal(path: Path) -> tuple[list[Json], Verdict]:
    """Reads and verifies a file in one pass, so that a pipe works and the verdict covers it."""
    with open_contents(path) as contents:
        if contents.kind != "journal":
            raise KorgError(
                f"{path} is a {contents.kind}, not a ledger.", "`korg verify` checks it."
            )
        events = list(sound_events(contents, path))
    if not events:
        raise KorgError(f"{path} holds no events, so there is nothing to seal.")
    entries = (FileEntry(f"event {number}", event, None) for number, event in enumerate(events, 1))
    return events, verify_contents(FileContents("journal", entries, {}))


def require_sealable(verdict: Verdict, what: str, hint: str = _SEE_VERIFY) -> None:
    if not verdict.valid:
        raise KorgError(
            f"{what} does not verify, so nothing was sealed: {verdict.errors[0]}.", hint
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


def _needed(events: list[Event], blobs: Blobs) -> dict[str, str]:
    texts = {}
    for sha256 in filter(None, map(changes_blob, events)):
        # The attestation names the events whose changes it could not read.
        with suppress(MissingBlob):
            texts[sha256] = blobs.get(sha256).decode()
    return texts
