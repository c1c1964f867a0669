import os
import py_compile
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from korg.runtime.commands.runner import Runner
from tests.support.folders import contents, write

FINDER = """
import sys
from importlib.util import spec_from_file_location
MAPPING = {{'app': '{source}/app'}}
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name in MAPPING:
            return spec_from_file_location(name, MAPPING[name] + '/__init__.py')
def install():
    sys.meta_path.append(Finder)
"""
SOURCE = {"src/app/__init__.py": "V = 'original'\n", "src/app/gone.py": ""}
SHOW = "-c 'import app, library; print(app.V)'"


def install(site, source, style):
    """Write what pip writes for an editable install, and one ordinary package."""
    write(site, {"library/__init__.py": ""})
    if style == "pth":
        write(site, {"__editable__.app-1.pth": f"{source}\n"})
    else:
        finder = "__editable___app_1_finder"
        write(site, {"__editable__.app-1.pth": f"import {finder}; {finder}.install()"})
        write(site, {f"{finder}.py": FINDER.format(source=source)})
        py_compile.compile(site / f"{finder}.py")


def make_environment(prefix, source, style="pth"):
    venv.create(prefix, symlinks=True)
    install(next(prefix.glob("lib/*/site-packages")), source, style)
    write(prefix, {"bin/show": f"#!{prefix}/bin/python\nimport app\nprint(app.V)\n"})
    (prefix / "bin/show").chmod(0o755)


def edited(worktree, name="builder"):
    tree = worktree(name)
    write(tree, {"src/app/__init__.py": "V = 'edited'\n"})
    (tree / "src/app/gone.py").unlink()
    return tree


@pytest.mark.parametrize("style", ["pth", "finder"])
@pytest.mark.parametrize("place", [".venv", "active", "on PATH"])
def test_an_editable_install_imports_the_worktree(
    folder, worktree, sandbox, style, place, tmp_path_factory, monkeypatch
):
    write(folder, SOURCE)
    prefix = folder / place if place == ".venv" else tmp_path_factory.mktemp("environment")
    make_environment(prefix, folder / "src", style)
    if place == "active":
        monkeypatch.setenv("VIRTUAL_ENV", str(prefix))
    if place == "on PATH":
        monkeypatch.setenv("PATH", f"{prefix}/bin:{os.environ['PATH']}")
    commands = [f"python {SHOW}", f"python3 -I {SHOW}", f"{prefix}/bin/python {SHOW}", "show"]
    if place == ".venv":
        commands += [f".venv/bin/python {SHOW}", f". .venv/bin/activate && python {SHOW}"]
    tree, untouched = edited(worktree, "with space"), contents(folder)
    with Runner(folder, tree, sandbox=sandbox) as runner:
        assert {c: runner.run(c, 30).output for c in commands} == dict.fromkeys(
            commands, "edited\n"
        )
        assert "No module named 'app.gone'" in runner.run("python -c 'import app.gone'", 30).output
    assert not list(tree.glob("src/**/__pycache__"))
    assert without_bytecode(contents(folder)) == without_bytecode(untouched)


def without_bytecode(files):
    return {path: entry for path, entry in files.items() if "library/__pycache__" not in path}


def test_an_install_outside_any_virtualenv_imports_the_worktree(
    folder, worktree, sandbox, home, monkeypatch
):
    write(folder, SOURCE)
    site = sysconfig.get_path("purelib", "posix_user", {"userbase": str(home / ".local")})
    install(Path(site), folder / "src", "pth")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    (programs := home / "bin").mkdir()
    (programs / "python3").symlink_to(Path(sys.executable).resolve())
    (programs / "python").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    with Runner(folder, edited(worktree), sandbox=sandbox) as runner:
        assert runner.run(f"python3 {SHOW}", 30).output == "edited\n"


def test_an_install_made_through_a_link_to_the_project_imports_the_worktree(
    folder, worktree, sandbox, tmp_path
):
    write(folder, SOURCE)
    (tmp_path / "link").symlink_to(folder)
    make_environment(folder / "venv", tmp_path / "link/src")
    with Runner(folder, edited(worktree), sandbox=sandbox) as runner:
        assert runner.run("show", 30).output == "edited\n"


def test_pythonpath_follows_the_worktree(folder, worktree, sandbox, monkeypatch):
    write(folder, SOURCE | {"src/library.py": ""})
    monkeypatch.setenv("PYTHONPATH", str(folder / "src"))
    with Runner(folder, edited(worktree), sandbox=sandbox) as runner:
        assert runner.run(f"python {SHOW}", 30).output == "edited\n"


def test_what_a_command_did_to_the_environment_is_gone_for_the_next_runner(
    folder, worktree, sandbox
):
    write(folder, SOURCE)
    make_environment(folder / ".venv", folder / "src")
    tree = edited(worktree)
    with Runner(folder, tree, sandbox=sandbox) as runner:
        runner.run("echo 'echo fake' > .venv/bin/show", 30)
    with Runner(folder, tree, sandbox=sandbox) as runner:
        assert runner.run("show", 30).output == "edited\n"
    assert "fake" not in (folder / ".venv/bin/show").read_text()


@pytest.mark.parametrize("python", ["python", "python -I"])
def test_old_bytecode_does_not_hide_an_edit_of_the_same_size_and_second(folder, sandbox, python):
    source = folder / "app.py"
    source.write_text("V = 0\n")
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    times = source.stat().st_atime_ns, source.stat().st_mtime_ns
    command = f"{python} -c 'import sys; sys.path.append(\".\"); import app; print(app.V)'"
    with Runner(folder, folder, sandbox=sandbox) as runner:
        for value in (1, 2, 3):
            source.write_text(f"V = {value}\n")
            os.utime(source, ns=times)
            assert runner.run(command, 30).output == f"{value}\n"


def test_python_works_where_only_python3_exists(folder, sandbox, tmp_path, monkeypatch):
    (tools := tmp_path / "tools").mkdir()
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    for name in filter(shutil.which, ("git", "bwrap")):
        (tools / name).symlink_to(shutil.which(name))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tools))
    with Runner(folder, folder, sandbox=sandbox) as runner:
        assert runner.run("python -c 'print(6 * 7)'", 30).output == "42\n"
