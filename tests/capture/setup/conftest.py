import pytest


@pytest.fixture(autouse=True)
def programs(home, monkeypatch):
    """The only folder on PATH, so that no client of this machine is found."""
    (home / "bin").mkdir()
    monkeypatch.setenv("PATH", str(home / "bin"))
    return home / "bin"
