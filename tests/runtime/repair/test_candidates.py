"""Which edits are proposed, and in what order."""

import ast
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from korg.runtime.repair.ranking import MOST_FILES, candidates


def propose(root, files, task="", output=""):
    for path, text in files.items():
        (root / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return list(candidates(task, root, list(files), output, False))


@pytest.mark.parametrize(
    ("path", "wrong", "right"),
    [
        ("a.py", "x = (a + b) / (c)", "x = (c) / (a + b)"),
        ("a.py", "x = a[1 : n - 1]", "x = a[1 : n]"),
        ("a.py", "x = a if not b else c", "x = a if b else c"),
        ("a.py", "x = a is not b", "x = a is b"),
        ("a.py", "x = a and b", "x = a or b"),
        ("a.py", "x = p.width * p.width + p.top", "x = p.width * p.top + p.top"),
        ("a.rs", "fn f() { for i in 0..n {} }", "fn f() { for i in 0..=n {} }"),
        ("a.rs", "fn f() { a.min(b) }", "fn f() { a.max(b) }"),
        ("a.rs", "fn f() { v[v.len()] }", "fn f() { v[v.len() - 1] }"),
        ("a.rs", "fn f() { a<b && c>d }", "fn f() { a<=b && c>d }"),
        ("a.ts", "const f = (a: number) => a === 2;", "const f = (a: number) => a !== 2;"),
        ("a.js", "function f() { return !a; }", "function f() { return a; }"),
        ("a.js", "x = Math.floor(a)", "x = Math.ceil(a)"),
        ("a.go", "func F(a int) int { return a * 2 }", "func F(a int) int { return a + 2 }"),
    ],
)
def test_proposes(folder, path, wrong, right):
    assert right in [candidate.new for candidate in propose(folder, {path: wrong})]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", '"""1 + 2"""\n# a < b\nprint(f"{1 + 2}")\nx: A[1] | B\n'),
        ("test_a.py", "x = 1 + 2\n"),
        ("a.js", "// a < b\nlog('1 + 2');\nlog(/a+b/);\nconst f = (x) => g(x);\n"),
        ("a.ts", "function f<T>(x: Array<T>): Map<string, T> {\n  return g<T>(x);\n}\n"),
        (
            "a.rs",
            "/// a < b\nfn f<'a, T: A + B>(x: &'a Vec<T>) -> Option<&T> {\n"
            '    let y: Vec<u8> = g::<u8>(&mut *x).map(|z| z);\n    println!("1 + 2");\n}\n',
        ),
        ("a.rs", "#[cfg(test)]\nmod tests {\n    const N: u8 = 1;\n    fn f() -> u8 { 1 + 2 }\n}"),
        ("a.py", b"x = 1 + 2  # \xff\n"),
        ("a.py", "x = 1 +\n"),
    ],
)
def test_leaves_alone(folder, path, text):
    assert propose(folder, {path: text}) == []


def test_every_python_candidate_compiles(folder):
    source = Path(shlex.__file__).read_text()
    source = source[source.index("def split(") :] + "def f(a, *b):\n    return g(a, *b), a[not b]\n"
    found = propose(folder, {"a.py": source})
    assert len(found) > 50
    for candidate in found:
        lines = source.split("\n")
        assert lines[candidate.line - 1] == candidate.old
        lines[candidate.line - 1] = candidate.new
        ast.parse("\n".join(lines))


PROJECT = {
    "a.py": "".join(f"def step{n}(a, b):\n    return a - b\n" for n in range(20))
    + "def outer(a):\n    return step7(a, a)\n",
    "test_a.py": "def test_one():\n    assert step3(1, 1)\ndef test_two():\n    assert outer(1)\n",
}


@pytest.mark.parametrize(
    ("task", "output", "step"),
    [
        ("step12 is wrong", "", 12),
        ("", 'File "/elsewhere/a.py", line 10, in x', 4),
        ("", "FAILED test_a.py::test_one", 3),
        ("", "\x1b[31mFAILED\x1b[0m test_a.py::\x1b[1mtest_two", 7),
    ],
)
def test_starts_where_the_clues_point(folder, task, output, step):
    found = [c for c in propose(folder, PROJECT, task, output) if "a + b" in c.new]
    assert found[0].line == 2 * step + 2


def test_starts_at_the_javascript_method_that_the_task_names(folder):
    methods = "".join(
        f"  {name} (a, b) {{\n    return a - b\n  }}\n" for name in ("ab", "cd", "ef")
    )
    assert propose(folder, {"a.js": f"class A {{\n{methods}}}\n"}, "cd is wrong")[0].line == 6


def test_finds_the_imported_file_among_many(folder):
    files = {f"m{n}.py": "x = 1\n" for n in range(MOST_FILES + 10)}
    files["zoo.py"] = "def feed(a, b):\n    return a - b\n"
    files["test_it.py"] = "from zoo import feed\ndef test_it():\n    assert feed(1, 1)\n"
    assert propose(folder, files, output="FAILED test_it.py::test_it")[0].path == "zoo.py"


def test_the_order_is_the_same_in_every_process(folder):
    propose(folder, PROJECT)
    script = (
        "from pathlib import Path; from korg.runtime.repair.ranking import candidates;"
        "print(*candidates('', Path(), ['a.py', 'test_a.py'], 'FAILED test_two', False))"
    )
    orders = {
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=folder, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(orders) == 1
    assert b"a + b" in orders.pop()
