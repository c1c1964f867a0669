"""`korg forget`."""

import os
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator

from korg.cli.context import reading
from korg.cli.options import AsJson, DryRun, Yes, argument, flag, option
from korg.cli.output import Exit, agrees, ask, can_ask, emit_json, err, notice, out
from korg.errors import KorgError, Refusal
from korg.history.project import Project
from korg.history.storage import Leak, erase_copies, forget, leak_named, leak_of_text
from korg.text import count, one_line, some

_LISTED = 20


def command(
    what: str | None = argument("PATH|ID", "A file, a file version's id or a blob's hash."),
    seq: str | None = option("N", "Only the file as it was after this step. Default: all."),
    text: bool = flag("--text", "Read the secret from stdin or a prompt, and find it."),
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase a leaked secret or file version from the recorded history, for good."""
    if bool(what) == text or (text and seq):
        raise KorgError(
            "Name what leaked in one way.",
            "korg forget PATH [--seq N], korg forget ID, or korg forget --text.",
        )
    with reading() as project:
        leak = leak_named(project, what, seq) if what else leak_of_text(project, _secret())
        if leak.in_folder:
            notice(
                f"The folder still holds it, so the next snapshot will store it again: "
                f"{some(leak.in_folder)}. Take it out there first."
            )
        for line in _preview(leak):
            (err if as_json else out).print(line)
        recorded = None if dry_run else _erase(project, leak, yes)
    if as_json:
        facts = {key: value for key, value in vars(leak).items() if not isinstance(value, set)}
        emit_json({"seq": recorded, "dry_run": dry_run} | facts)
    elif recorded:
        done = "Erased in part" if leak.stays else "Erased"
        out.print(f"{done}, and recorded as event {recorded}. Replace the secret all the same.")
    if leak.stays and not dry_run:
        raise Exit(1)


def _secret() -> bytes:
    if sys.stdin.isatty():
        return os.fsencode(ask("The secret (not shown)", hide_input=True))
    return sys.stdin.buffer.read().removeprefix(BOM_UTF8)


def _erase(project: Project, leak: Leak, yes: bool) -> int | None:
    if not (leak.objects or leak.blobs or leak.texts):
        # An interrupted run may have got as far as the indexes.
        erase_copies(project)
        return None
    if not yes and not can_ask():
        raise Refusal("This cannot be undone, so nothing was erased.", "Confirm it with --yes.")
    if not yes and not agrees("Erase for good? No rewind can bring it back."):
        raise Refusal("Nothing was erased.")
    try:
        return forget(project, leak).seq
    except KeyboardInterrupt:
        notice("Some copies may remain. Run the same command again to finish.")
        raise


def _preview(leak: Leak) -> Iterator[str]:
    rows = [
        f"file {oid[:12]}  {some(paths) or '(in no step)'}" for oid, paths in leak.objects.items()
    ]
    texts = [*leak.texts.values(), *leak.blobs.values()]
    if texts:
        rows.insert(0, f"text in {_events(sorted(set().union(*texts)))}")
    if rows:
        yield "To erase:"
        yield from (f"  {row}" for row in rows[:_LISTED])
        if rows[_LISTED:]:
            yield f"  and {len(rows) - _LISTED:,} more; --json lists all"
    else:
        yield "No text or file version that korg can erase holds it."
    if leak.events:
        yield (
            f"Stays in {_events(leak.events)}: korg cannot change a path or name, or a text that "
            "korg 0.2 recorded."
        )
    if seqs := sorted({seq for name in leak.public for seq in leak.blobs[name]}):
        yield f"Its hash stays in {_events(seqs)}, where a guess of the whole text can be tested."
    if leak.in_blobs:
        yield f"Stays inside other text of {_events(leak.in_blobs)}; --text erases that too."
    if leak.in_names:
        yield f"Stays in the name of a file or branch, in {count(leak.in_names, 'object')}."
    for path in leak.in_store:
        yield f"Stays in {one_line(path)}, which you can delete when no run needs it."
    for path in leak.in_git:
        yield (
            "Stays in korg's copy of a .git. Take it out of git, "
            f"then delete {one_line(path)} and run `korg gc`."
        )
    for root in leak.projects:
        yield f"A fork or other project has a copy; run this there too: {one_line(root)}"


def _events(seqs: list[int]) -> str:
    listed = some([str(seq) for seq in seqs], _LISTED)
    return f"event{'s' * (len(seqs) > 1)} {listed}" if seqs else "no event"
