"""A project's korg.toml that its user has accepted."""

from korg.settings import accept, load_settings
from tests.support.folders import write


def write_accepted(folder, files):
    write(folder, files)
    accept(load_settings(folder))
