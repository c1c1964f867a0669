"""What the WASM sandbox runs, and that what it cannot run is neither a pass nor a failure."""

import platform
import sys
import sysconfig
import venv

import pytest

from korg.history.events import CheckResult
from korg.runtime.checks import run_check, sandbox_refusal
from korg.runtime.commands import Runner
from tests.support.folders import write

CASE = "import unittest\n\nclass T(unittest.TestCase):\n    def test_it(self):\n        {}\n"
FIXTURES = """
import asyncio, gzip, logging, os, shutil, sqlite3, zoneinfo, pytest, app

def test_fixtures(tmp_path, capsys, caplog, monkeypatch, answer):
    (tmp_path / "a").write_text("x")
    shutil.copy(tmp_path / "a", tmp_path / "b")
    monkeypatch.chdir(tmp_path)
    print(open("b").read())
    logging.warning("careful")
    assert (capsys.readouterr().out, caplog.messages, answer) == ("x\\n", ["careful"], app.V)

def test_library():
    assert asyncio.run(asyncio.sleep(0.01, 7)) == 7
    assert gzip.decompress(gzip.compress(b"a")) == b"a"
    assert sqlite3.connect(":memory:").execute("select 1").fetchone() == (1,)
    assert zoneinfo.ZoneInfo("Europe/Paris")
    with pytest.raises(RecursionError):
        (endless := lambda: endless())()

def test_wrong():
    assert app.V == 0
"""
CONFTEST = "import pytest\n\n@pytest.fixture\ndef answer():\n    return 42\n"
WITH_FALLBACK = "try:\n    from . import _fast\nexcept ImportError:\n    pass\nV = 1\n"
WITHOUT = "try:\n    from . import _fast\nexcept ImportError:\n    raise ImportError('broken')\n"


@pytest.fixture
def check(folder):
    venv.create(folder / ".venv", symlinks=True)
    packages = {"app.pth": f"{folder}/src\n", "pytest.pth": sysconfig.get_path("purelib")}
    packages |= {"either/__init__.py": WITH_FALLBACK, "native/__init__.py": WITHOUT}
    packages |= {f"{name}/_fast.abi3.so": "" for name in ("either", "native")}
    write(next(folder.glob(".venv/lib/*/site-packages")), packages)
    with Runner(folder, folder, sandbox="wasm") as runner:
        yield lambda command, seconds=200: run_check(runner, command, seconds)


def test_pytest_runs_with_its_fixtures_and_names_each_test(folder, check):
    write(folder, {"src/app/__init__.py": "V = 42\n", "tests/conftest.py": CONFTEST})
    write(folder, {"tests/test_app.py": FIXTURES})
    done = check("pytest -q")
    result = done.result_as(CheckResult)
    assert (done.verdict, result.failed_tests) == ("failed", "tests/test_app.py::test_wrong")
    assert result.tests == 3, done.output
    assert check("python -m pytest -q -k 'not wrong' tests/*.py").verdict == "passed"


@pytest.mark.parametrize(
    "command",
    [
        "X=1 .venv/bin/python -m unittest discover -s tests",
        "export X=1; cd tests && python3 -B -m unittest test_a 2>&1",
        "python -c 'exit(3)' || env X=1 uv run python tests/test_a.py",
        "python -c 'import either' && X=${Y:-1} python - <<'E'\nimport os\nos.environ['X']\nE",
    ],
)
def test_the_usual_forms_pass(folder, check, command):
    test = CASE.format("import os; assert os.environ['X'] == '1'")
    write(folder, {"tests/test_a.py": f"{test}\nif __name__ == '__main__':\n    unittest.main()\n"})
    done = check(command)
    assert done.verdict == "passed", done.output


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import subprocess; subprocess.run(['true'])", "subprocess"),
        ("import os; os.system('true')", "os.system"),
        ("from os import fork", "os.fork"),
        ("import threading; threading.Thread().start()", "thread"),
        ("import socket; socket.socket()", "socket"),
        ("import native", "C extension native._fast"),
        ("import either; either._fast", "either._fast"),
        ("import ctypes", "_ctypes"),
        ("import hashlib; hashlib.scrypt", "hashlib.scrypt"),
        ("import os; os.symlink('/tmp/a', 'b')", "link"),
        ("import pathlib; pathlib.Path('test_a.py').chmod(0)", "permissions"),
        ("import os; os.stat('.').st_mode", "mode"),
        ("import shutil; shutil.which('git')", "the program git"),
    ],
)
def test_what_it_lacks_is_unavailable_though_the_test_swallows_it(folder, check, code, reason):
    write(folder, {"test_a.py": CASE.format(f"try: {code}\n        except BaseException: pass")})
    done = check("python -m unittest || true")
    assert done.verdict == "unavailable", done.output
    assert reason in sandbox_refusal(done)


@pytest.mark.parametrize(
    "test", ["def test_b():\n    pytest.importorskip('native')", "def test_b(capfd): pass"]
)
def test_pytest_cannot_skip_or_fail_over_a_lack(folder, check, test):
    write(folder, {"test_a.py": f"import pytest\ndef test_a(): pass\n{test}\n"})
    done = check("pytest -q")
    assert sandbox_refusal(done), done.output
    assert (done.verdict, done.result_as(CheckResult).passed_tests) == ("unavailable", "")


def test_a_plugin_may_probe_for_a_program_as_it_is_set_up(folder, check):
    probe = "import subprocess\ndef pytest_addoption():\n"
    probe += " try: subprocess.run('git')\n except OSError: 0"
    write(next(folder.glob(".venv/lib/*/site-packages")), {"probing.py": probe})
    write(folder, {"test_a.py": "def test_a(): pass"})
    assert check("pytest -q -p probing").verdict == "passed"


def test_a_projects_module_wins_over_one_that_is_built_in(folder, check):
    write(folder, {"queue.py": "V = 1", "code.py": "V = 1"})
    write(folder, {"test_a.py": CASE.format("import code, queue; code.V, queue.V")})
    assert check("python -m unittest").verdict == "passed"


@pytest.mark.parametrize("code", ["import mispelt", "import os; os.mispelt", "import winreg"])
def test_the_codes_own_bug_is_a_failure(folder, check, code):
    write(folder, {"test_a.py": CASE.format(code)})
    assert check("python -m unittest").verdict == "failed"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("make test", "runs make"),
        ("pytest | tail", "a pipe"),
        ("pytest > log", "redirection"),
        ("pytest $(ls)", "expansion"),
        ("for a in b; do pytest; done", "for statement"),
        ("cd .. && pytest", "outside the project"),
        ("pytest 'open", "not a shell command"),
    ],
)
def test_another_program_or_shell_feature_is_unavailable(check, command, reason):
    done = check(command)
    assert done.verdict == "unavailable"
    assert reason in sandbox_refusal(done)


@pytest.mark.parametrize("code", ["import time; time.sleep(600)", "while True: pass"])
def test_time_is_limited(check, code):
    assert check(f"python -c '{code}'", seconds=2).timed_out


def test_memory_is_limited(check):
    done = check("python -c 'kept = [bytes(800 << 20) for _ in range(3)]'")
    assert "more memory" in sandbox_refusal(done)


@pytest.mark.parametrize(
    ("code", "reason"), [("len(range(2**40))", "64-bit"), ("open('/etc/hosts')", "/etc/hosts")]
)
def test_a_test_does_not_fail_over_a_limit_of_the_sandbox(folder, check, code, reason):
    write(folder, {"test_a.py": CASE.format(code)})
    assert reason in sandbox_refusal(check("python -m unittest"))


def test_a_test_for_this_system_is_not_skipped(folder, check):
    here = f"(sys.platform, platform.system()) == {(sys.platform, platform.system())}"
    test = CASE.format(f"self.fail(platform.platform()) if {here} else self.skipTest('elsewhere')")
    write(folder, {"test_a.py": f"import platform, sys\n{test}"})
    assert "FAILED (failures=1)" in check("python -m unittest").output


def test_what_it_lacks_can_be_mocked_but_not_called(folder, check):
    code = "import os, unittest.mock as m\n        with m.patch('os.system'): os.system('')"
    write(folder, {"test_a.py": CASE.format(code)})
    assert check("python -m unittest").verdict == "passed"
    write(folder, {"test_a.py": CASE.format(code + "\n        os.system('')")})
    assert check("python -m unittest").verdict == "unavailable"


def test_a_project_for_another_python_is_unavailable(folder, check):
    write(folder, {"pyproject.toml": "\ufeff[project]\r\nrequires-python = '<3.13'"})
    assert "requires Python <3.13" in sandbox_refusal(check("python -m unittest"))
