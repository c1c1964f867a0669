"""Every test runs in a scratch HOME and KORG_HOME, with none of the user's settings or keys."""

import gc
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.folders import git
from tests.support.forks import can_fork, run_forked
from tests.support.mac_disk import mac_disk

settings.register_profile(
    "korg", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("korg")

INHERITED = ("KORG_", "GIT_", "XDG_", "OPENAI_", "ANTHROPIC_", "GROK_", "OLLAMA_", "XAI_")
INHERITED += ("CLAUDE", "CODEX_", "GEMINI_", "SSH_", "PYTEST_ADDOPTS")
KEPT = ("KORG_TEST_",)

# A suite started with `&` ignores SIGINT, and so would each korg that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

# With the whole product imported, each full collection of garbage walks a very large heap.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def no_ollama():
    """An address of the suite's own, which refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch, no_ollama):
    for name in os.environ:
        if name.startswith(INHERITED) and not name.startswith(KEPT):
            monkeypatch.delenv(name)
    for name in ("FORCE_COLOR", "NO_COLOR", "COLUMNS", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    # rustup finds its toolchains through HOME.
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")))
    scratch = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(scratch))
    monkeypatch.setenv("KORG_HOME", str(scratch / ".korg"))
    monkeypatch.setenv("KORG_DEBUG", "1")
    # A run without a model looks for Ollama, and must not find the developer's.
    monkeypatch.setenv("OLLAMA_HOST", no_ollama)
    # A resident recorder would outlive its test. Its own tests turn it on.
    monkeypatch.setenv("KORG_RESIDENT", "0")
    # The scripted projects are tiny, and most campaigns on them are meant to meet every persona.
    monkeypatch.setenv("KORG_PLANNING", "always")
    # The repair search would mend what a scripted model is meant to fail at. Its tests turn it on.
    monkeypatch.setenv("KORG_REPAIR_SECONDS", "0")
    # A project's pytest would load this suite's plugins, which takes longer than its tests.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return scratch


@pytest.fixture(autouse=True)
def plain_syncs(monkeypatch):
    """Tests watch and fail `os.fsync`, on a Mac too. test_durable.py covers the drive's flush."""
    monkeypatch.setattr("korg.durable._FLUSH", None)


@pytest.fixture
def folder(tmp_path):
    """An empty project folder without git."""
    path = tmp_path / "project"
    path.mkdir()
    return path


@pytest.fixture(scope="session")
def _mac_disk(tmp_path_factory):
    with mac_disk(tmp_path_factory.mktemp("mac")) as disk:
        yield disk


@pytest.fixture
def mac(_mac_disk):
    """An empty folder on a disk that ignores letter case and Unicode form."""
    return Path(tempfile.mkdtemp(dir=_mac_disk))


@pytest.fixture
def repo(folder):
    """An empty git repository."""
    git(folder, "init", "-b", "main")
    return folder


@pytest.fixture
def korg(folder):
    """Run the real command, by default in the project folder. `code` is the exit code expected."""

    def run(*args, code=0, cwd=folder, env=None, input=""):
        words = [str(arg) for arg in args]
        if env is None or (env and can_fork(env)):
            done = run_forked(words, cwd, input, env)
        else:
            # Some variables count only when the interpreter starts.
            done = subprocess.run(
                [sys.executable, "-P", "-m", "korg", *words],
                cwd=cwd,
                env=os.environ | env,
                input=input,
                capture_output=True,
                text=True,
            )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def public_data():
    """The public test files of korg 0.1, which are not part of this repository."""
    if "KORG_TEST_DATA" not in os.environ:
        pytest.skip("KORG_TEST_DATA does not name the folder of public test files")
    return Path(os.environ["KORG_TEST_DATA"])
