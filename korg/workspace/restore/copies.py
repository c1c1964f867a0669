"""Plans how to take back changes to the single paths that file tools named."""

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Literal

from korg.spelling import as_on_disk, is_listed
from korg.workspace.objects import LARGEST_UNCUT, BadObject, is_erased
from korg.workspace.paths import parents
from korg.workspace.restore.plan import NamedPlan, Work, taken_for, temp_path
from korg.workspace.restore.reversal import merged_back
from korg.workspace.scan import Copy, Folder, take_copies

# What a change found at a path, and what it left there.
Sides = tuple[Copy, Copy]
# What happens to a file that was edited after the change. `merge` merges it or clashes. `rewind`
# also brings it back if it was deleted. `replace` gives the edit up, and `leave` always clashes.
LaterEdits = Literal["merge", "rewind", "replace", "leave"]


class _Lost(Exception):
    """The path cannot be restored. The argument is the reason."""


def plan_named(
    folder: Folder, changes: Mapping[str, Sequence[Sides]], later: LaterEdits, main: Work
) -> NamedPlan:
    """Stores each path as it is now, and plans to take back its `changes`, given oldest first.

    The plan is carried out after `main`, the work in the project's folder, and leaves its files.
    """
    plan, limit = NamedPlan(), folder.settings.max_file_mb << 20
    joined = {path: _joined(sides) for path, sides in changes.items() if path not in main.files}
    paths = sorted(path for path, sides in joined.items() if sides)
    spare: set[str] = set()
    for path, now in take_copies(folder.store, folder.root, paths, limit).items() if paths else ():
        whole = os.path.join(folder.root, path)
        try:
            wanted = _taken_back(folder, plan, path, now, joined[path], later)
            if not wanted.same_as(now):
                _require_writable(folder, path, wanted)
                plan.present[path], plan.target[path] = now, wanted
                plan.work.files[whole] = now.file, wanted.file
            elif later != "leave" or now.unstored or _in_git(path):
                continue
        except _Lost as reason:
            plan.unrestored[path] = str(reason)
            continue
        # A restore that was interrupted may have left its staged copy, or its folders.
        if os.path.lexists(temp_path(whole)):
            plan.work.litter.add(temp_path(whole))
        for above, bits, then in zip_longest(parents(whole)[::-1], now.folders, wanted.folders):
            if above and wanted.file and bits is None:
                plan.work.folder_permissions[above] = then or 0o755
            elif above and not wanted.file and bits is not None and then is None:
                spare.add(above)
    _spare_other_spellings(folder, plan, main)
    _plan_folders(str(folder.root), plan.work, spare, main)
    return plan


def _spare_other_spellings(folder: Folder, plan: NamedPlan, main: Work) -> None:
    """Drops each file that would come back under a name which the disk takes for another's."""
    for path in list(plan.target):
        if is_listed(whole := os.path.join(folder.root, path)):
            continue
        files = (*plan.work.files.items(), *main.files.items())
        going = (as_on_disk(folder.root / each) for each, (_, new) in files if not new)
        if (other := as_on_disk(whole)) not in going:
            del plan.present[path], plan.target[path], plan.work.files[whole]
            plan.unrestored[path] = taken_for(os.path.basename(other))


def _joined(changes: Sequence[Sides]) -> list[Sides]:
    """Joins each change to the one before, if nothing came between them."""
    joined: list[Sides] = []
    for found, left in changes:
        if joined and joined[-1][1].same_as(found):
            found = joined.pop()[0]
        if found.unstored or not found.same_as(left):
            joined.append((found, left))
    return joined


def _taken_back(
    folder: Folder, plan: NamedPlan, path: str, now: Copy, changes: list[Sides], later: LaterEdits
) -> Copy:
    first = changes[0][0]
    if first.unstored:
        raise _Lost(first.unstored)
    if now.same_as(first):
        return first
    if now.unstored:
        raise _Lost(now.unstored)
    if later == "replace" or _in_git(path) or (later == "rewind" and not now.file):
        return first
    merged = False
    for found, left in reversed(changes):
        if now.same_as(left) or now.same_as(found):
            now = found
            continue
        file = None
        if found.file and left.file and now.file and later != "leave":
            # `korg forget` may have erased a side.
            with suppress(BadObject):
                file = merged_back(folder.store, found.file, left.file, now.file)
        if not file:
            how = "deleted" if not now.file else "changed" if left.file else "made again"
            plan.clashes[path] = f"it was {how} since"
            raise _Lost(plan.clashes[path])
        now, merged = found._replace(file=file), True
    if merged:
        plan.merged.append(path)
    return now


def _in_git(path: str) -> bool:
    return ".git" in path.lower().split("/")


def _require_writable(folder: Folder, path: str, wanted: Copy) -> None:
    store, whole = folder.store, os.path.join(folder.root, path)
    if wanted.file:
        try:
            _, size = store.check(wanted.file.oid)
        except BadObject as error:
            erased = is_erased(store.path, wanted.file.oid)
            raise _Lost("`korg forget` erased it" if erased else "its copy is lost") from error
    if _in_git(path):
        place = shlex.quote(whole)
        command = f"rm {place}"
        if wanted.file and size > LARGEST_UNCUT:
            raise _Lost("korg changes nothing in .git")
        if wanted.file:
            git = f"git --git-dir {shlex.quote(str(store.path))} cat-file blob {wanted.source}"
            command = f"{git} > {place} && chmod {wanted.file.permissions:o} {place}"
        raise _Lost(f"korg changes nothing in .git; to put it back, run `{command}`")
    above = next(up for up in (*parents(whole)[::-1], "/") if os.path.isdir(up))
    ours = os.stat(above).st_uid == os.geteuid() and not os.statvfs(above).f_flag & os.ST_RDONLY
    if not (ours or os.access(above, os.W_OK)):
        raise _Lost("you may not change its folder")


def _plan_folders(root: str, work: Work, spare: set[str], main: Work) -> None:
    """Makes the folders that `main` does not, and removes those in `spare` that end up empty."""
    made = {root, *parents(root), *(f"{root}/{path}" for path in main.new_folders)}
    work.folder_permissions = {p: n for p, n in work.folder_permissions.items() if p not in made}
    work.new_folders = set(work.folder_permissions)
    files = work.files | {f"{root}/{path}": sides for path, sides in main.files.items()}
    going = work.litter | {f"{root}/{path}" for path in (*main.old_folders, *main.litter)}
    going |= {path for path, (_, new) in files.items() if not new}
    needed = made | {up for path, (_, new) in files.items() if new for up in parents(path)}
    for above in sorted(spare - needed - going, reverse=True):
        with suppress(OSError):
            if going.issuperset(f"{above}/{name}" for name in os.listdir(above)):
                going.add(above)
                work.old_folders.add(above)
    # `main` must leave a folder that a file comes back to.
    filled = {up for path, (_, new) in work.files.items() if new for up in parents(path)}
    main.old_folders -= {path for path in main.old_folders if f"{root}/{path}" in filled}
