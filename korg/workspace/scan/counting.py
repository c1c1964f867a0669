"""Refuses a project with too many files. It reads only names, which is far quicker than a walk."""

import os
from collections import Counter
from contextlib import suppress
from itertools import islice

from korg.workspace.objects import SnapshotBudget, TooManyFiles
from korg.workspace.scan.judging import Judge
from korg.workspace.scan.visit import Inherited, Visit

MOST_FILES = 2_000_000


def too_many_files(hint: str) -> TooManyFiles:
    message = f"The project has more than {MOST_FILES:,} files and folders that are not ignored."
    return TooManyFiles(message, hint)


def require_few_enough(judge: Judge, top: Inherited, budget: SnapshotBudget) -> None:
    """Counts the entries of the folders that a walk must list, and stops at `MOST_FILES`."""
    pending, room = [Visit(b"", top)], MOST_FILES
    shares: Counter[bytes] = Counter()
    while pending:
        budget.check_time()
        visit, names, folders = pending.pop(), [], []
        with suppress(OSError), os.scandir(judge.root + visit.path) as entries:
            for entry in islice(entries, room + 1):
                names.append(entry.name)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.name)
        shares[visit.path.partition(b"/")[0]] += len(names)
        if (room := room - len(names)) < 0:
            largest = os.fsdecode(shares.most_common(1)[0][0])
            such = f", such as {largest}/," if largest else ""
            raise too_many_files(
                f"Put large folders{such} in .gitignore. `korg exec -- true` then counts again."
            )
        here = judge.within(visit, names)
        for name in folders:
            judge.folder(visit, here, name)
        pending += [
            Visit(path, inherited)
            for path, inherited in visit.inner.items()
            if not inherited.ignored or judge.must_enter(inherited, path[:-1])
        ]
