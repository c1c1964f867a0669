"""Turns a request into what the WASM sandbox mounts, which is all that its programs can reach."""

import json
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import korg
from korg.runtime.environment import linked_paths, package_folders
from korg.runtime.sandbox.protocol import Backend, Obstacle, Request
from korg.runtime.sandbox.wasm.image import ensure_image, image_folder
from korg.runtime.sandbox.wasm.layout import Layout, Mount

# The command's variables and folder must not decide what this process imports.
_HOST = """import json, sys
sys.path[:] = json.loads(sys.argv[1])
from korg.runtime.sandbox.wasm.host import main
sys.exit(main(*sys.argv[2:]))"""


class Wasm(Backend):
    name = "wasm"
    mounts = True
    has_own_loopback = True
    runs_programs = False

    def obstacle(self) -> Obstacle | None:
        if find_spec("wasmtime") and find_spec("componentize_py"):
            return None
        return Obstacle(
            "The `wasm` extra is not installed.", "In korg's clone, run: pip install '.[wasm]'"
        )

    def gaps(self) -> list[str]:
        return ["Checks run on Python 3.14 for WASI, which may differ from the project's Python."]

    def cannot_run(self, project: Path, check: str | None) -> str | None:
        from korg.runtime.sandbox.wasm.suitability import doubt_about

        return doubt_about(project, check)

    def ready(self) -> None:
        ensure_image()

    def prepare(self, request: Request) -> Request:
        ensure_image()
        return request

    def wrap(self, request: Request, argv: Sequence[str]) -> list[str]:
        paths = [path for path in sys.path if os.path.isabs(path) and Path(path) != request.seen_at]
        paths.append(os.path.dirname(korg.__path__[0]))
        arguments = json.dumps(paths), _layout(request).encode(), argv[-1]
        return [sys.executable, "-I", "-S", "-X", "utf8", "-c", _HOST, *arguments]


BACKEND = Wasm()


def _layout(request: Request) -> Layout:
    folder, seen_at, access = request.folder, request.seen_at, request.access()
    hidden = [path for path, kind in access.items() if kind == "hide"]
    kept = [path for path, kind in access.items() if kind == "read" and folder in path.parents]

    def can_show(path: Path) -> bool:
        """A folder is mounted whole, so nothing in it may be hidden."""
        real = path.resolve()
        kind = next((access[up] for up in (real, *real.parents) if up in access), "read")
        is_clear = not any(each.is_relative_to(real) for each in (*hidden, folder))
        return path.is_dir() and kind == "read" and is_clear

    lent = {str(path): package_folders(path) for path in request.read if seen_at in path.parents}
    virtualenvs = {path: sites for path, sites in lent.items() if sites}
    sites = [*request.sites, *(site for each in virtualenvs.values() for site in each)]
    # Editable installs and PYTHONPATH may lead to code outside the project.
    named = [*linked_paths(sites), *request.python_path.split(":")]
    outside = [p for p in named if os.path.isabs(p) and not Path(p).is_relative_to(seen_at)]
    libraries = [path for path in dict.fromkeys([*sites, *outside]) if can_show(Path(path))]
    mounts = [Mount(path, path, False) for path in libraries]
    mounts += [Mount(str(path), str(path), True) for path in request.write]
    mounts.append(Mount(str(request.scratch / "tmp"), "/tmp", True))
    inside = [path for path in hidden if folder in path.parents]
    places = folder, seen_at, request.scratch, image_folder()
    return Layout(*places, inside, kept, mounts, [*request.sites], virtualenvs, libraries)
