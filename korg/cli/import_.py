"""`korg import`."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from korg.agents.registry import agents_with
from korg.capture.importing import STDIN, Counts, Follower, Importer, import_paths, past_sessions
from korg.cli.options import GLOBAL, AsJson, argument, flag
from korg.cli.output import Exit, emit_json, err, notice, out
from korg.errors import KorgError
from korg.history.project import open_project, project_root
from korg.text import count, one_line, some

_FOLLOW_SECONDS = 0.5
_PROGRESS_SECONDS = 2.0
_CHAINS = {
    "verified": "verified",
    "broken": "does not verify (see `korg verify FILE`), so its events may have been altered",
    "absent": "is absent, so nothing vouches for its events",
}


def command(
    paths: list[Path] | None = argument("PATH...", "Files or folders; - is standard input."),
    everything: bool = flag("--all", "Every agent's past sessions in this project."),
    follow: bool = flag("--follow", "Keep importing as they grow, until Ctrl-C.", "-f"),
    as_json: AsJson = False,
) -> None:
    """Add other agents' transcripts, or ATIF trajectories, to the ledger.

    The format is told from the content, and only what is new is added. Imported events have no
    snapshot, so you can read and verify them but not rewind to them.
    """
    named, root = paths or [], project_root(GLOBAL.repo)
    _check(named, everything, follow)

    def sources() -> list[Path]:
        return [*named, *(past_sessions(root) if everything else [])]

    # A pipe is followed to its end in any case.
    follow = follow and named != [Path(STDIN)]
    with open_project(GLOBAL.repo) as project:
        importer = Importer(project, final=False if follow else None, resuming=follow)
        importer.progress = _Progress(importer.counts)
        if follow:
            _follow(importer, sources)
        else:
            import_paths(importer, sources())
    counts = importer.counts
    if len(counts.skipped_files) == 1 and not (counts.files or follow):
        [(name, reason)] = counts.skipped_files.items()
        raise KorgError(f"Cannot import {_shown(name)}: {reason}.", _formats())
    _notices(counts)
    if named and not (counts.files or follow):
        raise KorgError("There is no file there that korg can import.", _formats())
    if as_json:
        emit_json(counts.as_json())
    else:
        out.print(_summary(counts))
    # A folder may hold other files than transcripts, but each of these was asked for.
    folders = [path for path in named if path.is_dir()]
    if any(not any(map(Path(name).is_relative_to, folders)) for name in counts.skipped_files):
        raise Exit(1)


def _formats() -> str:
    described = "; ".join(agent.transcripts.described for agent in agents_with("transcripts"))
    return f"korg imports {described}; ATIF trajectories; and korg 0.1 journals."


def _check(paths: list[Path], everything: bool, follow: bool) -> None:
    if not (paths or everything):
        raise KorgError(
            "There is nothing to import.",
            "Name a file or folder, or use --all for this project's past sessions.",
        )
    for path in paths:
        if str(path) != STDIN and not path.exists():
            raise KorgError(f"{path} does not exist.", "Name a transcript, or a folder of them.")
    if follow and Path(STDIN) in paths and (len(paths) > 1 or everything):
        raise KorgError("--follow takes standard input or files, not both.", "Run it twice.")


def _follow(importer: Importer, sources: Callable[[], list[Path]]) -> None:
    follower, counts = Follower(importer), importer.counts
    err.print("korg: following; Ctrl-C stops", style="dim")
    with suppress(KeyboardInterrupt):
        while True:
            before = counts.events
            follower.look(sources())
            if counts.events > before:
                err.print(f"korg: imported {count(counts.events - before, 'event')}", style="dim")
            time.sleep(_FOLLOW_SECONDS)


class _Progress:
    """A line every few seconds. A quick import prints none."""

    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self._due = time.monotonic() + _PROGRESS_SECONDS

    def __call__(self, name: str, offset: int) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _PROGRESS_SECONDS
            read = f", {offset / 1e6:,.0f} MB read" if offset >= 1e6 else ""
            events = count(self._counts.events, "event")
            err.print(f"korg: importing {one_line(Path(name).name)}{read}, {events}", style="dim")


def _notices(counts: Counts) -> None:
    for name, reason in counts.skipped_files.items():
        notice(f"Skipped {_shown(name)}: {reason}.")
    for name, chain in counts.chains.items():
        notice(f"The hash chain of {_shown(name)} {_CHAINS[chain]}.")
    if counts.unknown:
        kinds = some([f"{number:,} of {kind}" for kind, number in counts.unknown.most_common()])
        notice(f"Skipped {count(counts.unknown.total(), 'unknown record')}: {kinds}.")
    if waiting := counts.waiting.total():
        notice(f"Held back {count(waiting, 'unfinished record')}. Import again when there is more.")


def _summary(counts: Counts) -> str:
    if not counts.files:
        return "Found no past session of this project."
    if not counts.events:
        return f"Nothing new in {count(len(counts.files), 'file')}."
    return (
        f"Imported {count(counts.events, 'event')} into {count(len(counts.sessions), 'session')}, "
        "without snapshots. `korg log` shows them."
    )


def _shown(name: str) -> str:
    return "standard input" if name == STDIN else one_line(name)
