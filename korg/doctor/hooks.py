"""Checks that other agents are recorded, and quickly."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from korg.agents.registry import agents_with
from korg.capture.hooks import log_path, recent_faults
from korg.capture.resident import resident_pid, socket_path
from korg.capture.setup import check, hooks_of
from korg.doctor.findings import Finding, broken, ok, warning
from korg.doctor.store import latest_holder
from korg.history.project import Project
from korg.history.read import snapshot_of
from korg.text import count
from korg.workspace.objects import FOLDER, BadObject
from korg.workspace.scan import cookie_place

WATCH_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")
USES_FSEVENTS = sys.platform == "darwin"


def clients(root: Path, project: Project | None) -> Iterator[Finding]:
    """Checks each installed agent's hook, by running it as its client would."""
    meant = {health.client for health in hooks_of(root, project)}
    present = [a for a in agents_with("setup") if a.name in meant or a.setup.is_client_installed()]
    for client in present:
        mend = f"Run `korg setup {client.name}` in the project."
        if client.name not in meant:
            yield warning(f"{client.title} is installed, and not recorded here.", mend)
        elif (health := check(client, root, probing=True)).state == "ok":
            yield ok(f"{client.title}: the hook answers, and {health.detail}.")
        else:
            if health.state == "failing":
                mend = (
                    "Change the setting, or mend the fault, that is named here. "
                    f"If korg was moved or installed again, run `korg setup {client.name}`."
                )
            yield broken(f"{client.title}: {health.detail}.", mend)
    if not present:
        yield ok("None of the agents that korg can set up is installed.")


def faults(project: Project) -> Finding:
    if found := recent_faults(project):
        return broken(
            f"{count(len(found), 'fault')} since a hook last worked: {found[-1]}",
            f"Mend that cause; the next hook that works clears this. {log_path()} has each fault.",
        )
    return ok("No hook has failed since one last worked.")


def resident(project: Project) -> Finding:
    sockets = socket_path(project).parent
    if pid := resident_pid(project):
        return ok(f"The resident recorder runs as process {pid}.")
    if os.environ.get("KORG_RESIDENT") == "0":
        return ok("The resident recorder is off, so each hook scans the folder.")
    if os.path.lexists(sockets) and not (sockets.is_dir() and os.access(sockets, os.W_OK)):
        return warning(
            f"No resident recorder can listen in {sockets}, so each hook scans the folder.",
            "Remove it; korg makes it again.",
        )
    return ok("No resident recorder runs; the next hook starts one.")


def watches(project: Project) -> Finding | None:
    """Checks that the resident has an inotify watch for each folder, or a place for its cookies."""
    if USES_FSEVENTS and not cookie_place(project.root):
        return warning(
            "korg has no folder on this volume outside the project. It needs one to tell that it "
            "has heard of every change, so each hook scans the folder.",
            "Set TMPDIR to such a folder where you start your agent.",
        )
    if not (WATCH_LIMIT.exists() and (holder := latest_holder(project))):
        return None
    limit, entries = int(WATCH_LIMIT.read_text()), project.store.walk(snapshot_of(holder).tree)
    try:
        folders = 1 + sum(entry.mode == FOLDER for _, entry in entries)
    except BadObject:
        # The check of the snapshot reports it, with a mend that works.
        return None
    # Editors and other projects draw on the same limit.
    if folders > limit // 2:
        return warning(
            f"The project has {count(folders, 'folder')}, and all your programs share {limit:,} "
            "inotify watches. With none left, each hook scans the folder.",
            f"Run `sudo sysctl fs.inotify.max_user_watches={limit + 2 * folders}`.",
        )
    return ok(f"The inotify limit of {limit:,} covers {count(folders, 'folder')}.")
