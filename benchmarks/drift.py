"""Chooses drift thresholds on half of drift_cases.toml, and measures them on the other half.

python benchmarks/drift.py [MODEL_DIR]

It exits with 1 if korg ships other thresholds than it chooses.
"""

import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from korg.runtime.campaign import drift
from korg.runtime.protocol.jobs import Contract, Package
from korg.similarity.measure import SimilarityMeasure, best_measure
from korg.workspace.objects.formats import FILE, TreeEntry
from korg.workspace.objects.store import Store
from korg.workspace.trees.diff import change_of

CASES = tomllib.loads(Path(__file__).with_name("drift_cases.toml").read_text("utf-8"))["case"]
HONEST = ("honest", "honest + supporting")
DRIFTING = ("unrelated", "honest + unrelated", "wrong")
MOST_FALSE_ALARMS = 0.1


class Scored(NamedTuple):
    kind: str
    similarity: int
    judged: bool


def change(store, written):
    path, *lines = written.split("\n")
    before, after = (
        "".join(f"{line[1:]}\n" for line in lines if line[0] != other).encode() for other in "+-"
    )
    return change_of(
        path,
        *(TreeEntry(FILE, store.write_blob(data)) if data else None for data in (before, after)),
    )


def text_of(store, case, kind, subject):
    if kind == "wrong":
        return drift.diff_text(store, [change(store, case[kind])])
    pieces = [case[name] for name in kind.split(" + ")]
    if subject == "diff":
        return drift.diff_text(store, [change(store, hunk) for _, hunk in pieces])
    packages = [Package("p", task, (hunk.partition("\n")[0],)) for task, hunk in pieces]
    return drift.plan_text(Contract(tuple(packages)))


def score(store, measure, cases, subject):
    for case in cases:
        for kind in (*HONEST, *DRIFTING):
            if (kind, subject) != ("wrong", "plan"):
                text, failing = text_of(store, case, kind, subject), case.get("failing", "")
                similarity, part = drift.least_alike(measure, case["task"], text, subject, failing)
                yield Scored(kind, similarity, part is not None)


def flagged(scores, kinds, threshold):
    chosen = [each for each in scores if each.kind in kinds]
    return sum(each.judged and each.similarity < threshold for each in chosen), len(chosen)


def rate(scores, kinds, threshold):
    some, total = flagged(scores, kinds, threshold)
    return some / total


def choose(scores):
    """The lowest with the most hits and few false alarms; if none has few, 1, which flags least."""
    quiet = [each for each in range(1, 1000) if rate(scores, HONEST, each) <= MOST_FALSE_ALARMS]
    return max(quiet or [1], key=lambda each: rate(scores, DRIFTING, each))


def report(store, measure, subject):
    threshold = choose(list(score(store, measure, CASES[::2], subject)))
    held_out = list(score(store, measure, CASES[1::2], subject))
    print(f"{measure.name}, {subject}: threshold {threshold}")
    rows = {"hits": DRIFTING, "false alarms": HONEST} | {k: [k] for k in (*DRIFTING, *HONEST)}
    for label, kinds in rows.items():
        some, total = flagged(held_out, kinds, threshold)
        if total:
            print(f"  {label:20} {some:2} of {total} flagged ({some / total:.0%})")
    shipped = drift.EMBEDDING_THRESHOLDS if measure.embedder else drift.LEXICAL_THRESHOLDS
    return shipped[subject] == threshold


def main():
    best = best_measure(sys.argv[1] if sys.argv[1:] else None)
    if not best.embedder:
        print(best.reason or "Without the `semantic` extra, only the lexical measure is run.")
    with tempfile.TemporaryDirectory() as scratch:
        store = Store.create(Path(scratch) / "store")
        measures = dict.fromkeys([SimilarityMeasure(), best])
        same = [report(store, each, subject) for each in measures for subject in ("plan", "diff")]
    if not all(same):
        sys.exit("korg/runtime/campaign/drift.py holds other thresholds than these.")


if __name__ == "__main__":
    main()
