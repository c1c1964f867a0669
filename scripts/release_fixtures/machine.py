"""Runs the released korg in a scratch home and project folder."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

from tests.release.pinned import envelopes
from tests.support.projects import eventually

# Events hold absolute paths, so the folder has the same neutral name on every machine.
TOP = Path("/tmp/sample")


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


class Machine:
    def __init__(self, python):
        self.python, self.home, self.app = python, TOP / "home", TOP / "app"
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{TOP / 'bin'}:{os.defpath}",
            "KORG_RESIDENT": "0",
            "USER": "sample",
        }
        self.home.mkdir()
        self.app.mkdir()

    def start(self, *args, cwd=None, under=()):
        print("korg", *args, file=sys.stderr)
        return subprocess.Popen(
            [*under, self.python, "-P", "-m", "korg", *map(str, args)],
            cwd=cwd or self.app,
            env=self.env,
            text=True,
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )

    def korg(self, *args, code=0, input="", **how):
        process = self.start(*args, **how)
        out, errors = process.communicate(input)
        assert process.returncode == code, (process.returncode, out, errors)
        return out

    def json(self, *args, **how):
        return json.loads(self.korg(*args, "--json", **how))

    def shell(self, script, **how):
        """Record a shell command as a step, and return the seq of the project's last event."""
        self.korg("exec", "--", "sh", "-c", script, **how)
        return self.events()[-1]["seq_id"]

    def run_python(self, source):
        command = [self.python, "-P", "-c", source]
        return subprocess.check_output(command, cwd=self.app, env=self.env, text=True)

    @contextmanager
    def serving(self, *args):
        """Run `korg serve` or `korg proxy`, and give the URL that it prints."""
        process = self.start(*args, "--port", 0)
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()

    @contextmanager
    def api(self, *flags):
        """Run `korg serve`, and give a function that posts to one of its routes."""
        with self.serving("serve", "--no-browser", *flags) as address:
            url, token = address.split("#token=")
            headers = {"Authorization": f"Bearer {token}"}
            yield lambda route, **body: json.loads(post(f"{url}api/{route}", body, headers))

    def question(self, number):
        """Wait for the project's question of that number, from 0, and return its seq."""
        return eventually(lambda: self.events("ApprovalRequested")[number:])[0]["seq_id"]

    def kill_restore(self, *args):
        """Kill a restore as it is about to replace its third file."""
        strace = ["strace", "-o", os.devnull, "--inject=renameat:signal=KILL:when=3"]
        self.korg(*args, under=strace, code=-signal.SIGKILL)
        assert self.events()[-1]["event"]["event_type"] == "RestoreStarted"

    def events(self, kind=None):
        [store] = self.home.glob(".korg/projects/app-*")
        return [each for each in envelopes(store) if kind in (None, each["event"]["event_type"])]

    def expect(self, **values):
        """Save what the tests compare with."""
        (TOP / "expected.json").write_text(json.dumps(values))
        return "expected.json"


def post(url, body, headers=None):
    headers = {"Content-Type": "application/json"} | (headers or {})
    with urlopen(Request(url, json.dumps(body).encode(), headers)) as response:
        return response.read()
