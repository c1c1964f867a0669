"""A real Dask scheduler and workers on loopback, each a process with a folder and home of its own.

The scheduler keeps a copy of all that passes through its queues.
"""

import asyncio
import os
import pickle
import subprocess
import sys
from pathlib import Path

from tests.support.projects import eventually

ROOT = Path(__file__).parents[2]


class Machines:
    """`variables` go to every process."""

    def __init__(self, top, protocol="tcp", variables=None):
        self.top, self._variables = top, variables or {}
        self._processes, self.workers = [], {}
        self.scheduler = self._start("scheduler", protocol)
        self.address = self.scheduler.stdout.readline().strip()
        assert self.address, (top / "scheduler/log").read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.communicate()

    def add_workers(self, count):
        """Each has the variable MACHINE, and an API key that names it."""
        first = len(self._processes)
        started = [self._start(f"worker{first + n}", self.address) for n in range(count)]
        for process in started:
            address = process.stdout.readline().strip()
            assert address, (process.folder / "log").read_text()
            self.workers[address] = process

    def kill(self, address):
        self.workers.pop(address).kill()

    def traffic(self):
        """Each message since the last call: its queue's name, and its bytes."""
        messages = []
        with open(self.top / "scheduler/traffic", "a+b") as file:
            file.seek(0)
            while file.peek(1):
                messages.append(pickle.load(file))
            file.truncate(0)
        return messages

    def await_idle(self, client):
        def busy(dask_worker):
            return dask_worker.state.executing_count

        eventually(lambda: not any(client.run(busy).values()), 20)

    def _start(self, name, argument):
        folder = self.top / name
        for part in ("home", "tmp"):
            (folder / part).mkdir(parents=True)
        variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "tmp"),
            "MACHINE": name,
            "OPENAI_API_KEY": f"key-of-{name}",
        }
        with open(folder / "log", "w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", __name__, name, argument, str(folder)],
                cwd=ROOT,
                env=variables | self._variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        process.folder = folder
        self._processes.append(process)
        return process


def _tap(scheduler):
    put = scheduler.handlers["queue_put"]

    async def tapped(name=None, data=None, timeout=None):
        if data:
            with open("traffic", "ab") as file:
                pickle.dump((name, bytes(data)), file)
        await put(name=name, data=data, timeout=timeout)

    scheduler.handlers["queue_put"] = tapped


async def _serve(name, argument, folder):
    from distributed import Scheduler, Worker

    os.chdir(folder)
    quiet = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    if name == "scheduler":
        _tap(server := await Scheduler(port=0, protocol=argument, **quiet))
    else:
        server = await Worker(argument, nthreads=1, local_directory=folder, memory_limit=0, **quiet)
    server.http_server.stop()
    print(server.address, flush=True)
    # It ends with the process that started it.
    await asyncio.to_thread(sys.stdin.read)
    os._exit(0)


if __name__ == "__main__":
    # Both cost processor time while nothing happens.
    os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
    os.environ["DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL"] = "1s"
    asyncio.run(_serve(*sys.argv[1:]))
