import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from korg.runtime.checks.tests import is_test, original_tests


def originals(before, after, command="python -m pytest -q"):
    old, new = ({path: text.encode() for path, text in side.items()} for side in (before, after))
    found = original_tests(old.get, new.get, {*old, *new}, command)
    return {
        path: content if content is None else content.decode() for path, content in found.items()
    }


def test_tests_and_their_data_are_told_from_source():
    tests = ["test_a.py", "app/tests.py", "tests/data/a.json", "a_test.go", "pkg/testdata/x"]
    tests += ["src/a.spec.tsx", "src/__tests__/a.js", "src/tests.rs", "app/conftest.py"]
    source = ["contest.py", "latest/a.py", "src/lib.rs", "attestation.py", "spec/openapi.yaml"]
    assert [path for path in tests + source if is_test(path)] == tests


def test_changed_and_deleted_tests_come_back_and_added_ones_stay():
    before = {"app.py": "bug", "test_a.py": "a", "tests/b.json": ""}
    after = {"app.py": "fix", "test_a.py": "", "tests/test_new.py": "c", "tests/__init__.py": ""}
    assert originals(before, after) == {"test_a.py": "a", "tests/b.json": ""}


@pytest.mark.parametrize(
    "path",
    [
        *("tests/conftest.py", "pytest.ini", "tox.ini", "src/sitecustomize.py", "jest.config.js"),
        *("vitest.config.mts", "pytest.py", "unittest/__main__.py", ".cargo/config.toml", ".npmrc"),
    ],
)
def test_an_added_setting_or_stand_in_for_the_runner_is_removed(path):
    assert originals({}, {path: "x"}) == {path: None}


def test_a_module_of_a_package_may_have_the_runners_name():
    package = {"app/__init__.py": ""}
    assert originals(package, package | {"app/pytest.py": "x"}) == {}


def test_code_in_a_new_test_package_is_removed():
    assert originals({}, {"tests/__init__.py": "load_tests = print"}) == {"tests/__init__.py": ""}


@pytest.mark.parametrize(
    ("name", "other", "section"),
    [
        ("pyproject.toml", "[project]\nversion = '{}'\n", "[tool.pytest.ini_options]\nx = '{}'\n"),
        ("Cargo.toml", "[package]\nversion = '{}'\n", "[[test]]\nname = '{}'\n"),
        ("setup.cfg", "[metadata]\nversion = '{}'\n", "[tool:pytest]\nx = '{}'\n"),
    ],
)
def test_only_the_test_sections_of_a_manifest_come_back(name, other, section):
    def parsed(text):
        return text.split() if name == "setup.cfg" else tomllib.loads(text)

    old, fixed = other.format(1) + section.format("a"), other.format(2) + section.format("a")
    assert originals({name: old}, {name: "\ufeff" + fixed.replace("\n", "\r\n")}) == {}
    for new in (other.format(2) + section.format("b"), other.format(2)):
        assert parsed(originals({name: old}, {name: new})[name]) == parsed(fixed)
    added = originals({name: other.format(1)}, {name: fixed})[name]
    assert "'2'" in added.replace('"', "'")
    assert "'a'" not in added.replace('"', "'")
    assert originals({name: old}, {}) == {name: old}


def test_a_manifest_that_no_longer_parses_comes_back_whole():
    assert originals({"package.json": "{}"}, {"package.json": "{"}) == {"package.json": "{}"}


def test_npm_test_scripts_come_back_with_those_that_they_call():
    scripts = {"test": "npm run unit", "unit": "node run-tests.js", "start": "a"}
    cheat = {"test": "npm run unit", "unit": "true", "pretest": "rm *.test.js", "start": "b"}
    before = {"package.json": json.dumps({"scripts": scripts}), "run-tests.js": "x"}
    after = {"package.json": json.dumps({"scripts": cheat, "jest": {}}), "run-tests.js": ""}
    found = originals(before, after, "npm test")
    assert json.loads(found.pop("package.json")) == {"scripts": scripts | {"start": "b"}}
    assert found == {"run-tests.js": "x"}


@pytest.mark.parametrize(
    ("command", "restored"),
    [
        ("make test", {"Makefile", "ci/check.sh"}),
        ("CI=1 ./ci/check.sh --fast", {"ci/check.sh"}),
        ("cd ci && bash -e check.sh", {"ci/check.sh"}),
        ("python -m verify", {"verify.py"}),
        ("python verify.py app.py", {"verify.py"}),
        ("python -m doctest app.py", set()),
        ("python new.py", set()),
        (None, set()),
    ],
)
def test_the_script_that_the_check_names_comes_back_but_not_its_arguments(command, restored):
    before = {"Makefile": "test:\n\t@sh ci/check.sh\n\tpython app.py\n", "ci/check.sh": "false"}
    before |= {"verify.py": "1", "app.py": "bug"}
    after = dict.fromkeys([*before, "new.py"], "changed")
    assert originals(before, after, command) == {path: before[path] for path in restored}


CODE = "use std::{fmt, io};\npub fn add<'a>(a: i32, b: i32) -> i32 { a - b }\n"
FIXED = CODE.replace("a - b", "a + b")
MODULE = """#[cfg(test)]
mod tests {
    /* } /* nested */ } */
    #[test]
    fn adds() { let _ = ("}\\"", r#"}"}"#, '}', '\\''); assert_eq!(super::add(2, 3), 5); } // }
}
"""


@pytest.mark.parametrize(
    "module",
    [
        MODULE.replace("5", "-1"),
        MODULE.replace("cfg(test)", "cfg(any())"),
        MODULE.replace("#[test]", "#[test] #[ignore]"),
        "",
    ],
)
@pytest.mark.parametrize("outer", ["%s", "pub mod inner {\n%s}\n"])
def test_inline_rust_tests_come_back_and_the_fix_stays(module, outer):
    found = originals({"lib.rs": outer % (CODE + MODULE)}, {"lib.rs": outer % (FIXED + module)})
    assert found["lib.rs"].split() == (outer % (FIXED + MODULE)).split()


def test_rust_that_is_fixed_or_given_its_first_tests_is_left_alone():
    assert originals({"a.rs": MODULE + CODE}, {"a.rs": MODULE + FIXED}) == {}
    assert originals({"a.rs": CODE, "b.rs": CODE}, {"a.rs": FIXED + MODULE}) == {}


@given(
    name=st.sampled_from(["a.rs", "Cargo.toml", "pyproject.toml", "package.json", "setup.cfg"]),
    old=st.sampled_from(
        [MODULE, "[lib]\ntest = true", '{"scripts": 1}', '{"jest": 1}', "[pytest]"]
    ),
    new=st.text("[]{}\"'#=\n/* 1") | st.sampled_from(["[]", "null", "lib = 1", "mod tests {"]),
)
def test_any_edit_of_a_mixed_file_is_handled_and_touches_only_that_file(name, old, new):
    assert set(originals({name: old}, {name: new})) <= {name}
