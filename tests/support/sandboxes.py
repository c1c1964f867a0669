"""The sandbox back ends that work on this machine."""

import os
import shutil
import sys
from pathlib import Path

from korg.home import korg_home
from korg.runtime.sandbox import BACKENDS, backend_named


def works(name):
    return name in BACKENDS and backend_named(name).obstacle() is None


def usual_sandbox():
    """The name of the back end that `auto` takes for any project, or None."""
    return next((n for n in BACKENDS if backend_named(n).runs_programs and works(n)), None)


# A seccomp filter that answers landlock_create_ruleset as a kernel without Landlock does.
_AS_ON_AN_OLD_KERNEL = """
import ctypes, errno, struct, sys

sys.modules["wasmtime"] = None
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444)]
steps += [(6, 0, 0, 0x50000 | errno.ENOSYS), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, word(1), word(0), word(0), word(0)) == 0  # PR_SET_NO_NEW_PRIVS
assert prctl(22, word(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
"""


def without_any_sandbox(top):
    """The variables under which korg finds no bubblewrap, no Landlock and no wasmtime."""
    (programs := top / "bin").mkdir()
    for name in ("git", "bash"):
        (programs / name).symlink_to(shutil.which(name))
    (top / "sitecustomize.py").write_text(_AS_ON_AN_OLD_KERNEL)
    return {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{programs}", "PYTHONPATH": str(top)}


def lend_wasm_image():
    """Give this test's korg home the compiled Python, which all tests and later runs share."""
    shared = Path(__file__).parents[2] / ".venv" / "wasm-image"
    shared.mkdir(parents=True, exist_ok=True)
    (cache := korg_home() / "cache").mkdir(parents=True, exist_ok=True)
    (cache / "wasm").symlink_to(shared)
