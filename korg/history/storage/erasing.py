"""Erases a leak from the store and its indexes. The event comes first, and the chain is kept."""

import shutil

from korg.durable import TEMP_PREFIX, Lock
from korg.history.events import Actor, Forgotten
from korg.history.project import Project, discard_remote_copies
from korg.history.read import veil
from korg.history.recall import erase_recall_index
from korg.history.record import await_background, forget_size, fork_scan_cache, scan_cache
from korg.history.sessions import erase_folds
from korg.history.storage.leaks import Leak, texts_naming
from korg.ledger.events import Event
from korg.workspace.objects import (
    discard_unfinished,
    erase_objects,
    erase_unused_pieces,
    mark_erased,
)


def forget(project: Project, leak: Leak) -> Event:
    """Records a `Forgotten` and erases the leak. If interrupted, find the leak again and repeat."""
    store, ledger = project.store, project.ledger
    await_background(project)
    with project.lock.held():
        ledger.prepare()
        store.salt()
        mark_erased(store.path, leak.objects)
        published = sorted(leak.objects.keys() - leak.unpublished)
        veiled = sorted(veil(store.path, oid) for oid in leak.unpublished)
        with ledger.lock.held():
            # An event may have named one of the blobs since they were found.
            hidden = leak.blobs.keys() - leak.public
            texts = leak.texts.keys() | texts_naming(ledger, hidden)
            body = Forgotten(
                published, veiled, sorted(leak.public), Actor.CLI, sorted(texts) or None
            )
            event = ledger.append(body.to_draft())
            for name in (*texts, *leak.public):
                ledger.blobs.erase(name)
            # The references go first, so that no event needs a blob which a kill leaves.
            ledger.texts.erase(texts)
            for name in hidden:
                ledger.blobs.remove(name)
        for cache in (*map(scan_cache, project.folders()), fork_scan_cache(project)):
            cache.unlink(missing_ok=True)
        if leak.objects:
            erase_objects(store, leak.objects)
    # Last, or a search meanwhile would index the leak again.
    erase_copies(project)
    return event


def erase_copies(project: Project) -> None:
    """Removes the indexes, the pieces of erased files, and what crashes left half written."""
    await_background(project)
    with project.lock.held():
        discard_unfinished(project.store)
        erase_unused_pieces(project.store)
        forget_size(project)
        # Opening a batch sweeps the staging folder.
        with project.store.batch(), project.ledger.lock.held():
            for leftover in project.path.glob(f"blobs/??/{TEMP_PREFIX}*"):
                leftover.unlink()
    erase_recall_index(project)
    erase_folds(project)
    discard_remote_copies(project.home)
    for name in ("import", "chat"):
        if (cache := project.path / "cache" / name).exists():
            shutil.rmtree(cache)
    if (code_index := project.path / "cache" / "code-index").exists():
        with Lock(code_index).held():
            for file in code_index.iterdir():
                file.unlink()
