"""Telling a client that a resource has new events, whichever process recorded them."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import anyio
from anyio.to_thread import run_sync
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated

from korg.errors import KorgError
from korg.ledger.ledger import Ledger
from korg.serve.mcp.resources import feed_of

POLL_SECONDS = 0.25


@dataclass
class _Watch:
    uri: str
    notify: Callable[[], Awaitable[None]]
    # The seq and hash of the ledger's last event when it was last looked at.
    seen: tuple[int, str]


class Subscriptions:
    """Older clients subscribe to a URI. Newer ones hold a `listen` request open."""

    def __init__(self, find_ledger: Callable[[], Ledger | None]) -> None:
        self._find_ledger = find_ledger
        # By URI, and by the id of the request that listens, if one does.
        self._watches: dict[tuple[str, types.RequestId | None], _Watch] = {}

    async def subscribe(
        self, context: ServerRequestContext, params: types.SubscribeRequestParams
    ) -> types.EmptyResult:
        notify = partial(context.session.send_resource_updated, params.uri)
        self._watches.setdefault((params.uri, None), await run_sync(self._new, params.uri, notify))
        return types.EmptyResult()

    async def unsubscribe(
        self, _: object, params: types.UnsubscribeRequestParams
    ) -> types.EmptyResult:
        self._watches.pop((params.uri, None), None)
        return types.EmptyResult()

    async def listen(
        self, context: ServerRequestContext, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        bus, watches = InMemorySubscriptionBus(), {}
        for uri in params.notifications.resource_subscriptions or ():
            notify = partial(bus.publish, ResourceUpdated(uri))
            watches[uri, context.request_id] = await run_sync(self._new, uri, notify)
        self._watches.update(watches)
        try:
            return await ListenHandler(bus)(context, params)
        finally:
            for key in watches:
                self._watches.pop(key, None)

    async def poll(self) -> None:
        while True:
            await anyio.sleep(POLL_SECONDS)
            for key, watch in list(self._watches.items()):
                if await run_sync(self._has_news, watch) and key in self._watches:
                    await watch.notify()

    def _new(self, uri: str, notify: Callable[[], Awaitable[None]]) -> _Watch:
        ledger = self._find_ledger()
        feed_of(ledger, uri)
        return _Watch(uri, notify, _tip(ledger))

    def _has_news(self, watch: _Watch) -> bool:
        # A store that is gone or unreadable has no news. Reading the resource tells why.
        with suppress(KorgError, OSError, MCPError):
            ledger = self._find_ledger()
            seen, watch.seen = watch.seen, _tip(ledger)
            if watch.seen != seen:
                news = next(feed_of(ledger, watch.uri).after(seen[0]), None)
                # A ledger that did not grow was replaced.
                return watch.seen[0] <= seen[0] or bool(news and news.seq <= watch.seen[0])
        return False


def _tip(ledger: Ledger | None) -> tuple[int, str]:
    last = ledger.last() if ledger else None
    return (last.seq, last.hash) if last else (0, "")
