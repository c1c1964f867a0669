"""Listening on loopback until the user stops it."""

import errno
import logging
import re
import signal
import socket

import uvicorn
from starlette.types import ASGIApp

from korg.errors import KorgError

HOST = "127.0.0.1"

# Any port, so that a tunnel works. It is the name that gives away DNS rebinding.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)

# For a client that has stopped reading. Every other stream ends by itself.
_GRACE_SECONDS = 1


def listen(port: int) -> socket.socket:
    """Connections queue from now on, so the URL can be printed before the server runs."""
    # asyncio turns off Nagle's delay only on a socket that names its protocol.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((HOST, port))
        listener.listen()
    except OSError as error:
        listener.close()
        taken = error.errno == errno.EADDRINUSE
        why = "is taken" if taken else f"is closed to you: {error.strerror}"
        hint = "Choose another with --port; --port 0 picks a free one."
        raise KorgError(f"Port {port} {why}.", hint) from None
    return listener


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Ends by raising the signal that stopped it."""
    config = uvicorn.Config(
        app,
        # A request's line may hold the token.
        access_log=False,
        log_level=logging.ERROR,
        proxy_headers=False,
        # The proxy passes on the upstream's own.
        server_header=False,
        date_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    # Cutting off a client on the way out is no error.
    logging.getLogger("uvicorn.error").addFilter(lambda _: not server.should_exit)
    # uvicorn stops cleanly on SIGTERM, and a closed terminal must get the same.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    # uvicorn takes the signals only once its loop runs. A Ctrl-C before that would abandon the
    # server's coroutine, and Python would warn of it.
    with server.capture_signals():
        server.run([listener])
