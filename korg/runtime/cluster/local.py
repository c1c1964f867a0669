"""`--cluster local`: a scheduler and workers in the leader's own process, so they end with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask.config
from distributed import LocalCluster

from korg.runtime.cluster.host import OWN_WORKERS, Host
from korg.runtime.commands.scratch import new_scratch

_ANY_PORT = "127.0.0.1:0"


@contextmanager
def local_cluster(workers: int, host: Host, site: Path) -> Iterator[LocalCluster]:
    """Whoever reaches a scheduler can run code, so even on loopback it wants a throwaway key."""
    with (
        # It holds a copy of the code. If this run is killed, the next finds it by `site`.
        new_scratch(site) as folder,
        dask.config.set(temporary_directory=folder),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            host="127.0.0.1",
            protocol="tls://",
            security=True,
            memory_limit=0,
            silence_logs=False,
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": _ANY_PORT},
        ) as cluster,
    ):
        # Each serves status pages, even without a dashboard.
        for server in (cluster.scheduler, *cluster.workers.values()):
            cluster.loop.add_callback(server.http_server.stop)
        addresses = [worker.address for worker in cluster.workers.values()]
        OWN_WORKERS.update(dict.fromkeys(addresses, host))
        try:
            yield cluster
        finally:
            for address in addresses:
                del OWN_WORKERS[address]
