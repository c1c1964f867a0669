"""A small project with one bug, and ways to run korg on it and read what it recorded."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support.blobs import with_texts
from tests.support.systems import HAS_PROC

BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
WRONG = "def add(a, b):\n    return a * b\n"
TESTS = """import unittest

from calc import add


class AddTest(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)
"""
CALCULATOR = {"calc.py": BUGGY, "test_calc.py": TESTS}
CHECK = ("--check", "python -m unittest")


def served_by(server, provider="ollama"):
    return ("--provider", provider, "--model", "scripted", "--base-url", server.url)


def ledger_path():
    [path] = Path(os.environ["KORG_HOME"]).glob("projects/*/ledger.jsonl")
    return path


def texts_path():
    return ledger_path().with_name("ledger.jsonl.texts")


def change_text(old, new):
    texts_path().write_bytes(texts_path().read_bytes().replace(old, new))


def recorded(kind=None):
    """The envelopes with their texts, read without korg: all, or those of one type or tool."""
    lines = ledger_path().read_bytes().split(b"\n")[:-1]
    return [
        envelope
        for envelope in with_texts(ledger_path(), lines)
        if kind is None
        or kind in (envelope["event"]["event_type"], envelope["event"].get("tool_name"))
    ]


def start_korg(folder, *args):
    """The real command, left running, in a process group of its own as a shell would start it."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "korg", *map(str, args)],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def processes_of_this_test():
    """The command line of each other process that inherited this test's scratch HOME."""
    assert HAS_PROC, "mark this test with needs_proc"
    mark = f"HOME={os.environ['HOME']}".encode()
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if mark in (entry / "environ").read_bytes().split(b"\0"):
                found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ").strip()
        except OSError:
            continue
    return found


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def fields(kind):
    """The `event` object of each recorded event of one type or tool."""
    return [envelope["event"] for envelope in recorded(kind)]


def workers():
    return [envelope["metadata"]["tags"]["worker"] for envelope in recorded("WorkerStarted")]
