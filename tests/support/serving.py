"""The real `korg serve` on a free loopback port."""

import json
import re
import signal
from contextlib import contextmanager

import httpx

from tests.support.forks import Forked


class Served:
    """`url` has no token; `page` is the URL as printed. `http` sends the token, `anonymous` not."""

    def __init__(self, process, url, token):
        self.process, self.url, self.token = process, url, token
        self.page = f"{url}/#token={token}"
        self.port = int(url.rpartition(":")[2])
        options = {"base_url": url, "timeout": 60, "trust_env": False, "verify": False}
        self.anonymous = httpx.Client(**options)
        self.http = httpx.Client(**options, headers={"Authorization": f"Bearer {token}"})

    def get(self, route, status=200, **params):
        return _json(self.http.get(route, params=params or None), status)

    def post(self, route, body, status=200):
        headers = {"Content-Type": "application/json"}
        return _json(self.http.post(route, content=json.dumps(body), headers=headers), status)

    def append(self, **fields):
        """Record an outside agent's call, and return its seq."""
        return self.post("/api/agent/tool-call", tool_call(**fields))["seq_id"]

    def stop(self, number=signal.SIGINT):
        """Press Ctrl-C. Returns all that it printed after the URL."""
        self.process.send_signal(number)
        return "".join(self.process.communicate(timeout=60))


def tool_call(**fields):
    call = {"source_agent": "agent:outsider@1", "tool_name": "Read", "args": {}, "result": {}}
    return call | {"success": True, "duration_ms": 1} | fields


@contextmanager
def serving(folder, *flags, command=("serve", "--no-browser")):
    process = Forked([*command, "--port", "0", *flags], folder)
    try:
        line = process.stdout.readline()
        printed = re.search(r"(http://127\.0\.0\.1:\d+)/#token=(\S+)", line)
        assert printed, line + process.communicate(timeout=60)[1]
        served = Served(process, *printed.groups())
        with served.http, served.anonymous:
            yield served
        if process.poll() is None:
            output = served.stop()
            assert "Traceback" not in output, output
    finally:
        if process.poll() is None:
            process.kill()
            process.communicate()


def _json(response, status):
    assert response.status_code == status, response.text
    return response.json() if response.content else None
