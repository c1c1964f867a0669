import pytest

from korg.runtime.checks.failures import BROKEN, UNCOUNTED, badness, failing_tests
from korg.runtime.protocol.session import Outcome
from tests.support.duties import UNITTEST, unit_test
from tests.support.folders import write
from tests.support.programs import skip_without
from tests.support.sessions import toolbox

PYTHON = {"test_a.py": unit_test("math", "0", "1", "1 / 0")}
NODE = {
    "a.test.js": "const test = require('node:test');\ntest('a b', () => { throw 1 });\n"
    "test('ok', () => {});\ntest('c', () => { throw 1 });\n"
}
RUST = {
    "src/lib.rs": "#[test] fn a() { panic!() }\n#[test] fn ok() {}\n#[test] fn c() { panic!() }\n",
    "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n',
}
GO = (
    "--- FAIL: TestA (0.00s)\n    a_test.go:6: no\n--- FAIL: TestC (0.01s)\nFAIL\nFAIL\ta\t0.002s\n"
)
JEST = (
    "FAIL ./a.test.js\n  ● sum \u203a adds\n\n  ● Console\n\n  ● c\n\n"
    "Tests:       2 failed, 1 passed, 3 total\n"
)


def check(folder, command, seconds=120):
    with toolbox(folder, command) as tools:
        return tools.run("check", {}, seconds)


def failed(output):
    return Outcome(False, {"check": "failed", "output": output})


@pytest.mark.parametrize(
    ("command", "files", "names"),
    [
        (
            "python -m pytest -q --color=yes",
            PYTHON,
            ["test_a.py::T::test_0", "test_a.py::T::test_2"],
        ),
        (UNITTEST, PYTHON, ["test_a.T.test_0", "test_a.T.test_2"]),
        ("node --test --test-reporter=tap", NODE, ["a b", "c"]),
        ("node --test --test-reporter=spec", NODE, ["a b", "c"]),
        ("cargo test --offline --lib", RUST, ["a", "c"]),
    ],
)
def test_real_runners_are_counted_and_a_broken_build_is_worse(folder, command, files, names):
    skip_without(command)
    write(folder, files)
    outcome = check(folder, command)
    assert (sorted(failing_tests(outcome.result["output"])), badness(outcome)) == (names, 2)
    write(folder, {next(iter(files)): "((("})
    assert badness(check(folder, command)) == BROKEN


def test_go_and_jest_output():
    assert failing_tests(GO) == ["TestA", "TestC"]
    assert failing_tests(JEST) == ["sum \u203a adds", "c"]
    assert badness(failed(GO)) == badness(failed(JEST)) == 2
    assert badness(failed("FAIL\ta [build failed]\n")) == BROKEN
    assert badness(failed("  ● Test suite failed to run\n")) == BROKEN


def test_the_summary_counts_where_names_were_clipped():
    assert badness(failed("FAILED t.py::a[x - y] - no\n300 failed, 2 passed in 1.20s\n")) == 300


def test_what_cannot_be_counted_is_worse_than_any_count(folder):
    assert badness(check(folder, "true")) == 0
    assert badness(check(folder, "false")) == UNCOUNTED
    assert badness(check(folder, "sleep 5", 0.2)) == badness(check(folder, None)) == BROKEN
