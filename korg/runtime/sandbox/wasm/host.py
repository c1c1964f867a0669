"""The process that stands in for the shell, and runs each program of a command under wasmtime.

Its supervisor keeps the time, by killing it. It starts once per command, so it imports little.
"""

import glob
import json
import os
import re
import sys
import tempfile
import zoneinfo
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import wasmtime
from wasmtime import component

from korg.runtime.sandbox.wasm.layout import GUEST, REFUSED, Layout, Mount, refusal
from korg.runtime.sandbox.wasm.shell import Call, Shell, Unavailable, is_python
from korg.runtime.sandbox.wasm.version import other_python
from korg.runtime.sandbox.wasm.view import view_of

MEMORY_BYTES = 2 << 30

_PYTEST = ("pytest", "py.test")
_SYSTEM_MODULES = ("os", "signal", "socket", "select", "time", "hashlib")
# Python 3.14 dropped these, which pytest used before its version 8.
_DROPPED = {"ast": ["Num", "Str", "Bytes", "NameConstant", "Ellipsis"]}
# What a shell gives for a program that aborts.
_TRAPPED = 134


class Machine(NamedTuple):
    """Runs a shell's programs. `view` is the host's folder that they see as the project."""

    layout: Layout
    view: Path
    engine: wasmtime.Engine

    def run(self, call: Call) -> int:
        program, *arguments = call.words
        name = os.path.basename(program)
        if is_python(program):
            return self._python(call, arguments)
        if name in _PYTEST:
            return self._python(call, ["-m", "pytest", *arguments], safe_path=True)
        file = self._on_host(program, call.variables)
        if file and file.is_file() and ("/" in program or name.endswith(".wasm")):
            content = file.read_bytes()
            if content.startswith(b"\0asm"):
                return self._wasi(call, content)
            if re.match(rb"#!.*python", content):
                return self._python(call, call.words)
        raise Unavailable(f"it runs {program}, which is neither Python nor a WASI program here")

    def enter(self, folder: str, variables: dict[str, str]) -> bool:
        if not (place := self._on_host(folder, variables)):
            raise Unavailable(f"it enters {folder}, which is outside the project")
        if place.is_dir():
            variables["PWD"] = str(self.layout.seen_at / place.relative_to(self.view))
        return place.is_dir()

    def matches(self, pattern: str, variables: dict[str, str]) -> list[str]:
        found = glob.glob(pattern, root_dir=self._on_host(".", variables))
        return sorted(path for path in found if self._on_host(path, variables))

    def _on_host(self, path: str, variables: dict[str, str]) -> Path | None:
        """Where a program's `path` really is. None if it leads out of the project."""
        seen = Path(os.path.normpath(os.path.join(variables["PWD"], path)))
        if not seen.is_relative_to(self.layout.seen_at):
            return None
        real = Path(os.path.realpath(self.view / seen.relative_to(self.layout.seen_at)))
        return real if real.is_relative_to(self.view) else None

    def _python(self, call: Call, arguments: list[str], *, safe_path: bool = False) -> int:
        layout, program = self.layout, call.words[0]
        if why := other_python(self.view):
            raise Unavailable(why)
        named = f"{program}/../.." if "/" in program else call.variables.get("VIRTUAL_ENV", "")
        prefix = os.path.normpath(os.path.join(call.variables["PWD"], named))
        request = {
            "arguments": ["python", *arguments],
            "variables": call.variables,
            "folder": call.variables["PWD"],
            "input": call.input,
            "safe_path": safe_path,
            "sites": layout.virtualenvs.get(prefix, layout.sites),
            "libraries": layout.libraries,
            "closed": [
                str(layout.seen_at / path.relative_to(layout.folder))
                for path in (*layout.hidden, *layout.kept)
            ],
            "system": sys.platform,
            "uname": list(os.uname()),
            "modules": sorted(sys.stdlib_module_names),
            "names": _DROPPED
            | {
                name: [each for each in dir(import_module(name)) if each[0] != "_"]
                for name in _SYSTEM_MODULES
            },
        }
        with tempfile.TemporaryDirectory(dir=layout.scratch) as devices:
            Path(devices, "null").touch()
            mounts = [*self._mounts(), *self._python_mounts(), Mount(devices, "/dev", True)]
            code = self._guest(call, mounts, request)
            with suppress(OSError, Unavailable):  # Without bytecode, the next run is only slower.
                self._keep_bytecode(Path(devices, "compiled"))
        return code

    def _keep_bytecode(self, listing: Path) -> None:
        """Compile the libraries that a program imported, in an instance that runs none of its code.

        Only that instance can write to the cache, so no program changes what a later one imports.
        """
        libraries = tuple(f"{path}/" for path in ("/python", *self.layout.libraries))
        listed = [] if listing.is_symlink() else listing.read_text(errors="replace").splitlines()
        paths = [p for p in listed if p.startswith(libraries) and p == os.path.normpath(p)]
        if paths:
            mounts = [Mount(path, path, False) for path in self.layout.libraries]
            mounts += self._python_mounts(compiles=True)
            self._guest(Call([], {}, silenced=frozenset({1, 2})), mounts, {"compile": paths})

    def _mounts(self) -> list[Mount]:
        return [Mount(str(self.view), str(self.layout.seen_at), True), *self.layout.mounts]

    def _python_mounts(self, *, compiles: bool = False) -> list[Mount]:
        zones = [path for path in zoneinfo.TZPATH if os.path.isdir(path)]
        return [
            *(Mount(path, "/zoneinfo", False) for path in zones[:1]),
            Mount(str(self.layout.image / "python"), "/python", False),
            Mount(str(self.layout.image / "bytecode"), "/bytecode", compiles),
            Mount(str(GUEST), "/korg", False),
        ]

    def _guest(self, call: Call, mounts: list[Mount], request: dict[str, Any]) -> int:
        def lacks(_: object, what: str) -> None:
            raise Unavailable(what)

        store, linker = self._store(call, mounts), component.Linker(self.engine)
        linker.add_wasip2()
        with linker.root() as root:
            root.add_func("lacks", lacks)
        try:
            image = str(self.layout.image / "python.cwasm")
            python = component.Component.deserialize_file(self.engine, image)
            run = linker.instantiate(store, python).get_func(store, "run")
            assert run
            return int(run(store, (GUEST / "launch.py").read_text(), json.dumps(request)))
        except wasmtime.ExitTrap as end:
            return end.code
        except (wasmtime.WasmtimeError, wasmtime.Trap) as error:
            raise Unavailable(f"Python itself stopped ({_cause(error)})") from error

    def _wasi(self, call: Call, content: bytes) -> int:
        here = Mount(str(self._on_host(".", call.variables)), ".", True)
        store = self._store(call, [here, *self._mounts()])
        try:
            # The header's second half tells a component from a module.
            start = (self._component if content[6:8] == b"\1\0" else self._module)(store, content)
        except (wasmtime.WasmtimeError, wasmtime.Trap, KeyError) as error:
            raise Unavailable(f"{call.words[0]} is no WASI command ({_cause(error)})") from error
        try:
            result = start(store)
        except wasmtime.ExitTrap as end:
            return end.code
        except (wasmtime.WasmtimeError, wasmtime.Trap) as error:
            print(f"{call.words[0]}: {_cause(error)}", flush=True)
            return _TRAPPED
        return int(getattr(result, "tag", "ok") != "ok")

    def _module(self, store: wasmtime.Store, content: bytes) -> Any:
        linker = wasmtime.Linker(self.engine)
        linker.define_wasi()
        module = wasmtime.Module(self.engine, content)
        return linker.instantiate(store, module).exports(store)["_start"]

    def _component(self, store: wasmtime.Store, content: bytes) -> Any:
        linker = component.Linker(self.engine)
        linker.add_wasip2()
        instance = linker.instantiate(store, component.Component(self.engine, content))
        # Any 0.2 version answers to this name.
        interface = instance.get_export_index(store, "wasi:cli/run@0.2.0")
        if not (interface and (run := instance.get_export_index(store, "run", interface))):
            raise KeyError("wasi:cli/run")
        return instance.get_func(store, run)

    def _store(self, call: Call, mounts: list[Mount]) -> wasmtime.Store:
        """What one program gets. WASI gives no network unless it is asked to."""
        wasi = wasmtime.WasiConfig()
        wasi.argv, wasi.env = call.words, list(call.variables.items())
        with tempfile.NamedTemporaryFile("w", dir=self.layout.scratch) as file:
            print(call.input, end="", file=file, flush=True)
            wasi.stdin_file = file.name
        if 1 not in call.silenced:
            wasi.inherit_stdout()
        if 2 not in call.silenced:
            wasi.inherit_stderr()
        for mount in mounts:
            wasi.preopen_dir(*mount)
        store = wasmtime.Store(self.engine)
        store.set_wasi(wasi)
        store.set_limits(memory_size=MEMORY_BYTES)
        return store


def _cause(error: Exception) -> str:
    return re.sub(r"^\d+: ", "", str(error).strip().splitlines()[-1].strip())


def main(description: str, command: str) -> int:
    layout = Layout.decode(description)
    # WASI has only Unicode.
    variables = {k: v for k, v in os.environ.items() if not re.search("[\ud800-\udfff]", k + v)}
    variables |= {"PWD": str(layout.seen_at)}
    try:
        with view_of(layout.folder, layout.hidden, layout.kept, layout.scratch) as view:
            return Shell(Machine(layout, view, wasmtime.Engine()), variables).run(command)
    except (Unavailable, OSError, wasmtime.WasmtimeError) as error:
        print(f"\n{refusal(str(error))}", flush=True)
        return REFUSED
