"""Finds the steps behind a git diff, and builds the certificate's `change`."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from korg.errors import Refusal
from korg.history.authorship import Credit, credit_of, landing_of, line_authors
from korg.history.events import (
    SYNC_RESTORE,
    AgentToolCall,
    AnyEvent,
    FilesChanged,
    Gap,
    StepStarted,
)
from korg.history.project import Project
from korg.history.proof.minting import applied_from
from korg.history.proof.patches import added_lines, hunks_between, patch_of, removed_lines
from korg.history.read import (
    GitStep,
    Timeline,
    TracedLines,
    UserGit,
    changes_of,
    own_version,
    plain,
)
from korg.ledger.canonical import Json
from korg.ledger.certificates import AGENT, CHANGE_VERSION, MIXED, NO_AGENT, in_repository
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.ledger.values import encode
from korg.text import one_line, some
from korg.workspace.content import MOST_IN_MEMORY, is_binary, stand_in
from korg.workspace.git import SUBMODULE, read_commit_range
from korg.workspace.objects import FILE, LINK, BadObject, object_id
from korg.workspace.trees import Change

_UNKNOWN = Credit(origin="unknown")
# What a diff can do to a file besides changing its lines.
_MODE, _WHOLE = "mode", "whole"
# One of those, or the index of a line of the base that the diff removes.
Part = str | int


class _Edit(NamedTuple):
    event: Event
    change: Change


@dataclass(frozen=True)
class CertifiedDiff:
    change: Json
    # The events that made the diff, or may have. Their sessions are certified.
    steps: list[Event]

    @property
    def sessions(self) -> list[str]:
        return sorted({step.session for step in self.steps})


def certified_diff(project: Project, span: str, leave_out: Path | None) -> CertifiedDiff:
    """Reads the diff and finds its steps. `leave_out` is where the certificate will be."""
    commits = read_commit_range(project.root, span)
    own_path = leave_out and commits.path_of(leave_out)
    files = {file.path: file for file in commits.changes() if file.path != own_path}
    _check_certifiable(list(files.values()), one_line(span, 80))
    folder = commits.folder_of(project.root)
    renames = {new: old for new, old in commits.renames().items() if {new, old} <= files.keys()}
    oids = (oid for file in files.values() for oid in (file.before, file.after) if oid)
    authors = _Authors(project, folder, files, dict(commits.blobs(oids, whole=False)), renames)
    entries = [authors.entry(file) for file in files.values()]
    if not authors.steps:
        raise Refusal(
            f"No recorded session contributed to {one_line(span, 80)}.",
            "`korg log --path FILE` shows what korg recorded of a file.",
        )
    change = {"version": CHANGE_VERSION, "base": commits.base, "head": commits.head}
    change |= {"folder": encode(folder), "files": entries}
    return CertifiedDiff(change, list(authors.steps.values()))


def _check_certifiable(files: list[Change], span: str) -> None:
    if not files:
        raise Refusal(
            f"{span} changes no file.", "Commit the work first: --against compares commits."
        )
    if pointers := [f.path for f in files if SUBMODULE in (f.before_mode, f.after_mode)]:
        raise Refusal(
            f"A submodule's pointer cannot be certified: {some(pointers)}.",
            "korg records files, not commits. Move the pointer in a pull request of its own.",
        )


class _Authors:
    """Credits each part of each file's change, and gathers the `steps` behind them by seq."""

    def __init__(
        self,
        project: Project,
        folder: str,
        files: dict[str, Change],
        blobs: dict[str, bytes],
        renames: dict[str, str],
    ) -> None:
        self._project, self._ledger = project, project.ledger
        self._prefix = in_repository(folder, "")
        self._files, self._blobs, self._renames = files, blobs, renames
        self._edits = _edits(project.ledger, folder, files)
        self._is_live, self._git = Timeline(project.ledger).is_live, UserGit(project)
        self.steps: dict[int, Event] = {}

    def entry(self, file: Change) -> Json:
        """The file as the certificate lists it."""
        source = self._files[self._renames.get(file.path, file.path)]
        old, new = (self._blobs.get(oid or "", b"") for oid in (source.before, file.after))
        as_text = not (
            is_binary(old) or is_binary(new) or LINK in (source.before_mode, file.after_mode)
        )
        # The lines of a renamed file count under its new name.
        has_lines = as_text and file.path not in self._renames.values()
        hunks = hunks_between(old, new) if has_lines else []
        parts: set[Part] = {*removed_lines(hunks)}
        if file.after_mode not in (None, source.before_mode or FILE):
            parts.add(_MODE)
        if source is not file or (file.before != file.after and not hunks):
            parts.add(_WHOLE)
        edits = [edit for path in {source.path, file.path} for edit in self._edits[path]]
        makers = self._makers(file, old if has_lines else b"", parts, edits)
        added = self._writers(file.path, new, list(added_lines(hunks)))
        # Whoever wrote a line of the base is not behind a diff that only reformats or moves it.
        for line, origin in self._from_base(source.path, old, new, added).items():
            added[line] = makers.get(origin, _UNKNOWN)
        lines = list(added.values())
        lines += [makers.pop(part) for part in parts if isinstance(part, int)]
        credits = [*lines, *makers.values()]
        steps = {step.seq: step for step in self._steps_behind(set(credits), edits)}
        self.steps |= steps
        unsure = any(each.origin in ("step", "shared", "fork") for each in credits)
        crlf = object_id("blob", new.replace(b"\n", b"\r\n"))
        return {
            "path": encode(file.path),
            "before": file.before,
            "before_mode": file.before_mode,
            "after": file.after,
            "after_mode": file.after_mode,
            "from": None if source is file else encode(source.path),
            "patch": patch_of(old, new, hunks)
            if as_text and source.before and file.after
            else None,
            "crlf": crlf
            if file.after != crlf and any(e.change.after == crlf for e in edits)
            else None,
            "by": AGENT if all(map(_is_agents, credits)) else MIXED if unsure else NO_AGENT,
            "lines": len(lines),
            "agent_lines": sum(map(_is_agents, lines)),
            "steps": sorted({each.seq for each in credits if each.seq and _is_agents(each)}),
        }

    def _writers(self, path: str, content: bytes, indexes: list[int]) -> dict[int, Credit]:
        credits = []
        if indexes and path.startswith(self._prefix):
            credits = line_authors(self._project, path.removeprefix(self._prefix), content)
        return {n: credits[n] if n < len(credits) else _UNKNOWN for n in indexes}

    def _from_base(
        self, path: str, old: bytes, new: bytes, added: dict[int, Credit]
    ) -> dict[int, int]:
        """The `added` lines whose step wrote them into the base, each with its index there."""
        of_steps = {line for line, credit in added.items() if credit.seq}
        if not (old and of_steps):
            return {}
        became = TracedLines.whole("", new, path).split("", old, edit=True)[0].numbers
        found = {
            n - 1: at for at, numbers in enumerate(became) for n in numbers if n - 1 in of_steps
        }
        writers = self._writers(path, old, list(found.values()))
        return {line: at for line, at in found.items() if writers[at] == added[line]}

    def _makers(
        self, file: Change, old: bytes, parts: set[Part], edits: list[_Edit]
    ) -> dict[Part, Credit]:
        """Who last brought each part about, other than by a restore or through git."""
        base, found = plain(old), dict[Part, Credit]()
        new = self._blobs[file.after] if file.after else None
        # What a later restore brought back, and what git may have brought in later.
        restored, brought = set[Part](), set[Part]()

        @cache
        def parts_of(path: str, data: bytes | None, mode: str | None) -> set[Part]:
            done: set[Part] = {*removed_lines(hunks_between(base, plain(data or b"")))}
            if self._prefix + path == file.path:
                # A file that is renamed has its new name, whatever is edited afterwards.
                renamed = data is not None and file.path in self._renames and bool(base)
                done |= {_WHOLE} if renamed or data == new else set()
                done |= {_MODE} if mode == file.after_mode else set()
            return done & parts

        # A commit outlives a rewind, so abandoned steps count too, but after the others.
        for event, change in sorted(edits, key=lambda e: (not self._is_live(e[0].seq), -e[0].seq)):
            if len(found) == len(parts):
                break
            try:
                before, after = (
                    self._read(oid, bool(base)) for oid in (change.before, change.after)
                )
                step = self._git.during(event)
            except BadObject:
                break
            now = parts_of(change.path, after, change.after_mode)
            then = parts_of(change.path, before, change.before_mode)
            if event.type not in (AgentToolCall.TYPE, FilesChanged.TYPE, Gap.TYPE):
                restored |= now - then
                found = dict.fromkeys((then - now - restored) & brought, _UNKNOWN) | found
            elif now != then:
                made, taken_back = now - then, then - now - restored
                if step.merged and event.type == FilesChanged.TYPE:
                    made, taken_back = set(), set()
                elif step.ran_git:
                    if (own := own_version(step, change)) is not None:
                        made -= parts_of(change.path, own or None, None)
                    made, taken_back = made - self._checked_out(step, change), set()
                brought |= now - then - made
                # What was taken back was done again by somebody whom korg did not see.
                credits = dict.fromkeys(made, _credit(self._ledger, event))
                found = dict.fromkeys(taken_back, _UNKNOWN) | credits | found
        return dict.fromkeys(parts, _UNKNOWN) | found

    def _checked_out(self, step: GitStep, change: Change) -> set[Part]:
        """The parts other than lines that git may have brought in during a step that ran it."""
        commits, path = self._git.commits, change.path
        if step.merged:
            return {_MODE, _WHOLE}
        same = (c for c in commits.changing(path) if commits.version(c, path) == change.after)
        return {_WHOLE} if change.after and any(map(step.had, same)) else set()

    def _read(self, oid: str | None, for_lines: bool) -> bytes | None:
        if not oid:
            return None
        content = self._project.store.content(oid)
        return content.whole() if for_lines or content.size <= MOST_IN_MEMORY else stand_in(oid)

    def _steps_behind(self, credits: set[Credit], edits: Sequence[_Edit]) -> Iterator[Event]:
        """The credited steps, those that ran beside them, and the landings of their work."""
        ledger = self._ledger
        seqs = {each.seq for each in credits if each.seq and not each.ledger}
        sessions = {each.session for each in credits}
        from_fork = any(each.ledger for each in credits)
        for event, _ in edits:
            landing = landing_of(event)
            run = applied_from(ledger, event) or event.session
            if landing and (from_fork if landing.fork else run in sessions):
                seqs.add(event.seq)
        for event in map(ledger.event, seqs):
            if event.type == AgentToolCall.TYPE or (event.type == Gap.TYPE and event.started):
                yield event
            if (landing := landing_of(event)) and landing.candidate:
                yield ledger.event(landing.candidate)
            beside = map(ledger.event, AnyEvent.of(event, ledger).shared_with or ())
            yield from (start for start in beside if start.type == StepStarted.TYPE)


def _credit(ledger: Ledger, event: Event) -> Credit:
    """A step that only brought in files from a fork or a pulled history is not their author."""
    if (landing := landing_of(event)) and landing.fork:
        return Credit(origin="fork", seq=event.seq)
    return _UNKNOWN if event.tool == SYNC_RESTORE else credit_of(ledger, event)


def _is_agents(credit: Credit) -> bool:
    """A fork's steps are in its own ledger, so no certificate of this one can show them."""
    return credit.origin == "step" and not credit.ledger


def _edits(ledger: Ledger, folder: str, paths: Container[str]) -> dict[str, list[_Edit]]:
    """The recorded changes of those paths of the repository, in all of the user's worktrees."""
    edits = defaultdict(list)
    for event in ledger.find():
        if event.has_snapshot and not event.speculative:
            for change in changes_of(ledger, event):
                if (path := in_repository(folder, change.path)) in paths:
                    edits[path].append(_Edit(event, change))
    return edits
