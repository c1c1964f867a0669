"""What the anchors of a verdict prove."""

from korg.cli.render.facts import show_fact
from korg.ledger.anchors import GIT_TIP, RFC3161
from korg.ledger.canonical import Json
from korg.ledger.verify import Verdict
from korg.text import count, one_line

ANCHORS_SHOWN = 8


def show_anchors(verdict: Verdict) -> None:
    # An anchor vouches for the events before it only through an intact chain.
    if not verdict.valid:
        return
    anchors = sorted(verdict.anchors, key=lambda anchor: anchor["seq_id"])
    if earlier := anchors[:-ANCHORS_SHOWN]:
        show_fact("anchor", f"{count(len(earlier), 'earlier anchor')}, which --json lists")
    for anchor in anchors[-ANCHORS_SHOWN:]:
        text, warning = _described(anchor)
        show_fact("anchor", one_line(f"seq {anchor['seq_id']} {text}", 300), warning)


def _described(anchor: Json) -> tuple[str, str]:
    if anchor["kind"] == RFC3161 and anchor["trusted_time"]:
        return f"existed by {anchor['trusted_time']} (trusted time from {anchor['authority']})", ""
    if anchor["kind"] == RFC3161:
        return f"is stamped {anchor['stated_time']}", " (time unchecked: give --tsa-root PEM)"
    if anchor["kind"] == GIT_TIP and anchor["repo"] and anchor["commit"]:
        named = f"matches, and names commit {anchor['commit'][:12]} of {anchor['repo']}"
        return named, " (commit unchecked)"
    return "matches", " (only the hash was compared)"
