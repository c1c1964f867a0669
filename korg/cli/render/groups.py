"""The log on a terminal: the prompts side by side, each with its steps beneath it."""

from collections import defaultdict
from collections.abc import Iterator

from korg.cli.render.tree import Row
from korg.history.events import FilesChanged, RestoreStarted
from korg.history.project import Project
from korg.history.read import Entry, causal_rows, close_of, entry_of, undone_steps
from korg.history.sessions import Standing, effects_of, prompt_of


def prompt_rows(
    project: Project, entries: list[Entry], *, by_cause: bool = False, cut: bool = False
) -> Iterator[Row]:
    """Each entry under the prompt that was in force when it began, even if that is not listed.

    With `by_cause`, a prompt's steps form a tree. `cut` says that earlier entries were left out.
    """
    ledger = project.ledger
    # By the seq at which each began.
    heads: dict[int, Entry] = {}
    steps: dict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        began = (entry.start or entry.event).seq
        prompt = prompt_of(ledger, entry.event) if _may_have_a_prompt(entry) else None
        if prompt is None or prompt.seq == began:
            heads[began] = entry
        else:
            steps[prompt.seq].append(entry)
    earliest = min([*heads, *steps])
    standing, undone = Standing(ledger, earliest), undone_steps(ledger, earliest)
    unlisted = steps.keys() - heads.keys()
    for seq in unlisted:
        event = close_of(ledger, ledger.event(seq)) or ledger.event(seq)
        heads[seq] = entry_of(project, event, abandoned=not standing.timeline.is_live(event.seq))
    touched = {found.seq for seq in undone if (found := prompt_of(ledger, ledger.event(seq)))}
    for began, head in sorted(heads.items(), key=lambda item: item[1].seq):
        marks = ["undone"] * (head.seq in undone)
        if not marks and began in touched:
            marks = _undone_marks(project, standing, began)
        marks += ["continued"] * (cut and began in unlisted)
        yield Row("", head, None, marks)
        for lines, entry, above in _beneath(head, steps[began], by_cause):
            yield Row(lines, entry, above, ["undone"] * (entry.seq in undone))


def _undone_marks(project: Project, standing: Standing, seq: int) -> list[str]:
    from korg.history.sessions import prompt_at

    if not (asked := prompt_at(project, seq)):
        return []
    return ["partly undone" if standing.left(effects_of(project, asked)) else "undone"]


def _may_have_a_prompt(entry: Entry) -> bool:
    """A hand edit or a restore is the user's own doing, whichever session recorded it."""
    kind = (entry.start or entry.event).type
    return entry.event.speculative or kind not in (FilesChanged.TYPE, RestoreStarted.TYPE)


def _beneath(head: Entry, steps: list[Entry], by_cause: bool) -> Iterator[tuple[str, Entry, Entry]]:
    rows = list(causal_rows(steps)) if by_cause else [("", step, None) for step in steps]
    last = next((entry for _, entry, cause in reversed(rows) if cause is None), None)
    previous, onward = head, ""
    for lines, entry, cause in rows:
        if cause:
            yield onward + lines, entry, cause
        else:
            fork, onward = ("└ ", "  ") if entry is last else ("├ ", "│ ")
            yield fork, entry, head if by_cause else previous
            previous = entry
