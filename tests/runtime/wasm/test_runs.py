"""Whole runs in the WASM sandbox, and its compiled Python."""

import shutil

import pytest

from korg.runtime.commands import Runner
from korg.runtime.demo.sample import copy_sample
from korg.runtime.sandbox.wasm import image
from tests.support.folders import write
from tests.support.model_server import ModelServer, call, say
from tests.support.swarm import Swarm

GOAL = "--goal", "Fix the failing test", "--check", "python -m unittest"
SPAWNS = "__import__('subprocess').run('true') and a + b"


@pytest.fixture
def sample(tmp_path, monkeypatch):
    monkeypatch.setenv("KORG_SANDBOX_MODE", "wasm")
    copy_sample("python", project := tmp_path / "sample")
    return project


def scripted(korg, sample, fix, *flags, code):
    edit = call("edit_file", path="math_utils.py", old="a - b", new=fix)
    with ModelServer(Swarm(benjamin=[call("run", command="ls"), edit, say("Done.")])) as server:
        model = "--provider", "ollama", "--model", "scripted", "--base-url", server.url
        done = korg(*GOAL, *model, *flags, cwd=sample, code=code)
        return " ".join((done.stdout + done.stderr).split()), str(server.requests)


def test_the_repair_search_lands_a_fix(korg, sample):
    korg(*GOAL, "--provider", "deterministic", cwd=sample)
    assert "a + b" in (sample / "math_utils.py").read_text()


def test_a_model_is_told_what_runs_and_lands_a_fix(korg, sample):
    _, requests = scripted(korg, sample, "a + b", code=0)
    assert "It runs python, pytest and .wasm programs" in requests
    assert "a + b" in (sample / "math_utils.py").read_text()


def test_a_change_that_it_cannot_check_does_not_land(korg, sample):
    shown, _ = scripted(korg, sample, SPAWNS, "--yes", code=1)
    assert "Nothing landed. The WASM sandbox cannot run the check: it starts a subprocess" in shown
    assert "a - b" in (sample / "math_utils.py").read_text()


def test_a_check_that_it_cannot_run_ends_the_run(korg, sample):
    done = korg(*GOAL[:2], "--check", "make test", "--yes", cwd=sample, code=1)
    assert "cannot run the check: it runs make" in " ".join(done.stderr.split())


def test_bisect_says_what_it_cannot_run(korg, sample):
    korg("exec", "--", "touch", "new", cwd=sample)
    done = korg("bisect", "--", "make", cwd=sample, code=1)
    assert "cannot run the command: it runs make" in " ".join(done.stderr.split())


def test_a_damaged_image_is_compiled_again(folder, tmp_path, monkeypatch, capsys):
    image.ensure_image()
    whole = image.image_folder()
    monkeypatch.setenv("KORG_HOME", str(tmp_path / "other"))
    shutil.copytree(whole, own := image.image_folder())
    with open(own / "python.cwasm", "r+b") as file:
        file.seek(1 << 20)
        file.write(b"damage")
    capsys.readouterr()
    for _ in range(2):
        with Runner(folder, folder, sandbox="wasm") as runner:
            assert runner.run("python -c 'import csv; print(6 * 7)'", 200).output == "42\n"
        [bytecode] = own.glob("bytecode/python/csv.*.pyc")
        bytecode.write_bytes(bytecode.read_bytes()[:40])
    assert capsys.readouterr().err == "Compiling Python for the WASM sandbox, once...\n"


def test_a_library_is_compiled_once_and_long_output_is_whole(folder):
    code = "import sys, tarfile; print('x' * 20000); sys.exit(0)"
    with Runner(folder, folder, sandbox="wasm") as runner:
        assert runner.run(f'python -c "{code}"', 200).output == "x" * 20000 + "\n"
        [bytecode] = image.image_folder().glob("bytecode/python/tarfile.*.pyc")
        first = bytecode.stat().st_ino
        runner.run(f'python -c "{code}"', 200)
    assert bytecode.stat().st_ino == first


def test_a_program_cannot_write_to_the_image(folder):
    paths = ["/python/os.py", "/bytecode/new", "/korg/new", str(image.image_folder() / "checksum")]
    write(folder, {"w.py": "import sys\nopen(sys.argv[1], 'a')\nprint('opened')"})
    with Runner(folder, folder, sandbox="wasm") as runner:
        ran = runner.run("; ".join(f"python w.py {path}" for path in [*paths, "mine"]), 200)
    assert ran.output.count("opened\n") == 1
