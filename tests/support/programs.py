"""Skipping a test whose program is not installed."""

import shutil

import pytest


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def skip_without(command):
    if not shutil.which(program := command.split()[0]):
        pytest.skip(f"{program} is not installed")
