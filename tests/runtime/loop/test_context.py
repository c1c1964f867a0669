import pytest

from korg.runtime.loop.context import relevant_files
from korg.runtime.loop.conversation import essentials
from tests.support.folders import write

FILES = {f"src/shop/other{n}.py": f"def thing{n}(): pass\n" for n in range(20)} | {
    "src/shop/cart.py": "from .prices import net\ndef basket_total(): pass\n",
    "src/shop/prices.py": "def net(): pass\n",
    "src/shop/my file.py": "x = 1\n",
    "tests/test_buying.py": "import os\nfrom shop.cart import basket_total\n",
    "web/lib/sum.js": "module.exports = 1\n",
    "web/a.test.js": "const sum = require('./lib/sum')\n",
    "logo.png": b"\x89PNG\0",
    "huge.py": "x = 1\n" * 50_000,
    ".env": "KEY=1\n",
}


@pytest.mark.parametrize(
    ("task", "output", "expected"),
    [
        ("Tidy prices.py.", "", {"src/shop/prices.py"}),
        ("basket_total is off by one", "", {"src/shop/cart.py", "src/shop/prices.py"}),
        ("Fix", 'File "/elsewhere/src/shop/my file.py", line 1', {"src/shop/my file.py"}),
        (
            "Fix",
            "FAILED tests/test_buying.py::test_it",
            {"tests/test_buying.py", "src/shop/cart.py", "src/shop/prices.py"},
        ),
        ("Fix", "at (file:///p/web/a.test.js:3:1)", {"web/a.test.js", "web/lib/sum.js"}),
        ("See logo.png, huge.py, .env and local.py", "", set()),
    ],
)
def test_files_are_those_that_task_and_failure_point_at(folder, task, output, expected):
    write(folder, FILES | {"local.py": "ignored = 1\n"})
    assert set(relevant_files(folder, list(FILES), task, output, 5)) == expected


def test_the_file_that_the_task_names_comes_first(folder):
    write(folder, FILES)
    found = relevant_files(folder, list(FILES), "Fix other3.py", "tests/test_buying.py:2", 2)
    assert found == ["src/shop/other3.py", "tests/test_buying.py"]


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_a_failure_boils_down_to_the_assertion(tools, runner):
    test = (
        "import unittest\nclass T(unittest.TestCase):\n"
        "    def test_it(self):\n        self.assertEqual(abs(-2), 3)\n"
    )
    output = tools({"test_a.py": test}, check=f"python -m {runner}")("check").result["output"]
    assert essentials(output) == "self.assertEqual(abs(-2), 3)\nAssertionError: 2 != 3"
