import os
import shutil
from functools import partial

import pytest

from korg.doctor import examine
from korg.history.project.projects import project_at
from korg.home import user_config_dir
from korg.settings import load_settings
from tests.support.folders import write
from tests.support.histories import edit, session


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch):
    """The only folder on PATH, so that no agent or sandbox of this machine is found."""
    (path := tmp_path / "bin").mkdir()
    for name in ("git", "sh", "touch", "true", "sleep", "cat", "env"):
        (path / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("REAL_PATH", os.environ["PATH"])
    monkeypatch.setenv("PATH", str(path))
    return path


@pytest.fixture
def configure():
    return lambda text: write(user_config_dir(), {"korg.toml": text})


@pytest.fixture
def store(folder):
    """The store of a project with one recorded edit."""
    with session(folder) as recorder:
        edit(recorder, {"src/a.py": "one\n"})
        return recorder.project.path


@pytest.fixture
def found(folder):
    """The findings of one check, which must have the given states."""

    def run(check, *states, **flags):
        project = project_at(folder)
        every = list(examine(folder, project, partial(load_settings, folder, **flags)))
        if project:
            project.__exit__()
        assert all(bool(each.mend) == (each.state != "ok") for each in every), every
        wanted = [each for each in every if f"{each.area} {each.check}" == check]
        assert tuple(each.state for each in wanted) == states, wanted
        return " ".join(f"{each.detail} {each.mend or ''}" for each in wanted)

    return run
