import json
import venv

import pytest

from korg.runtime.checks.detect import detect_check
from korg.runtime.checks.run import run_check
from korg.runtime.commands.runner import Runner
from tests.support.folders import write
from tests.support.programs import skip_without
from tests.support.sandboxes import usual_sandbox

BARE = "def test_sum():\n    assert 1 + 1 == SUM\n"
CASE = "import unittest\nclass T(unittest.TestCase):\n    def test_sum(self):\n"
CASE += "        self.assertEqual(1 + 1, SUM)\n"
SKIPPED = CASE.replace("class", "@unittest.skip('later')\nclass")
CARGO = {"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n'}
NPM = {"package.json": "\ufeff" + json.dumps({"scripts": {"test": "node --test"}})}
GO = {"go.mod": "module a\ngo 1.18\n", "a.go": "package a\n"}
GO_TEST = 'package a\nimport "testing"\nfunc TestSum(t *testing.T) { if 1+1 != SUM { t.Fail() } }\n'
UNITTEST, PYTEST = "python -m unittest", "python -m pytest -q"


def check(folder, command, timeout=120):
    with Runner(folder, folder, sandbox=usual_sandbox()) as runner:
        return run_check(runner, command, timeout)


def detects_and_judges(folder, files, command):
    write(folder, files)
    assert detect_check(folder) == command
    skip_without(command)
    for total, verdict in (("2", "passed"), ("3", "failed")):
        write(folder, {path: text.replace("SUM", total) for path, text in files.items()})
        result = check(folder, command)
        assert result.verdict == verdict, result.output


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"tests/test_a.py": BARE}, PYTEST),
        ({"tests/test_a.py": CASE, "pytest.ini": "[pytest]\naddopts = -q"}, PYTEST),
        ({"tests.py": CASE}, UNITTEST),
        (CARGO | {"src/lib.rs": "#[test] fn sum() { assert_eq!(1 + 1, SUM); }"}, "cargo test"),
        (NPM | {"a.test.js": "require('assert').equal(1 + 1, SUM)"}, "npm test"),
        (GO | {"a_test.go": GO_TEST}, "go test ./..."),
        ({"Makefile": "test := 1\nlint check:\n\t[ 2 = SUM ]\n"}, "make check"),
    ],
)
def test_the_detected_check_tells_right_from_wrong(folder, files, command):
    detects_and_judges(folder, files, command)


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"test_a.py": CASE}, UNITTEST),
        ({"tests/test_a.py": CASE, "tests/__init__.py": ""}, UNITTEST),
        ({"tests/test_a.py": CASE}, f"{UNITTEST} discover -s tests"),
        ({"tests/unit/a_test.py": CASE}, f"{UNITTEST} discover -s tests/unit -p '*_test.py'"),
    ],
)
def test_unittest_is_chosen_where_pytest_is_not_installed(folder, files, command):
    venv.create(folder / ".venv", symlinks=True)
    detects_and_judges(folder, files, command)


def test_tests_that_need_a_missing_pytest_are_unavailable_and_not_half_run(folder):
    venv.create(folder / ".venv", symlinks=True)
    write(folder, {"test_a.py": BARE, "test_b.py": CASE.replace("SUM", "2")})
    result = check(folder, detect_check(folder))
    assert result.verdict == "unavailable"
    assert "No module named pytest" in result.output


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": "", "tests/test_a.py": "# later"},
        {"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\" && exit 1"}}'},
        {"package.json": "[not json"},
        CARGO | {"src/lib.rs": ""},
        GO,
        {"Makefile": ".PHONY: test\nbuild:\n\ttrue\n"},
        {"env/pyvenv.cfg": "", "env/lib/test_a.py": BARE},
    ],
)
def test_a_project_without_tests_has_no_check(folder, files):
    write(folder, files)
    assert detect_check(folder) is None


@pytest.mark.parametrize(
    ("files", "command", "reason"),
    [
        ({}, PYTEST, "no tests"),
        ({}, UNITTEST, "no tests"),
        ({"test_a.py": SKIPPED}, PYTEST, "no tests"),
        ({"test_a.py": SKIPPED}, UNITTEST, "no tests"),
        ({"test_a.py": "import os; os._exit(0)"}, PYTEST, "without reporting"),
        ({"test_a.py": "import os; os._exit(0)"}, UNITTEST, "without reporting"),
        (CARGO | {"src/lib.rs": ""}, "cargo test", "no tests"),
        (NPM, "npm test", "no tests"),
        (GO, "go test ./...", "no tests"),
        ({"Makefile": "", "test/a": ""}, "make test", "no tests"),
        ({"Makefile": "test:\n\tno-such-runner\n"}, "make test", "not installed"),
        ({}, "env no-such-runner", "not installed"),
    ],
)
def test_a_check_that_tests_nothing_is_unavailable(folder, files, command, reason):
    skip_without(command)
    write(folder, files)
    result = check(folder, command)
    assert result.verdict == "unavailable", result.output
    assert reason in result.output.splitlines()[-1]


@pytest.mark.parametrize("command", [None, " "])
def test_no_command_is_unavailable(folder, command):
    assert check(folder, command).verdict == "unavailable"


@pytest.mark.parametrize("command", [PYTEST, UNITTEST])
def test_a_broken_import_is_a_failure(folder, command):
    write(folder, {"test_a.py": "import missing_module"})
    assert check(folder, command).verdict == "failed"


def test_running_out_of_time_is_a_failure(folder):
    result = check(folder, "sleep 60", timeout=0.2)
    assert (result.verdict, result.timed_out, result.result["exit_code"]) == ("failed", True, None)
    assert "time limit of 0.2 s" in result.output


@pytest.mark.parametrize(("total", "verdict"), [("2", "passed"), ("3", "failed")])
def test_a_pipe_does_not_hide_a_failure(folder, total, verdict):
    skip_without("bash")
    write(folder, {"test_a.py": CASE.replace("SUM", total)})
    assert check(folder, f"{UNITTEST} 2>&1 | tail -20").verdict == verdict
