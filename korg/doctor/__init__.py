"""Checks that korg can do its work here. No check changes anything but caches."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from korg.doctor import hooks, keys, provider, sandbox, store, tools
from korg.doctor.findings import Finding, findings, ok, warning
from korg.errors import KorgError
from korg.history.control import resolve_mode
from korg.history.project import Project
from korg.history.record import settings_of
from korg.settings import ACCEPT_HINT, Settings


def examine(root: Path, project: Project | None, load: Callable[[], Settings]) -> Iterator[Finding]:
    """Runs every check, and yields its findings. `project` is None where nothing is recorded."""
    yield from findings("settings", "files", partial(_settings, load))
    try:
        settings = load()
    except (KorgError, OSError):
        settings = None
    limits = (settings_of(project) if project else settings or Settings()).store
    yield from findings("store", "projects", store.records)
    yield from findings("store", "moved", partial(store.moved, root))
    yield from findings("store", "writable", partial(store.writable, project))
    yield from findings("store", "space", partial(store.space, project, limits))
    if project:
        for check in (store.chain, store.snapshot, store.restore, store.pause):
            yield from findings("store", check.__name__, partial(check, project))
    yield from findings("key", "file", partial(keys.key_file, project))
    if project:
        yield from findings("key", "signer", partial(keys.signer, project))
    yield from findings("hooks", "clients", partial(hooks.clients, root, project))
    if project:
        for check in (hooks.faults, hooks.resident, hooks.watches):
            yield from findings("hooks", check.__name__, partial(check, project))
    yield from findings("git", "program", tools.git)
    yield from findings("git", "index", partial(tools.git_index, root))
    if settings:
        yield from findings("sandbox", "trial", partial(sandbox.trial, root, settings))
        yield from findings("sandbox", "stronger", partial(sandbox.stronger, root, settings))
        yield from findings("provider", "models", partial(provider.models, settings))
    else:
        unchecked = warning("Not checked, as the settings cannot be read.", "Mend them first.")
        yield unchecked._replace(area="sandbox", check="trial")
        yield unchecked._replace(area="provider", check="models")


def _settings(load: Callable[[], Settings]) -> Iterator[Finding]:
    settings = load()
    resolve_mode(settings.mode)
    for notice in settings.notices:
        if notice.endswith(ACCEPT_HINT):
            yield warning(notice.removesuffix(f" {ACCEPT_HINT}"), ACCEPT_HINT)
        else:
            yield warning(notice, "Correct or remove it; docs/settings.md lists the keys.")
    if not settings.notices:
        yield ok("They are valid.")
