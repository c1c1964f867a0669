"""How often a real model fixes small bugs. docs/performance.md says how to run this."""

import os
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from korg.runtime.providers.registry import open_model
from korg.settings import Endpoint, PersonaSettings, Settings
from tests.support.folders import write
from tests.support.sessions import build

STEPS = 24
# Module, source, and calls with their right results.
BUGS = [
    ("stats", "def largest(xs):\n    return min(xs)\n", {"largest([1, 5, 3])": 5}),
    ("calc", "def add(a, b):\n    return a - b\n", {"add(2, 3)": 5, "add(4, 4)": 8}),
    (
        "series",
        "def sum_to(n):\n    total = 0\n    for i in range(1, n):\n        total += i\n"
        "    return total\n",
        {"sum_to(3)": 6, "sum_to(10)": 55},
    ),
    (
        "numbers_util",
        "def double(x):\n    return 2 * x\n\n\ndef is_even(n):\n    return n % 2 == 1\n",
        {"is_even(4)": True, "is_even(7)": False, "double(2)": 4},
    ),
    ("lists", "def last(items):\n    return items[0]\n", {"last([1, 2, 3])": 3, "last([7])": 7}),
    ("shapes", "def area(width, height):\n    return width + height\n", {"area(3, 4)": 12}),
]


def tests_for(module, cases, runner):
    names = sorted({call.split("(")[0] for call in cases})
    head = f"from {module} import {', '.join(names)}\n\n\n"
    if runner == "pytest":
        body = "".join(f"    assert {call} == {result}\n" for call, result in cases.items())
        return f"{head}def test_{module}():\n{body}"
    body = "".join(f"        self.assertEqual({c}, {result})\n" for c, result in cases.items())
    case = f"class Test(unittest.TestCase):\n    def test_{module}(self):\n"
    return f"import unittest\n\n{head}{case}{body}"


def attempts(model):
    for (module, source, cases), runner in zip(BUGS, cycle(["unittest", "pytest"])):
        with tempfile.TemporaryDirectory() as name:
            tests = tests_for(module, cases, runner)
            write(name, {f"{module}.py": source, f"test_{module}.py": tests})
            check = f"{sys.executable} -m {runner}"
            stop, session = build(Path(name), "Fix the failing test", model, check, STEPS)
            untouched = Path(name, f"test_{module}.py").read_text() == tests
            yield f"{module} {runner}", stop.reason == "finished" and untouched, session


def live_model():
    settings = Settings(
        default_llm="ollama",
        default_model=os.environ["KORG_TEST_OLLAMA_MODEL"],
        ollama=Endpoint(base_url=os.environ["KORG_TEST_OLLAMA_URL"]),
        personas={"benjamin": PersonaSettings(max_tokens=256)},
    )
    return open_model(settings, "benjamin", lambda *_: None)


if __name__ == "__main__":
    started, results = time.monotonic(), []
    for name, fixed, session in attempts(live_model()):
        print(f"{name}: {'fixed' if fixed else 'not fixed'}, {len(session.replies)} replies")
        results.append(fixed)
    print(f"{sum(results)} of {len(results)} fixed in {time.monotonic() - started:.0f} s")
