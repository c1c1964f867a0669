"""`korg proxy`."""

from korg.cli.context import writing
from korg.cli.options import option
from korg.cli.output import err, notice
from korg.errors import KorgError
from korg.text import count, one_line

DEFAULT_PORT = 8765


def command(
    upstream: str = option("URL", "The base URL that your client uses now.", default=...),
    port: int = option(
        "N", "On 127.0.0.1. 0 picks a free one.", default=DEFAULT_PORT, min=0, max=65535
    ),
) -> None:
    """Record any agent, by standing between it and its model.

    It prints a base URL to give to the agent. OpenAI, Anthropic and Ollama traffic passes through
    unchanged, while prompts, turns, tool calls and snapshots are recorded.
    """
    from korg.capture.proxy import Proxy, ProxyRecorder, upstream_url
    from korg.loopback import HOST, OWN_HOST, listen

    url = upstream_url(upstream)
    if url.port == port and OWN_HOST.fullmatch(url.netloc.decode()):
        raise KorgError("The upstream would be the proxy itself.", "Choose another --port.")
    with listen(port) as listener, writing("proxy") as (recorder, settings):
        project = recorder.project
        # The first snapshot is the slow one, and no request should wait for it.
        with project.lock.held():
            recorder.look()
        traffic = ProxyRecorder(project, settings.snapshot, notice)
        proxy = Proxy(url, traffic)
        try:
            with traffic:
                path = url.raw_path.decode().rstrip("/")
                print(f"http://{HOST}:{listener.getsockname()[1]}{path}", flush=True)
                err.print(
                    f"Give your agent this base URL. Forwarding to {url.netloc.decode()} and "
                    f"recording {one_line(str(project.root))}. Ctrl-C stops."
                )
                proxy.serve(listener)
        finally:
            err.print(
                f"Recorded {count(traffic.turns, 'model turn')} "
                f"with {count(traffic.gaps, 'fault')}. "
                f"Forwarded {count(proxy.unknown, 'other request')} unrecorded."
            )
