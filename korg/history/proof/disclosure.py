"""Chooses the events whose texts a certificate of a diff holds. The others stay hashes."""

from collections import defaultdict
from collections.abc import Sequence

from korg.history.events import Gap
from korg.history.read import Entry
from korg.history.sessions import opens_prompt, prompt_in_force, prompt_of
from korg.ledger.certificates import ATTESTATION_VERSION, check_of
from korg.ledger.events import PROMPT, Event
from korg.ledger.ledger import Ledger
from korg.ledger.texts import opened


def withheld_seqs(ledger: Ledger, events: Sequence[Event], steps: Sequence[Event]) -> set[int]:
    """The events with texts that are not of a prompt behind `steps`, a later check or a gap."""
    prompts = defaultdict(list)
    for event in events:
        if event.tool == PROMPT and opens_prompt(Entry(event)):
            prompts[event.session].append(event)

    def owner(event: Event) -> tuple[str, int | None]:
        # For each imported call, `prompt_of` would read all the prompts again.
        if event.imported and event.tool != PROMPT and "/" not in str(event.agent):
            prompt = prompt_in_force(event, prompts[event.session])
        else:
            prompt = prompt_of(ledger, event)
        return event.session, prompt.seq if prompt else None

    behind, first = set(map(owner, steps)), min(step.seq for step in steps)
    withheld = set()
    for event in events:
        bare = opened(event.envelope, {})
        if not bare.absent or event.type == Gap.TYPE or owner(event) in behind:
            continue
        check, unread = (check_of(each, ATTESTATION_VERSION) for each in (event, bare))
        # An earlier check keeps its text to itself, if its result can be told without it.
        if not check or (event.seq < first and unread and unread["result"] == check["result"]):
            withheld.add(event.seq)
    return withheld
