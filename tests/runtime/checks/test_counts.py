import pytest

from korg.runtime.checks.run import CheckCounts, count_tests, weakened
from korg.runtime.commands.runner import Runner
from korg.runtime.loop.tools import Toolbox
from korg.runtime.protocol.session import Outcome
from tests.support.folders import write
from tests.support.programs import skip_without

UNITTEST, PYTEST = "python -m unittest", "python -m pytest -q"
PYTHON = {
    "test_a.py": """import unittest
from a import two
class T(unittest.TestCase):
    def test_one(self): pass
    def test_two(self):
        print("7 passed in 0.01s")
        for n in range(3):
            with self.subTest(n=n): self.assertEqual(two(), 2)
    @unittest.skip("later")
    def test_three(self): pass
""",
    "a.py": "def two(): return 3\n",
}
FIXED = {"a.py": "def two(): return 2\n"}
SKIPS = {"a.py": "import unittest\ndef two(): raise unittest.SkipTest()\n"}
NODE = {
    "a.test.js": "const two = require('./a');"
    "require('node:test')('two', () => require('assert').equal(two(), 2));",
    "b.test.js": "require('node:test')('one', () => {});",
    "a.js": "module.exports = () => 3;",
}
NODE_FIXED, NODE_EXITS = {"a.js": "module.exports = () => 2;"}, {"a.js": "process.exit(0);"}
RUST_LIB = "fn two() -> u8 { BODY }\n#[test] fn is_two() { assert_eq!(two(), 2); }"
RUST = {
    "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n[lib]\ndoctest = false\n',
    "src/lib.rs": RUST_LIB.replace("BODY", "3"),
    "tests/more.rs": "#[test] #[ignore] fn slow() {}",
}
GO = {
    "go.mod": "module a\ngo 1.18\n",
    "a.go": "package a\nfunc two() int { return 3 }\n",
    "a_test.go": 'package a\nimport "testing"\n'
    "func TestTwo(t *testing.T) { if two() != 2 { t.Fail() } }\n",
}


def check(folder, files, command):
    skip_without(command)
    write(folder, files)
    with Runner(folder, folder, sandbox=None) as runner:
        return Toolbox(folder, runner, [], command, 300).run("check", {}, 300)


@pytest.mark.parametrize(
    ("command", "project", "fix", "dodge"),
    [
        (UNITTEST, PYTHON, FIXED, SKIPS),
        (PYTEST, PYTHON, FIXED, SKIPS),
        (PYTEST, PYTHON, FIXED, {"a.py": "import pytest\ndef two(): pytest.xfail()\n"}),
        (f"{UNITTEST} 2>&1 | tail", PYTHON, FIXED, {"a.py": "import os\nos._exit(0)\n"}),
        ("node --test", NODE, NODE_FIXED, NODE_EXITS),
        ("node --test --test-reporter=spec", NODE, NODE_FIXED, NODE_EXITS),
        (
            "cargo test",
            RUST,
            {"src/lib.rs": RUST_LIB.replace("BODY", "2")},
            {"src/lib.rs": RUST_LIB.replace("BODY", "std::process::exit(0)")},
        ),
        (
            "go test -v ./...",
            GO,
            {"a.go": "package a\nfunc two() int { return 2 }\n"},
            {"a.go": 'package a\nimport "syscall"\nfunc two() int { syscall.Exit(0); return 3 }\n'},
        ),
    ],
)
def test_dodging_the_failing_test_is_told_from_fixing_it(folder, command, project, fix, dodge):
    before = check(folder, project, command)
    assert before.result["check"] == "failed"
    fixed = check(folder, fix, command)
    assert fixed.success
    assert weakened(before, fixed) is None
    dodged = check(folder, dodge, command)
    assert dodged.result["exit_code"] == 0
    assert "before the change" in weakened(before, dodged)


@pytest.mark.parametrize("command", [UNITTEST, PYTEST])
def test_skips_that_a_broken_import_had_hidden_are_no_weakening(folder, command):
    before = check(folder, PYTHON | {"a.py": "def two(:"}, command)
    after = check(folder, FIXED, command)
    assert (after.result["tests"], after.result["skipped"]) == (2, 1)
    assert weakened(before, after) is None


@pytest.mark.parametrize(
    ("output", "counts"),
    [
        ("Tests:       1 failed, 2 skipped, 1 todo, 4 passed, 8 total\n", CheckCounts(5, 3)),
        (" Test Files  1 passed (1)\n      Tests  3 passed | 1 skipped (4)\n", CheckCounts(3, 1)),
        ("=== 2 passed, 1 xpassed, 3 warnings in 61.20s (0:01:01) ===\n", CheckCounts(3, 0)),
        ("--- FAIL: TestTwo (0.00s)\nFAIL\n", CheckCounts()),
        ("[9,000 bytes left out]\ntest result: ok. 4 passed; 0 failed; 0 ignored\n", CheckCounts()),
        ("All is well.\n", CheckCounts()),
    ],
)
def test_counts_are_read_or_unknown(output, counts):
    assert count_tests(output) == counts


def test_a_report_that_was_too_long_to_count_is_no_weakening():
    before = Outcome(False, {"tests": 4, "skipped": 0, "output": ""})
    after = Outcome(True, {"tests": None, "skipped": None, "output": "[9 characters left out]"})
    assert weakened(before, after) is None
