"""Rewind: puts the whole folder back and abandons later steps, or puts back only some paths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from korg.errors import KorgError, Refusal
from korg.history.events import Actor, AnyEvent, Closing, LedgerRewind, PathsRestored, StepStarted
from korg.history.project import Project
from korg.history.read import (
    Author,
    Timeline,
    authors_since,
    pause_between,
    require_undropped,
    snapshot_of,
    state_at,
    state_before,
    why_no_snapshot,
)
from korg.history.restore.checkpoints import SEQ, checkpoint_named, seq_named
from korg.history.restore.elsewhere import removed_since, require_here, require_paths_here
from korg.history.restore.named import add_named, named_since, rewind_named
from korg.history.restore.operation import Present, Title, TitledOperation, title_of
from korg.history.restore.previews import Preview, Remark, author_flags
from korg.history.restore.repositories import without_bare
from korg.history.restore.revised_target import RevisedTarget
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import INFERENCE, PROMPT, Event
from korg.ledger.ledger import Ledger
from korg.spelling import folding_at
from korg.text import one_line, some
from korg.workspace.git import moved_refs
from korg.workspace.paths import covers, parents
from korg.workspace.restore import RestorePlan, refusal
from korg.workspace.trees import Revision, Snapshot, View, differing, with_parents


@dataclass(frozen=True)
class RewindTarget:
    """A moment to go back to."""

    # The last event that stays on the live timeline.
    seq: int
    snapshot: Snapshot
    # The event that the user named.
    named: Event
    # The checkpoint that the user named.
    checkpoint: str | None = None

    @property
    def side(self) -> str:
        return "before" if self.seq < self.named.seq else "after"


@dataclass(frozen=True)
class Rewind(TitledOperation):
    """Puts the whole folder back to `target`, and abandons the later steps.

    It does not depend on what the folder holds, so it may follow an interrupted restore.
    """

    target: RewindTarget

    after_interruption = True

    def title(self, project: Project) -> Title:
        return title_of(project, f"Rewind to {self.target.side}", self.target.named)

    def plan(self, present: Present) -> Preview:
        target = self.target
        _require_own(present.project, target.named, target.side == "before", target.checkpoint)
        require_undropped(present.project, target.seq, target.snapshot)
        revised = RevisedTarget(present, target.seq, target.snapshot)
        plan = replace(present.plan(revised.snapshot, partly=True), lost=revised.lost)
        plan = without_bare(plan, present.views(target.snapshot)[0], revised.lost_git)
        plan = rewind_named(present, plan, target.seq)
        shown = replace(
            preview_of_rewind(present, target, plan, revised.edited), stays=revised.stays
        )
        return _with_blind_steps(present, target, _with_unknown_moment(present, target, shown))

    def closing(self, present: Present, preview: Preview, by: Actor) -> Closing:
        tip, name = present.project.ledger.prepare().seq, self.target.checkpoint
        return LedgerRewind(self.target.seq, tip, by, "operator rewind", checkpoint=name)


def preview_of_rewind(
    present: Present, target: RewindTarget, plan: RestorePlan, edited: Sequence[str] = ()
) -> Preview:
    """`plan`, with who changed its paths since the target, and the git refs that have moved.

    `edited` are the private files that somebody changed outside any step.
    """
    project, named = present.project, target.named
    authors = authors_since(project, target.seq, present.snapshot, {c.path for c in plan.changes})
    authors |= {path: [Author(None, None, None)] for path in edited if path in plan.work.files}
    elsewhere = (
        f"Event {named.seq} lies on another branch, a worktree.\n"
        "This restores your own folder as it was at that moment."
    )
    return Preview(
        plan,
        target.seq,
        authors,
        author_flags(authors, named.session),
        [Remark(elsewhere, "warning")] if named.speculative else removed_since(project, target.seq),
        moved_refs(project.store, target.snapshot, present.snapshot),
        {"other_branch": named.speculative},
    )


def _with_unknown_moment(present: Present, target: RewindTarget, shown: Preview) -> Preview:
    """Says so if an earlier snapshot stands in for the target, and a pause followed it.

    What was made between that snapshot and the target may then be in no snapshot at all.
    """
    ledger, named = present.project.ledger, target.named
    start = ledger.event(named.started) if named.started else named
    holder = ledger.last(snapshot_of=ledger.folder_id, through=target.seq)
    if target.side == "before":
        is_exact = start.branch == ledger.folder_id and AnyEvent.of(start, None).before is not None
    else:
        is_exact = holder is not None and holder.seq == target.seq
    if is_exact or target.checkpoint or not holder:
        return shown
    following = next(ledger.find(snapshot_of=ledger.folder_id, after=holder.seq), None)
    if not pause_between(ledger, holder.seq, following.seq if following else MAX_SAFE_INTEGER):
        return shown
    unknown = {f"what changed after event {holder.seq}": "snapshots stopped before korg stored it"}
    return replace(shown, unrestored=shown.unrestored | unknown)


def _with_blind_steps(present: Present, target: RewindTarget, shown: Preview) -> Preview:
    """Names the steps taken back that began without a snapshot, so that their losses are unknown.

    That is only a remark where the rewind provably gives the target's whole folder.
    """
    ledger = present.project.ledger
    if not pause_between(ledger, target.seq):
        return shown
    timeline = Timeline(ledger)
    starts = ledger.find(type=StepStarted.TYPE, branch=ledger.folder_id, after=target.seq)
    blind = [
        str(each.seq) for each in starts if why_no_snapshot(each) and timeline.is_live(each.seq)
    ]
    if not blind:
        return shown
    meta = present.views(target.snapshot)[0].meta
    # The size and time of a skipped file show whether it changed. Nothing shows that of a folder.
    unchecked = any(path.endswith("/") for path in meta.skipped)
    steps = f"the {'step' if len(blind) == 1 else 'steps'} begun at {some(blind)}"
    if unchecked or shown.stays:
        unknown = {f"what {steps} may have destroyed": "korg was taking no snapshots"}
        return replace(shown, unrestored=shown.unrestored | unknown)
    text = f"korg has no snapshot for {steps}. A file made and deleted meanwhile is not stored."
    return replace(shown, remarks=[*shown.remarks, Remark(text, "warning")])


def target_after(ledger: Ledger, seq: int) -> RewindTarget:
    named = _with_state(ledger, seq)
    return RewindTarget(seq, state_at(ledger, ledger.folder_id, seq), named)


def target_before(ledger: Ledger, seq: int) -> RewindTarget:
    named = _with_state(ledger, seq)
    return RewindTarget(*state_before(ledger, ledger.folder_id, named), named)


def checkpoint_target(project: Project, name: str) -> RewindTarget:
    found = checkpoint_named(project, name)
    named = project.ledger.event(found.target_seq_id)
    return RewindTarget(named.seq, found.pins, named, checkpoint=name)


def target_named(project: Project, word: str, *, before: bool = False) -> RewindTarget:
    """The moment just after, or just `before`, a seq or a checkpoint."""
    if not (before or SEQ.fullmatch(word)):
        return checkpoint_target(project, word)
    seq = seq_named(project, word)
    _require_own(project, project.ledger.event(seq), before)
    return (target_before if before else target_after)(project.ledger, seq)


def _require_own(project: Project, named: Event, before: bool, name: str | None = None) -> None:
    """A folder that is gone can go back to any step, such as the one that removed it."""
    if name or project.root.is_dir():
        require_here(
            project, named, f"rewind --{'before' if before else 'seq'} {name or named.seq}"
        )


def _with_state(ledger: Ledger, seq: int) -> Event:
    """The event at `seq`. Refuses one whose snapshots show the folder at its import instead."""
    event = ledger.event(seq)
    if not event.imported or (event.tool == INFERENCE and _is_in_place(ledger, event)):
        return event
    raise Refusal(
        f"Event {seq} was imported and has no snapshot, so korg cannot rewind to it.",
        "`korg rewind` lists the turns that have one. After `korg setup`, new sessions do.",
    )


def _is_in_place(ledger: Ledger, reply: Event) -> bool:
    """Whether hooks recorded the reply's session, and it was imported before any file changed."""
    hooked = ledger.last(session=reply.session, snapshot_of=ledger.folder_id, through=reply.seq)
    prompt = ledger.last(session=reply.session, agent=Actor.USER, tool=PROMPT, through=reply.seq)
    if not hooked or (prompt and prompt.imported and prompt.seq > hooked.seq):
        return False
    state = state_at(ledger, ledger.folder_id, reply.seq)
    for holder in ledger.find(snapshot_of=ledger.folder_id, through=reply.seq, newest_first=True):
        if snapshot_of(holder) != state:
            return False
        if str(holder.timestamp) <= str(reply.timestamp):
            return True
    return False


@dataclass(frozen=True)
class PathRestore(TitledOperation):
    """Puts back `paths`, where "." is the project's folder, and abandons no step."""

    target: RewindTarget
    paths: Sequence[str]

    def title(self, project: Project) -> Title:
        return title_of(project, f"Restore paths to {self.target.side}", self.target.named)

    def plan(self, present: Present) -> Preview:
        project, target, named = present.project, self.target, set(self.paths)
        _require_own(project, target.named, target.side == "before", target.checkpoint)
        require_paths_here(project, named)
        require_undropped(project, target.seq, target.snapshot)
        now, then = present.views(present.snapshot, target.snapshot)
        since = named_since(present, target.seq)
        # A path also names what was spelled otherwise then, where the disk takes both for one.
        fold = folding_at(project.root) or str
        spellings = {
            path: {path, *then.spellings(path, fold), *now.spellings(path, fold)} for path in named
        }
        named = named.union(*spellings.values())
        sought = set(map(fold, named))

        def chosen(path: str) -> bool:
            top = "/" if path.startswith("/") else "."
            return not sought.isdisjoint(map(fold, [top, *parents(path), path.removesuffix("/")]))

        # The private files in a folder of the project's code are not named by naming that folder.
        data = {p for p in named - {"."} if not (now.tree.listing(p) or then.tree.listing(p))}

        def is_named(path: str) -> bool:
            return not data.isdisjoint([*parents(path), path.removesuffix("/")])

        revised = RevisedTarget(present, target.seq, target.snapshot, is_named)
        [then] = present.views(revised.snapshot)
        lost = {path: reason for path, reason in revised.lost.items() if chosen(path)}
        for path in self.paths:
            if inside := next((up for up in parents(path) if f"{up}/" in revised.lost), None):
                lost[path] = revised.lost[f"{inside}/"]
            is_known = any(
                fold(f"{each}/").startswith(fold(f"{path}/")) for each in (*lost, *since)
            )
            if not is_known and spellings[path] == {path}:
                _require_held(path, now, then, target.seq)
        revision = Revision(project.store, now)
        differences = filter(chosen, with_parents(differing(project.store, now, then)))
        kept = [path for path in differences if not _put_back(revision, then, path)]
        deleted = then.meta.repositories_lost(now.meta)
        revision.repositories = {path: name for path, name in deleted.items() if chosen(path)}
        if clashes := revision.clashes():
            problem = "a file and a folder need the same name"
            raise refusal(clashes[0], problem, "Name the path that is in the way too, or move it.")
        gone = [p for p in then.left_out - now.left_out if not (present.folder.root / p).exists()]
        wanted = revised.lost_git.union(filter(is_named, deleted))
        plan = without_bare(present.plan(revision.snapshot(), partly=True), then, wanted)
        plan = replace(plan, kept=kept, vanished=sorted(filter(chosen, gone)), lost=lost)
        plan = add_named(present, plan, {p: since[p] for p in since if chosen(p)}, "replace")
        left = plan.lost or plan.forgotten or plan.collisions or plan.named.unrestored
        if not (plan.paths or plan.repositories or left):
            raise Refusal(
                f"Nothing that korg stores in {some(self.paths)} differs from event {target.seq}.",
                "`korg log --path PATH` lists the steps that changed a path.",
            )
        shown = preview_of_rewind(present, target, plan, revised.edited)
        shown = _with_unknown_moment(present, target, shown)
        stays = list(filter(chosen, revised.stays))
        return replace(shown, moved_refs=[], stays=stays, needs_change=True)

    def closing(self, present: Present, preview: Preview, by: Actor) -> Closing:
        return PathsRestored(self.target.seq, sorted(set(self.paths)), by)


def _put_back(revision: Revision, then: View, path: str) -> bool:
    """Returns False for a file that stays, because the target would not have held it."""
    now, wanted, folder = revision.present, then.file(path), then.folder(path)
    if folder != now.folder(path) and (
        then.displaces(path) or not then.hides(path, is_folder=True)
    ):
        revision.set_folder(path, folder)
    if wanted and wanted != now.file(path):
        revision.put(path, wanted, then, private=bool(then.private.file(path)))
    elif not wanted and now.file(path):
        if then.spares(path, now):
            return False
        revision.remove(path)
    return True


def _require_held(path: str, now: View, then: View, seq: int) -> None:
    if path.startswith("/"):
        raise KorgError(
            f"{one_line(path)} is outside the project, and no file tool changed it after {seq}.",
            "Name a path inside the project.",
        )
    if path in (".", *then.meta.repositories):
        return
    if any(v.file(path) or v.folder(path) is not None for v in (now, then)):
        return
    hidden = any(covers(v.left_out, p) for v in (now, then) for p in (path, f"{path}/"))
    raise KorgError(
        f"{one_line(path)} is in neither the snapshot at event {seq} nor the present one.",
        "It is ignored or skipped, so korg has no copy of it."
        if hidden
        else "A path counts from the current folder. `korg log --path PATH` lists its steps.",
    )
