"""`pip install` needs no compiler on the systems and Pythons that the manual names.

pip takes the newest version even if that is only source, and its platform flags neither allow
source nor change environment markers. So uv, which does both, chooses the versions as pip would on
that system, and pip must then find a wheel of each.
"""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(
        "KORG_TEST_INSTALLERS" not in os.environ,
        reason="needs the package index, and KORG_TEST_INSTALLERS to name the folder of uv and pip",
    ),
]

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
REQUIRED = [*PROJECT["dependencies"], *EXTRAS["wasm"], *EXTRAS["cluster"]]
LISTED = [line.split()[-1] for line in PROJECT["classifiers"] if "Python :: 3." in line]


def mac(version, chip):
    triple = f"{chip.replace('arm64', 'aarch64')}-apple-darwin"
    return triple, [f"macosx_{version}_0_{chip}"], {"MACOSX_DEPLOYMENT_TARGET": f"{version}.0"}


def linux(glibc, chip):
    # pip does not add the older tags by itself.
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, glibc + 1))]
    return f"{chip}-manylinux_2_{glibc}", [f"{tag}_{chip}" for tag in tags], {}


# Each has uv's name for it, pip's tags, and variables for uv.
SYSTEMS = {
    "macos13-arm": mac(13, "arm64"),
    "macos13-intel": mac(13, "x86_64"),
    "macos15-arm": mac(15, "arm64"),
    "macos15-intel": mac(15, "x86_64"),
    "glibc2.28-arm": linux(28, "aarch64"),
    "glibc2.28-intel": linux(28, "x86_64"),
    "glibc2.39-intel": linux(39, "x86_64"),
    "windows-arm": ("aarch64-pc-windows-msvc", ["win_arm64"], {}),
    "windows-intel": ("x86_64-pc-windows-msvc", ["win_amd64"], {}),
}
OLDEST = ("macos13-arm", "macos13-intel", "glibc2.28-arm", "glibc2.28-intel")
PROMISED = [(system, python) for system in OLDEST for python in LISTED]
PROMISED += [(system, "3.15") for system in ("macos15-arm", "macos15-intel", "glibc2.39-intel")]


@pytest.fixture
def install(tmp_path):
    """Gives pip's complaint about an install on another system, or nothing."""
    tools = Path(os.environ["KORG_TEST_INSTALLERS"])
    caches = {f"{tool}_CACHE_DIR": str(tools.parent / "cache" / tool) for tool in ("UV", "PIP")}

    def run(requirements, system, python):
        triple, tags, variables = SYSTEMS[system]
        env = os.environ | caches | variables
        how = {"cwd": tmp_path, "env": env, "capture_output": True, "text": True}
        choose = [tools / "uv", "pip", "compile", "-", "--format=pylock.toml"]
        choose += [f"--python={tools / 'python'}", f"--python-platform={triple}"]
        choose += [f"--python-version={python}"]
        chosen = subprocess.run(choose, input="\n".join(requirements), **how)
        assert chosen.returncode == 0, chosen.stderr
        compiled = [
            f"{package['name']}=={package['version']}"
            for package in tomllib.loads(chosen.stdout)["packages"]
            if not any(w["url"].endswith("-none-any.whl") for w in package.get("wheels", ()))
        ]
        fetch = [tools / "python", "-m", "pip", "install", "--dry-run", "--ignore-installed"]
        fetch += ["--no-deps", "--only-binary=:all:", f"--python-version={python}"]
        done = subprocess.run([*fetch, *(f"--platform={tag}" for tag in tags), *compiled], **how)
        return done.stderr if done.returncode else None

    return run


@pytest.mark.parametrize(("system", "python"), PROMISED)
def test_korg_and_its_extras_have_wheels(install, system, python):
    assert install(REQUIRED, system, python) is None


@pytest.mark.parametrize("system", ["windows-arm", "windows-intel"])
@pytest.mark.parametrize("python", [LISTED[0], "3.15"])
def test_korg_installs_on_windows_to_say_that_it_needs_wsl(install, system, python):
    assert install(PROJECT["dependencies"], system, python) is None


def test_newer_source_is_noticed_beside_an_older_wheel(install):
    assert install(["google-re2<=1.1.20251105"], "macos13-arm", "3.12") is None
    complaint = install(["google-re2<=1.1.20261208"], "macos13-arm", "3.12")
    assert "No matching distribution found for google-re2==1.1.20261208" in complaint


def test_markers_are_those_of_the_other_system(install):
    needed = ["brotli", "cryptography==51.0.1; sys_platform == 'darwin'"]
    assert install(needed, "glibc2.28-intel", "3.12") is None
    assert "cryptography==51.0.1" in install(needed, "macos13-intel", "3.12")
