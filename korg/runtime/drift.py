"""Semantic governance: how far a plan or a diff strays from the goal."""

from collections.abc import Sequence
from typing import Literal

from korg.ledger.canonical import Json
from korg.runtime.agent.failure import essentials
from korg.runtime.plans import Contract
from korg.settings import Settings
from korg.similarity.lexical import LEXICAL, overlap
from korg.text import one_line
from korg.workspace.diff import patch
from korg.workspace.snapshot import Change
from korg.workspace.store import Store

Subject = Literal["plan", "diff"]


def plan_text(contract: Contract) -> str:
    return "\n".join(one_line(" ".join([p.task, *p.files])) for p in contract.packages)


def diff_text(store: Store, changes: Sequence[Change]) -> str:
    share = max(4000 // max(len(changes), 1), 120)
    return "\n".join(patch(store, change).text[:share] for change in changes)


def score_drift(
    task: str, text: str, subject: Subject, settings: Settings, failing: str = ""
) -> Json:
    similarity = round(1000 * overlap(f"{task}\n{essentials(failing)}", text))
    chosen = settings.policy.drift_threshold
    threshold = 50 if chosen is None else round(1000 * chosen)
    flagged = similarity < threshold
    return {
        "measure": LEXICAL,
        "similarity": similarity,
        "threshold": threshold,
        "flagged": flagged,
        "blocked": flagged and settings.policy.block_drift,
    }
