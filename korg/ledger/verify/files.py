"""Read a file once, and pass its events through the checks.

Each check is a generator that takes the links of the chain, reports to the verdict and hands
them on, so no more than one event of a line file is in memory.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from tempfile import NamedTemporaryFile

from korg.errors import KorgError
from korg.ledger.canonical import Json
from korg.ledger.head import Head
from korg.ledger.reading import Contents, Entry, line_entry, open_contents, read_events, read_lines
from korg.ledger.verify.anchors import check_anchors
from korg.ledger.verify.causality import check_causality
from korg.ledger.verify.chain import Link, check_chain
from korg.ledger.verify.envelopes import check_certificate, check_receipt
from korg.ledger.verify.options import Options
from korg.ledger.verify.signatures import check_signatures
from korg.ledger.verify.verdict import Verdict
from korg.ledger.verify.witnesses import check_head, check_tip
from korg.text import count

NO_OPTIONS = Options()


def verify_file(path: Path, options: Options = NO_OPTIONS) -> Verdict:
    """Verify a journal, a receipt or a certificate."""
    with open_contents(path) as contents:
        return verify_contents(contents, options)


def verify_document(document: Json, options: Options = NO_OPTIONS) -> Verdict:
    """Verify a certificate that is not saved yet. It passes through a file's reader and limits."""
    with NamedTemporaryFile("w", encoding="ascii", prefix="korg-certificate-") as file:
        file.write(json.dumps(document))
        file.flush()
        return verify_file(Path(file.name), options)


def verify_contents(contents: Contents, options: Options = NO_OPTIONS) -> Verdict:
    verdict = Verdict(contents.kind)
    embedded = contents.envelope.get("anchors") if contents.kind == "korgcert" else None
    anchors = [*options.anchors, *(embedded if isinstance(embedded, list) else [])]
    links = _checked(contents.entries, options, anchors, verdict)
    if contents.kind == "journal":
        _drain(links)
    else:
        check = check_certificate if contents.kind == "korgcert" else check_receipt
        check(contents.envelope, [link.event for link in links], options, verdict)
    return verdict


def verify_ledger(
    path: Path, size: int, head: Head | ValueError | None, options: Options = NO_OPTIONS
) -> Verdict:
    """Verify the first `size` bytes of a project's ledger, and the head read along with `size`."""
    verdict = Verdict("journal")
    # A ledger that was deleted has no size, and fails like an empty one.
    with path.open("rb") if size else BytesIO() as file:
        entries = _whole_lines(read_lines(file, size), verdict)
        _drain(check_head(_checked(entries, options, options.anchors, verdict), head, verdict))
    return verdict


def read_anchors(path: Path) -> list[Json]:
    anchors = list(read_events(path))
    if not anchors:
        raise KorgError(f"{path} holds no anchors.", "Give one a line, or one JSON array of them.")
    return anchors


def _checked(
    entries: Iterable[Entry], options: Options, anchors: Sequence[object], verdict: Verdict
) -> Iterator[Link]:
    links = check_chain(entries, options.hmac_key, verdict)
    links = check_causality(links, verdict)
    links = check_signatures(links, options, verdict)
    if anchors or options.tsa_roots:
        links = check_anchors(links, anchors, options.tsa_roots, verdict)
    if options.tip:
        links = check_tip(links, options.tip, verdict)
    return links


def _drain(links: Iterable[Link]) -> None:
    for _ in links:
        pass


def _whole_lines(lines: Iterable[tuple[int, bytes]], verdict: Verdict) -> Iterator[Entry]:
    """A torn line was never acknowledged. If the head names it, the head's check fails."""
    for number, line in lines:
        entry = line_entry(number, line)
        # An editor may have dropped the newline after a whole event.
        if line.endswith(b"\n") or entry.event:
            yield entry
        else:
            verdict.notes.append(
                f"Line {number} is torn ({count(len(line), 'byte')} and no newline), as a crash "
                "leaves it, and does not count as an event."
            )
