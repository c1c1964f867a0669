"""Runs a campaign's first check, and gathers the text that its mode adds to the prompts."""

from itertools import islice

from korg.errors import Refusal
from korg.history.control import Capability
from korg.history.events import (
    Actor,
    AgentToolCall,
    CacheWarmed,
    ContextGathered,
    PromptArgs,
    SessionResult,
    body_of,
)
from korg.ledger.events import PROMPT, SESSION_COMPLETE
from korg.runtime.checks import sandbox_refusal
from korg.runtime.cluster import public_tree
from korg.runtime.environment import cache_sizes
from korg.runtime.leader import Dispatcher, Leader, ToolUse
from korg.runtime.loop import say
from korg.text import one_line
from korg.workspace.ignore import Include

_CONTEXTS = (Capability.CODE_INDEX, Capability.REPOSITORY_MAP, Capability.EARLIER_RUNS)
_EARLIER_RUNS = 8


def measure_baseline(dispatcher: Dispatcher) -> ToolUse:
    """Run the first check. With `--speculative`, its worker alone fills the shared build cache."""
    leader = dispatcher.leader
    if Capability.SHARED_CACHE not in leader.mode.capabilities:
        return runnable(dispatcher.measure("baseline", leader.base))
    dispatcher.cache = cache = dispatcher.worktrees.path / "cache"
    baseline = runnable(dispatcher.measure("baseline", leader.base))
    earlier = CacheWarmed.last(leader.ledger, session=leader.session)
    # A resume takes the baseline from its tape, and the cache went with the earlier worktrees.
    if not cache.exists() and (earlier is None or earlier.cached):
        dispatcher.measure(f"warming-{leader.started.seq}", leader.base)
    sizes = cache_sizes(cache)
    dispatcher.cache = cache if sizes else None
    leader.recorder.record(CacheWarmed(list(sizes), sum(sizes.values())), leader.where)
    return baseline


def runnable(baseline: ToolUse) -> ToolUse:
    """`baseline`, unless the sandbox cannot run that check. Then no work could be judged."""
    if why := sandbox_refusal(baseline.outcome):
        raise Refusal(
            f"The check is unavailable, so nothing was built. {why}",
            "Give another check with --check, or choose another `sandbox` under [policy].",
        )
    return baseline


def gather_context(leader: Leader) -> str:
    """The text that the mode adds to prompts. It is recorded, so that a resume sees the same."""

    def gathered(kind: Capability) -> str:
        key = ContextGathered(str(kind))
        text = leader.record_once(key, lambda: key.replace(text=_gather(leader, kind))).text
        return say(f"context_{kind}", text=text) if text else ""

    texts = [gathered(kind) for kind in _CONTEXTS if kind in leader.mode.capabilities]
    return "\n\n".join(filter(None, texts))


def _gather(leader: Leader, kind: Capability) -> str:
    if kind == Capability.EARLIER_RUNS:
        return _earlier_runs(leader)
    from korg.runtime.index import relevant_code, repository_map

    # Private files are left out of every run, as one that began here may be resumed on a cluster.
    tree = public_tree(leader.store, leader.base, Include(leader.settings.snapshot.include))
    describe = relevant_code if kind == Capability.CODE_INDEX else repository_map
    return describe(leader.project, tree, leader.order.task, leader.settings)


def _earlier_runs(leader: Leader) -> str:
    ledger, began, lines = leader.ledger, leader.prompt.seq, []
    ends = ledger.find(tool=SESSION_COMPLETE, agent=Actor.LEADER, through=began, newest_first=True)
    for end in islice(ends, _EARLIER_RUNS):
        prompt = next(ledger.find(tool=PROMPT, session=end.session), end)
        asked, ended = (body_of(each, ledger).read_as(AgentToolCall) for each in (prompt, end))
        task, result = asked.args_as(PromptArgs).prompt, ended.result_as(SessionResult)
        paths = ", ".join((result.paths or [])[:10])
        lines.append(one_line(f"- {one_line(task, 200)} => {result.summary} {paths}", 600))
    return "\n".join(reversed(lines))
