"""Compiles Python for wasmtime once, and keeps it in korg's home, which no sandbox can write."""

import functools
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from korg.durable import Lock, make_folder, replace_file
from korg.errors import KorgError
from korg.home import korg_home
from korg.runtime.sandbox.wasm.layout import GUEST
from korg.text import one_line

_SOURCES = ("image.py", "world.wit")
_TITLE = "Compiling Python for the WASM sandbox, once"
# Each is a process of its own, which Ctrl-C ends at once.
_STEPS = (
    "import componentize_py, sys\n"
    "sys.argv[1:] = '-d world.wit -w guest componentize image -o python.wasm'.split()\n"
    "componentize_py.script()",
    "import pathlib, wasmtime, wasmtime.component as component\n"
    "python = component.Component.from_file(wasmtime.Engine(), 'python.wasm')\n"
    "pathlib.Path('python.cwasm').write_bytes(python.serialize())",
)
_CHECKSUM = "checksum"


def image_folder() -> Path:
    return korg_home().resolve() / "cache" / "wasm" / _key()


def ensure_image() -> None:
    """Compile unless the image is there and whole. A crash leaves one that is built again."""
    image = image_folder()
    if _is_whole(image):
        return
    make_folder(image.parent)
    with Lock(image.parent).held():
        if _is_whole(image):
            return
        shutil.rmtree(image, ignore_errors=True)
        (image / "bytecode").mkdir(parents=True)
        _compile(image)
        replace_file(image / _CHECKSUM, _checksum(image))


@functools.cache
def _key() -> str:
    # Machine code suits only a processor like the one that compiled it, and homes may be shared.
    parts = [(GUEST / name).read_text() for name in _SOURCES] + [sys.platform, _processor()]
    digest = hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]
    return f"{version('wasmtime')}-{version('componentize-py')}-{digest}"


def _processor() -> str:
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return platform.machine()


def _is_whole(image: Path) -> bool:
    try:
        return (image / _CHECKSUM).read_bytes() == _checksum(image)
    except OSError:
        return False


def _checksum(image: Path) -> bytes:
    total = zlib.crc32((image / "python.cwasm").read_bytes())
    for folder, _, names in sorted(os.walk(image / "python")):
        for name in sorted(names):
            with open(f"{folder}/{name}", "rb") as file:
                total = zlib.crc32(file.read(), total)
    return b"%d" % total


def _compile(image: Path) -> None:
    for name in _SOURCES:
        shutil.copy(GUEST / name, image)
    # componentize-py would build in the packages of the active environment.
    (image / "empty/lib/python/site-packages").mkdir(parents=True)
    variables = os.environ | {"VIRTUAL_ENV": str(image / "empty"), "RUST_BACKTRACE": "0"}
    with _progress() as advance:
        for step in _STEPS:
            argv = [sys.executable, "-P", "-c", step]
            done = subprocess.run(argv, cwd=image, env=variables, capture_output=True, text=True)
            if done.returncode:
                said = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
                raise KorgError(
                    f"Cannot compile Python for the WASM sandbox: {one_line(said, 300)}.",
                    f"Check that there is room in {image.parent}, and try again.",
                )
            advance()
    (image / "python.wasm").unlink()


@contextmanager
def _progress() -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    if not sys.stderr.isatty():
        print(f"{_TITLE}...", file=sys.stderr, flush=True)
        yield lambda: None
        return
    columns = _TITLE, BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=len(_STEPS))
        yield lambda: progress.advance(task)
