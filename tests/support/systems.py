"""What tests can count on under Linux, but not under macOS."""

import os
import sys

import pytest

LINUX = sys.platform == "linux"
HAS_PROC = os.path.exists("/proc/self")
# For a file's name: a byte that is not UTF-8, or a mere accent where the disk would refuse that.
ODD_BYTE = "\udcff" if LINUX else "ÿ"


def needs_linux(reason):
    return pytest.mark.skipif(not LINUX, reason=f"needs Linux, for {reason}")


needs_proc = pytest.mark.skipif(not HAS_PROC, reason="needs /proc")
needs_byte_names = needs_linux("file names that are not UTF-8")
