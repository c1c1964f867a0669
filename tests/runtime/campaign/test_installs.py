"""A builder installs packages, from a file server of the test's own."""

import io
import json
import shutil
import tarfile
import threading
import venv
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from korg.home import user_config_dir
from korg.policy import Rules
from korg.runtime.commands import Runner
from korg.settings import Policy
from tests.support.folders import contents, write
from tests.support.model_server import call
from tests.support.projects import FIXED
from tests.support.swarm import Swarm, writes

INSTANT = ("--mode", "instant")


def allow(sandbox):
    policy = f'[policy]\nnetwork = "allow"\nsandbox = "{"require" if sandbox else "off"}"\n'
    write(user_config_dir(), {"korg.toml": policy})


@pytest.fixture
def index(tmp_path):
    (served := tmp_path / "served").mkdir()
    with zipfile.ZipFile(served / "adder-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("adder.py", "def plus(a, b): return a + b\n")
        about = {"METADATA": "Metadata-Version: 2.1\nName: adder\nVersion: 1.0\n", "RECORD": ""}
        about["WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        for name, text in about.items():
            wheel.writestr(f"adder-1.0.dist-info/{name}", text)
    with tarfile.open(served / "adder.tgz", "w:gz") as archive:
        manifest = json.dumps({"name": "adder", "version": "1.0.0"})
        for name, text in {"package.json": manifest, "index.js": "exports.five = 5"}.items():
            (entry := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    handler = partial(SimpleHTTPRequestHandler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_what_pip_installs_serves_the_check_and_stays_out_of_the_virtualenv(
    campaign, korg, folder, index, sandbox
):
    allow(sandbox)
    venv.create(folder / ".venv", system_site_packages=True, symlinks=True)
    before = contents(folder / ".venv")
    install = f".venv/bin/python -m pip install --no-index -f {index} adder"
    code = "from adder import plus as add\n"
    swarm = Swarm(benjamin=[call("run", command=install, network=True), *writes({"calc.py": code})])
    check = "PYTHONPATH=. python -c 'from calc import add; assert add(2, 3) == 5'"
    report = campaign(swarm, *INSTANT, check=("--check", check))
    assert (folder / "calc.py").read_text() == code
    assert "`pip install adder==1.0`" in " ".join(report["warnings"])
    assert contents(folder / ".venv") == before
    assert "did not diverge" in korg("replay", code=1).stdout


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_what_npm_installs_serves_the_check_and_stays_out_of_node_modules(
    campaign, folder, index, sandbox
):
    allow(sandbox)
    old = {"node_modules/old/package.json": '{"name": "old", "version": "1.0.0"}'}
    write(folder, old | {"package.json": '{"dependencies": {"old": "1.0.0"}}'})
    before = contents(folder / "node_modules")
    install = f"npm install --no-audit --registry {index} {index}/adder.tgz"
    swarm = Swarm(benjamin=[call("run", command=install), *writes({"a.js": "require('adder')"})])
    report = campaign(swarm, *INSTANT, check=("--check", "node a.js"))
    assert "adder" in (folder / "package.json").read_text()
    assert "`npm install adder@1.0.0`" in " ".join(report["warnings"])
    assert contents(folder / "node_modules") == before


def test_a_clone_cannot_allow_the_network_and_both_are_told_why(campaign, folder, index):
    write(folder, {"korg.toml": '[policy]\nnetwork = "allow"\n'})
    install = call("run", command=f"pip install -i {index} adder")
    swarm = Swarm(benjamin=[install, *writes({"calc.py": FIXED})])
    report = campaign(swarm, *INSTANT)
    for told in (swarm.told("benjamin")[1], " ".join(report["warnings"])):
        assert "needs the network, and nobody could be asked" in told
        assert 'network = "allow"' in told


@pytest.mark.parametrize("place", ["worktree", "in place"])
def test_a_script_without_the_sandbox_leaves_the_users_packages(folder, worktree, index, place):
    venv.create(folder / ".venv", system_site_packages=True, symlinks=True)
    [site] = folder.glob(".venv/lib/*/site-packages")
    old = {"METADATA": "Name: adder\nVersion: 0.1\n", "RECORD": "adder.py,,\n"}
    write(site, {"adder.py": "old = 1\n"} | {f"adder-0.1.dist-info/{k}": old[k] for k in old})
    script = f".venv/bin/python -m pip install --no-index -f {index} -U adder"
    write(folder, {"deps.sh": script, ".gitignore": ".venv\n"})
    before = contents(folder / ".venv")
    with Runner(folder, worktree() if place == "worktree" else folder, sandbox=None) as runner:
        ran = runner.run_for_model("sh deps.sh", 60, Rules(Policy()))
        assert runner.installed() == ["pip install adder==1.0"], ran.output
        assert runner.run("python -c 'from adder import plus'", 60).exit_code == 0
    assert contents(folder / ".venv") == before


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_what_a_script_installs_with_npm_is_kept_for_the_run(folder, worktree, index):
    install = f"npm install --no-audit --registry {index} {index}/adder.tgz"
    write(folder, {"package.json": "{}", "deps.sh": install})
    with Runner(folder, worktree(), sandbox=None) as runner:
        runner.run_for_model("sh deps.sh", 60, Rules(Policy()))
        assert runner.installed() == ["npm install adder@1.0.0"]


def test_what_a_clusters_worker_installs_serves_the_check(campaign, folder, index):
    allow(sandbox=None)
    install = call("run", command=f"python -m pip install --no-index -f {index} adder")
    code = "from adder import plus as add\n"
    campaign(Swarm(benjamin=[install, *writes({"calc.py": code})]), *INSTANT, "--cluster", "local")
    assert (folder / "calc.py").read_text() == code
