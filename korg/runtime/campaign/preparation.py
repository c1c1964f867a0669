"""Runs a campaign's first check, and gathers the text that its mode adds to the prompts."""

from itertools import islice

from korg.history.control.modes import Capability
from korg.history.read.entries import Entry
from korg.history.runs import CACHE_WARMED, CONTEXT_GATHERED
from korg.ledger.events import PROMPT, SESSION_COMPLETE
from korg.runtime.cluster.mirror import blanked, withheld_files
from korg.runtime.environment.caches import cache_sizes
from korg.runtime.leader.dispatcher import Dispatcher
from korg.runtime.leader.leader import LEADER, Leader
from korg.runtime.leader.measuring import measure
from korg.runtime.leader.tape import ToolUse
from korg.runtime.loop.persona import say
from korg.text import one_line
from korg.workspace.ignore import Include

_EARLIER_RUNS = 8


def measure_baseline(dispatcher: Dispatcher) -> ToolUse:
    """A worker fills the cache only if there is none yet, so no other can write to it."""
    leader = dispatcher.leader
    if Capability.SHARED_CACHE not in leader.mode.capabilities:
        return measure(dispatcher, "baseline", leader.base)
    dispatcher.cache = cache = dispatcher.worktrees.path / "cache"
    baseline = measure(dispatcher, "baseline", leader.base)
    earlier = leader.ledger.last(type=CACHE_WARMED, session=leader.session)
    # A resume takes the baseline from its tape, and the cache went with the earlier worktrees.
    if not cache.exists() and (earlier is None or earlier.body["cached"]):
        measure(dispatcher, f"warming-{leader.started.seq}", leader.base)
    sizes = cache_sizes(cache)
    dispatcher.cache = cache if sizes else None
    fields = {"cached": list(sizes), "bytes": sum(sizes.values())}
    leader.recorder.record(CACHE_WARMED, fields, leader.where)
    return baseline


def gather_context(leader: Leader) -> str:
    gatherers = {
        Capability.CODE_INDEX: _index_hits,
        Capability.REPOSITORY_MAP: _repository_map,
        Capability.EARLIER_RUNS: _earlier_runs,
    }

    def gathered(kind: Capability) -> str:
        fields = {"kind": str(kind)}
        event = leader.note(CONTEXT_GATHERED, fields, lambda: {"text": gatherers[kind](leader)})
        text: str = leader.ledger.unpack(event.body["text"])
        return text and say(f"context_{kind}", text=text)

    texts = [gathered(kind) for kind in gatherers if kind in leader.mode.capabilities]
    return "\n\n".join(filter(None, texts))


def _index_hits(leader: Leader) -> str:
    from korg.runtime.index.context import relevant_code

    return relevant_code(leader.project, _public(leader), leader.order.task, leader.settings)


def _repository_map(leader: Leader) -> str:
    from korg.runtime.index.context import repository_map

    return repository_map(leader.project, _public(leader), leader.order.task, leader.settings)


def _public(leader: Leader) -> str:
    """In every run, as one that began here may be resumed on a cluster."""
    store, include = leader.store, Include(leader.settings.snapshot.include)
    return blanked(store, leader.base, withheld_files(store, leader.base, include))


def _earlier_runs(leader: Leader) -> str:
    ledger, lines = leader.ledger, []
    ends = ledger.find(
        tool=SESSION_COMPLETE, agent=LEADER, through=leader.prompt.seq, newest_first=True
    )
    for end in islice(ends, _EARLIER_RUNS):
        for prompt in islice(ledger.find(tool=PROMPT, session=end.session), 1):
            task, result = (
                Entry(prompt, ledger=ledger).arg("prompt"),
                Entry(end, ledger=ledger).result,
            )
            paths = ", ".join((result("paths") or [])[:10])
            lines.append(one_line(f"- {one_line(task, 200)} => {result('summary')} {paths}", 600))
    return "\n".join(reversed(lines))
