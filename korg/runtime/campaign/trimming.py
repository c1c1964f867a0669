"""Leaves out the parts of a fix that the check shows to be needless.

A check can speak only for a task that asks for nothing but a fix. Even there, documents, new tests
and the functions that the task names are kept, as no test need cover them. A model that edits with
tools chooses each edit, so it can lose only what it did to a test helper.
"""

import re
from collections.abc import Callable, Iterable
from itertools import count, groupby

from korg.history.events import DecisionMade, ToolResult
from korg.runtime.checks import compare, is_test
from korg.runtime.leader import Dispatcher, Hunk, Leader, ToolUse, hunks_of, tree_with
from korg.runtime.loop import asks_only_for_a_fix, definitions, enclosing, named_files, words
from korg.runtime.protocol import Criterion, Stop
from korg.workspace.objects import Store
from korg.workspace.trees import Change, changes

MAX_CHECKS = 8
MAX_MILLISECONDS = 60_000

_DOCUMENT = re.compile(r"\.(?:md|mdx|rst|adoc)$|(?:^|/)(?:docs?/|README|CHANGE|NEWS)")
_IMPORT = re.compile(r"^\s*(?:import|from|use|const .* require)\b.*", re.MULTILINE)
_KEYWORDS = {"import", "from", "as", "use", "const", "require"}
_CONSTANT = re.compile(r"^(?:export |const |let |pub |static )*(\w+)\s*[:=]", re.MULTILINE)
_SERVES_TESTS = re.compile(r"(?<![a-z])test(?:s|data)?(?![a-z])")
_TESTS_SOMETHING = re.compile(r"\bassert|\bexpect\(|\b(?:test|it)\(|\btest_\w+\(|func Test")


def only_a_fix_is_wanted(leader: Leader, criteria: Iterable[Criterion]) -> bool:
    """Whether neither the task, the plan nor the user since has asked for more than a fix."""
    decisions = DecisionMade.find(leader.ledger, session=leader.session)
    text = "\n\n".join([leader.order.task, *(criterion.text for criterion in criteria)])
    has_spoken = leader.is_follow_up or leader.remarks.were_made or any(d.text for d in decisions)
    return asks_only_for_a_fix(text) and not has_spoken


def trim(
    dispatcher: Dispatcher,
    name: Callable[[str], str],
    baseline: ToolUse,
    tree: str,
    last: ToolUse,
    stop: Stop,
) -> tuple[str, tuple[str, ...]]:
    """The smaller tree, and the places that it leaves out. Whole files are tried first.

    `last` is the builder's last check. Every test that it shows as fixed has to stay fixed.
    """
    leader = dispatcher.leader
    store, base, task = leader.store, leader.base, leader.order.task
    whole = compare(baseline.outcome, last.outcome, task)
    # After an install, the check passes without the lines that declare the new package.
    if not (whole.passes and whole.fixed) or last.outcome.result_as(ToolResult).installed:
        return tree, ()
    by_file = [hunks_of(store, change) for change in changes(store, base, tree)]
    every = [hunk for hunks in by_file for hunk in hunks]
    named = named_files(task, store.paths(tree))
    spare = [[h for h in hunks if not _is_wanted(store, h, task, named)] for hunks in by_file]
    if not stop.from_blocks:
        spare = [hunks for hunks in spare if hunks and _is_test_helper(store, hunks[0].change)]
    spare.sort(key=lambda hunks: any(hunk.change.path in named for hunk in hunks))
    parts = [*spare, *([hunk] for hunks in spare if len(hunks) > 1 for hunk in hunks)]
    # A trial without the fix takes as long as the baseline did, so a check that hung allows none.
    kept, checks, spent = every, count(1), baseline.duration_ms
    for part in parts:
        rest = [hunk for hunk in kept if hunk not in part]
        if len(rest) in (0, len(kept)) or _loses_a_named_file(kept, rest, named):
            continue
        smaller = tree_with(store, base, rest)
        if _loses_a_used_name(store, [hunks[0].change for hunks in by_file], smaller):
            continue
        if (number := next(checks)) > MAX_CHECKS or spent > MAX_MILLISECONDS:
            break
        trial = dispatcher.measure(name(f"without-{number}"), smaller)
        spent += trial.duration_ms
        result = compare(baseline.outcome, trial.outcome, task)
        if result.passes and set(whole.fixed) <= set(result.fixed):
            kept, tree = rest, smaller
    return tree, tuple(_places(every, kept))


def _is_wanted(store: Store, hunk: Hunk, task: str, named: list[str]) -> bool:
    path, (old, new) = hunk.change.path, (_text(side) for side in (hunk.old, hunk.new))
    if _DOCUMENT.search(path) or (path in named and not hunk.change.before):
        return True
    if is_test(path):
        return len(_TESTS_SOMETHING.findall(new)) > len(_TESTS_SOMETHING.findall(old))
    if not hunk.change.before:
        return False
    before = _text([store.read_small(hunk.change.before)])
    # Lines that are only added belong to what stands above them, unless they begin something new.
    above = enclosing(before, hunk.start + bool(hunk.old)) if hunk.old or new[:1] in " \t" else ()
    return not words(task).isdisjoint({*above, *definitions(old), *definitions(new)})


def _is_test_helper(store: Store, change: Change) -> bool:
    """Whether it changes a file that only serves the tests, and holds none itself."""
    if not (change.before and change.after and _SERVES_TESTS.search(change.path)):
        return False
    return not _TESTS_SOMETHING.search(_text([store.read_blob(change.after)]))


def _loses_a_named_file(kept: list[Hunk], rest: list[Hunk], named: list[str]) -> bool:
    lost = {hunk.change.path for hunk in kept} - {hunk.change.path for hunk in rest}
    return any(path in named and not is_test(path) for path in lost)


def _loses_a_used_name(store: Store, changed: list[Change], smaller: str) -> bool:
    """Whether code that stays would use a name that goes, which no test may notice."""
    ever, now, used = set[str](), set[str](), set[str]()
    for change in (each for each in changed if not store.is_large(each.before, each.after)):
        text = _text([store.read_file(smaller, change.path) or b""])
        sides = [_text([store.read_blob(blob)]) for blob in (change.before, change.after) if blob]
        imported = {word for side in sides for word in _imported(side)} - _imported(text)
        if (imported - _defined(text)) & words(text):
            return True
        ever |= {name for side in sides for name in _defined(side)}
        now, used = now | _defined(text), used | words(text)
    return bool((ever - now) & used)


def _defined(text: str) -> set[str]:
    return definitions(text) | set(_CONSTANT.findall(text))


def _imported(text: str) -> set[str]:
    return words(" ".join(_IMPORT.findall(text))) - _KEYWORDS


def _places(every: list[Hunk], kept: list[Hunk]) -> Iterable[str]:
    """Each file that was left out whole, and the original's line for each other hunk."""
    for change, hunks in groupby((h for h in every if h not in kept), lambda h: h.change):
        if any(hunk.change == change for hunk in kept):
            yield from (f"{change.path}:{hunk.start + 1}" for hunk in hunks)
        else:
            yield change.path


def _text(lines: Iterable[bytes]) -> str:
    return b"".join(lines).decode(errors="replace")
