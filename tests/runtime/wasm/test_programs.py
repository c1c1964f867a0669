"""WASI programs, which reach the file system without Python's help."""

import pytest
from wasmtime import wat2wasm

from korg.runtime.commands import Runner
from tests.support.folders import commit, write

# Copies the file that its first argument names to its output, then appends "!" to it.
CAT = """(module
  (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\\00\\10\\00\\00\\64\\00\\00\\00\\10\\00\\00\\00\\01\\00\\00\\00!")
  (func (export "_start") (local $size i32)
    (drop (call $args (i32.const 64) (i32.const 256)))
    (loop $count
      (local.set $size (i32.add (local.get $size) (i32.const 1)))
      (br_if $count (i32.load8_u (i32.add (i32.load (i32.const 68)) (local.get $size)))))
    (if (call $open (i32.const 3) (i32.const 1) (i32.load (i32.const 68)) (local.get $size)
          (i32.const 0) (i64.const 66) (i64.const 0) (i32.const 0) (i32.const 32))
      (then (call $exit (i32.const 9))))
    (drop (call $read (i32.load (i32.const 32)) (i32.const 0) (i32.const 1) (i32.const 4)))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 36)))
    (drop (call $write (i32.load (i32.const 32)) (i32.const 8) (i32.const 1) (i32.const 36)))))"""
COMMAND = """(component
  (core module $m (func (export "run") (result i32) i32.const {}))
  (core instance $i (instantiate $m))
  (func $run (result (result)) (canon lift (core func $i "run")))
  (instance $cli (export "run" (func $run)))
  (export "wasi:cli/run@0.2.6" (instance $cli)))"""


def run(folder, text, arguments=""):
    (folder / "prog.wasm").write_bytes(wat2wasm(text))
    with Runner(folder, folder, sandbox="wasm") as runner:
        return runner.run(f"./prog.wasm {arguments}", 100)


def test_a_module_reads_and_writes_only_what_is_its_own(repo, tmp_path):
    write(repo, {"notes": "plain", "korg.toml": "# mine"})
    commit(repo)
    write(tmp_path, {"outside": "vermilion", "project/.env": "vermilion"})
    (repo / "up").symlink_to("../outside")
    (repo / "whole").symlink_to(tmp_path / "outside")
    names = ["notes", ".env", "up", "whole", "../outside", "korg.toml", ".git/HEAD"]
    ran = run(repo, CAT, "; ./prog.wasm ".join(names))
    assert (ran.exit_code, ran.output[:11]) == (9, "plain# mine")
    assert "vermilion" not in ran.output
    assert "the change to korg.toml was not kept" in ran.output
    texts = [(repo / name).read_text() for name in ("notes", ".env", "up", "korg.toml")]
    assert texts == ["plain!", "vermilion", "vermilion", "# mine"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (COMMAND.format(0), 0),
        (COMMAND.format(1), 1),
        ('(module (func (export "_start") unreachable))', 134),
        ('(module (import "env" "f" (func)) (func (export "_start")))', 125),
        ("(module)", 125),
    ],
    ids=["component", "failing component", "trap", "foreign import", "library"],
)
def test_exit_codes(folder, text, code):
    ran = run(folder, text)
    assert ran.exit_code == code, ran.output
