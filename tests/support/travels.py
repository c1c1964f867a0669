"""A short history to travel in, for the dashboards."""

from types import SimpleNamespace

from korg.history.record.calls import EventContext
from tests.support.boards import HOSTILE
from tests.support.folders import write
from tests.support.histories import edit, record_raw, session


def poem(*changed):
    lines = [f"line {number}" for number in range(1, 10)]
    for number, text in changed:
        lines[number - 1] = text
    return "\n".join(lines) + "\n"


FIRST, SECOND, THIRD = (2, "two"), (8, HOSTILE), (2, "TWO")


def edited_poem(folder, padding=0):
    """`third`, in another session, rewrites the line of `first`. `padding` events lie before it."""
    write(folder, {"poem.txt": poem()})
    with session(folder, "early") as recorder:
        prompt = recorder.prompt("Polish [/x] the <b>poem")
        first = edit(recorder, {"poem.txt": poem(FIRST)}, prompt)
        second = edit(recorder, {"poem.txt": poem(FIRST, SECOND)}, prompt)
        for _ in range(padding):
            record_raw(recorder, "Note", {}, EventContext(None))
    with session(folder, "late") as recorder:
        prompt = recorder.prompt("Shout")
        edit(recorder, {"notes.txt": "louder\n"}, prompt)
        third = edit(recorder, {"poem.txt": poem(THIRD, SECOND)}, prompt)
    return SimpleNamespace(first=first.seq, second=second.seq, third=third.seq)
