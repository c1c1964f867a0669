"""The checks that every event goes through: the chain, causality and signatures."""

from collections.abc import Generator, Iterable
from typing import NamedTuple

from korg.ledger.reading import Entry
from korg.ledger.verify.causality import Causality, scratch_database
from korg.ledger.verify.chain import Chain, Link
from korg.ledger.verify.options import Options
from korg.ledger.verify.signatures import Signatures
from korg.ledger.verify.stretches import Stretch
from korg.ledger.verify.verdict import Verdict


class Shortcut(NamedTuple):
    """`entries` are the stretch's own. They are read only if a check does not admit it."""

    stretch: Stretch
    entries: Iterable[Entry]


def check_links(
    parts: Iterable[Entry | Shortcut], options: Options, verdict: Verdict
) -> Generator[Link, None, None]:
    """A link for each entry. For a whole stretch there is one, its last, without the event."""
    with scratch_database() as database:
        chain = Chain(options.hmac_key, verdict)
        causality, signatures = Causality(database, verdict), Signatures(options, verdict)
        checks = (chain, causality, signatures)
        for part in parts:
            if isinstance(part, Shortcut) and all(check.admits(part.stretch) for check in checks):
                for check in checks:
                    check.take(part.stretch)
                seq = part.stretch.last_seq
                yield Link(f"seq {seq}", {}, seq, part.stretch.last_hash, b"", True)
                continue
            for entry in part.entries if isinstance(part, Shortcut) else [part]:
                link = chain.check(entry)
                causality.check(link)
                signatures.check(link)
                yield link
        for check in checks:
            check.finish()
