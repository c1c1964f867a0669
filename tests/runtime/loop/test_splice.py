import pytest

from korg.runtime.loop.splice import merged

PYTHON = '''\
"""Sums."""
import math

LIMIT = 3


@cache
def add(a, b):
    return a - b  # wrong


def root(a):
    return math.sqrt(a)


class Box:
    def size(self):
        return 0

    def name(self):
        return "box"
'''
RUST = """\
/// Adds.
pub fn add(a: i32, b: i32) -> i32 {
    a - b
}

#[cfg(test)]
mod tests {
    #[test]
    fn adds() {
        assert_eq!(super::add(1, 2), 3);
    }
}
"""
ADD = "def add(a, b):\n    return a + b\n"
FIXED = PYTHON.replace("a - b  # wrong", "a + b")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (FIXED, FIXED),
        (ADD, FIXED),
        (ADD + "\n# ... rest of the file unchanged\n", FIXED),
        (ADD + "\nx = add(1, 2)\nprint(x)\n", FIXED),
        (FIXED.replace("import math\n", ""), FIXED),
        ("import os\n" + ADD, FIXED.replace("math\n", "math\nimport os\n")),
        ("LIMIT = 4\n", PYTHON.replace("3", "4")),
        ("class Box:\n    def size(self):\n        return 1\n", PYTHON.replace("0", "1")),
        ("    def size(self):\n        return 1\n", PYTHON.replace("0", "1")),
        ("def two():\n    return 2\n", PYTHON + "\n\ndef two():\n    return 2\n"),
    ],
)
def test_python_definitions_replace_their_namesakes_and_the_rest_stays(code, expected):
    assert merged("a.py", PYTHON, code, "Fix add") == expected


@pytest.mark.parametrize(
    ("path", "old", "code"),
    [
        ("a.py", PYTHON, "    return a + b\n"),
        ("a.py", PYTHON, "print(add(1, 2))\n"),
        ("a.py", PYTHON, "def add(a, b):\n    ...\n"),
        ("a.py", PYTHON, "def add(a, b:\n"),
        ("a.py", PYTHON, "\n"),
        ("a.rs", RUST, "a + b\n"),
        ("a.rs", RUST, "mod tests {\n}\n"),
        ("a.rs", RUST, "pub fn add(a: i32, b: i32) -> i32 {\n    // ... existing code\n}\n"),
        ("a.toml", "a = 1\nb = 2\nc = 3\n", "b = 5\n"),
        ("a.toml", "a = 1\nb = 2\nc = 3\n", "a = 1\nb = 5\n"),
    ],
)
def test_a_fragment_with_no_clear_place_is_refused(path, old, code):
    assert merged(path, old, code, "Fix it") is None


def test_a_function_in_braces_replaces_its_namesake():
    code = "pub fn add(a: i32, b: i32) -> i32 {\n    a + b\n}\n"
    assert merged("lib.rs", RUST, code, "Fix it") == RUST.replace("a - b", "a + b")


def test_a_definition_goes_only_if_the_task_says_so():
    code = PYTHON.replace("def root(a):\n    return math.sqrt(a)\n\n\n", "")
    assert merged("a.py", PYTHON, code, "Remove the root function") == code
    assert merged("a.py", PYTHON, code, "Tidy up, but keep root") == PYTHON
