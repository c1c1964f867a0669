import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from korg.runtime.loop.file_tools import try_edit
from korg.runtime.loop.folder import TextFile, ToolFolder
from korg.runtime.loop.persona import load_persona
from korg.settings import Settings
from tests.support.folders import contents, write
from tests.support.sessions import toolbox

ODD = b"\xef\xbb\xbfa = 1  # caf\xe9\r\nb = 2\nc = 3\r\nd = 4"


def test_reading_is_bounded_and_says_where_it_stopped(tools):
    use = tools({"big.txt": "".join(f"line {n}\n" for n in range(1, 9001)), "wide": "x" * 90_000})
    page = use("read_file", path="big.txt").result
    assert page["output"].endswith(f"line {page['end']}\n[lines 1 to {page['end']} of 9000]")
    assert page["end"] < 9000
    ranged = use("read_file", path="big.txt", start="7", end=8).result["output"]
    assert ranged == "line 7\nline 8\n[lines 7 to 8 of 9000]"
    assert len(use("read_file", path="wide").result["output"]) < 25_000


@pytest.mark.parametrize(
    ("tool", "args", "said"),
    [
        ("fly", {}, "no tool `fly`"),
        ("read_file", {}, "It takes: path, start, end"),
        ("read_file", {"path": 3}, "Expected `str`"),
        ("read_file", {"path": "src/a.py", "mode": "r"}, "unknown field `mode`"),
        ("edit_file", {"_raw": "{oops"}, "not a valid JSON object"),
        ("read_file", {"path": "a.py"}, "Did you mean src/a.py?"),
        ("read_file", {"path": "src"}, "not a regular file"),
        ("read_file", {"path": "pipe"}, "not a regular file"),
        ("write_file", {"path": "pipe", "content": "x"}, "not a regular file"),
        ("read_file", {"path": "wide.txt"}, "UTF-16"),
        ("read_file", {"path": "src/a.py", "start": 9}, "has 3 lines"),
        ("write_file", {"path": "src/a.py/b", "content": ""}, "failed"),
        ("edit_file", {"path": "src/a.py", "old": "x", "new": "y"}, "at lines 1, 2"),
        ("edit_file", {"path": "src/a.py", "old": "\treturn 1", "new": ""}, "\n    return 1"),
        ("edit_file", {"path": "src/a.py", "old": "", "new": "y"}, "is empty"),
        ("run", {"command": "a\0b"}, "null"),
    ],
)
def test_a_bad_call_is_explained_and_changes_nothing(tools, folder, tool, args, said):
    os.mkfifo(folder / "pipe")
    use = tools({"src/a.py": "x\nif x:\n    return 1\n", "wide.txt": "hi".encode("utf-16")})
    before = contents(folder)
    outcome = use(tool, **args)
    assert not outcome.success
    assert said in outcome.result["output"]
    assert contents(folder) == before


def test_a_path_that_is_not_utf8_is_quoted_as_an_escape(tools):
    assert tools({})("list_files", path="\udce9").output == "There are no files in \\udce9."


def test_no_arguments_make_a_file_tool_raise(folder):
    write(folder, {"a.py": "x = 1\n"})
    odd = st.sampled_from(["a.py", "", ".", "x", "\0", "\ud800", "\udce9", "(", "n" * 300, "a.py/"])
    value = odd | st.integers() | st.floats() | st.none() | st.lists(odd)
    specs = [
        spec for spec in load_persona("benjamin", Settings()).tool_specs() if spec.name != "run"
    ]
    with toolbox(folder) as box:

        @given(st.data())
        def holds(data):
            for spec in specs:
                args = {name: data.draw(value) for name in spec.parameters["properties"]}
                assert box.run(spec.name, args, 5).result["output"].encode() is not None

        holds()


def test_every_tool_takes_the_arguments_that_models_are_told_of(tools):
    use = tools({"true": "true"})
    for spec in load_persona("benjamin", Settings()).tool_specs():
        told = spec.parameters["properties"]
        args = {name: "true" if told[name]["type"] == "string" else 1 for name in told}
        assert "Wrong arguments" not in use(spec.name, **args).result["output"]


@pytest.mark.parametrize("how", ["edit_file", "write_file", "try_edit"])
def test_an_edit_keeps_bom_line_ends_mode_and_undecodable_bytes(tools, folder, how):
    use = tools({"a.py": ODD}, check="true")
    (folder / "a.py").chmod(0o751)
    shown = use("read_file", path="a.py").result["output"]
    assert shown == "a = 1  # caf\ufffd\nb = 2\nc = 3\nd = 4"
    old = shown.split("\n")[0]
    args = {
        "edit_file": {"old": "a = 1", "new": "a = 9"},
        "write_file": {"content": shown.replace("1", "9")},
        "try_edit": {"line": 1, "old": old, "new": old.replace("1", "9"), "timeout_seconds": 9},
    }
    assert use(how, path="a.py", **args[how]).success
    assert contents(folder)["a.py"] == ("file", 0o751, ODD.replace(b"1", b"9"))


def test_an_inserted_line_leaves_all_other_bytes(folder):
    line = st.tuples(
        st.sampled_from([b"a", b"", b"\xe9", b"\x0c", "é".encode()]),
        st.sampled_from([b"\n", b"\r\n"]),
    ).map(b"".join)

    @given(st.lists(line, max_size=8), st.integers(0, 8))
    def holds(lines, at):
        write(folder, {"f": b"".join(lines)})
        file = TextFile(folder, "f")
        shown = [part + "\n" for part in file.text.split("\n")[:-1]]
        data = file.changed_to("".join([*shown[:at], "new\n", *shown[at:]]))
        assert data.replace(b"new\r\n", b"").replace(b"new\n", b"") == file.data != data

    holds()


def test_search_takes_text_or_a_pattern_and_cannot_hang(tools):
    use = tools({"a.py": "x\r\nadd(a, b)\r\n", "b.txt": "a" * 5000 + "!\n" + "hit\n" * 99})
    for pattern in ("add(a, b)", "add(", r"^a\w+\(.*\)$"):
        assert use("search", pattern=pattern).result["output"] == "a.py:2: add(a, b)"
    assert use("search", pattern="^(a+)+$").result["output"] == "No line matches."
    assert len(use("search", pattern="hit", path="b.txt").result["output"].splitlines()) == 51


def test_listing_a_large_folder_gives_its_outline(tools):
    use = tools({f"src/many/{n}.py": "" for n in range(250)} | {"src/a.py": "", "b.py": ""})
    assert use("list_files").result["output"] == "src/ (251 files)\nb.py"
    assert use("list_files", path="src").result["output"] == "src/many/ (250 files)\nsrc/a.py"


def test_files_made_by_a_command_can_be_listed_and_edited(tools):
    use = tools({"a.py": "x"})
    ran = use("run", command="mkdir pkg && mv a.py pkg/b.py; echo moved; exit 3")
    assert (ran.success, ran.result["exit_code"]) == (False, 3)
    assert ran.result["output"] == "moved\n[exit code 3]"
    assert use("list_files").result["output"] == "pkg/b.py"
    assert use("edit_file", path="pkg/b.py", old="x", new="y").success


@pytest.mark.parametrize(
    ("check", "verdict"), [("true", "passed"), ("false", "failed"), (None, "unavailable")]
)
def test_a_check_succeeds_only_when_it_passed(tools, check, verdict):
    outcome = tools({}, check=check)("check")
    assert (outcome.success, outcome.result["check"]) == (verdict == "passed", verdict)


@pytest.mark.parametrize("check", ["false", None, "sleep 30"])
def test_a_tried_edit_is_taken_back_unless_the_check_passes(tools, folder, check):
    use = tools({"a.py": ODD}, check=check)
    outcome = use("try_edit", path="a.py", line=2, old="b = 2", new="b = 3", timeout_seconds=1)
    assert (outcome.success, outcome.result["timed_out"]) == (False, check == "sleep 30")
    assert (folder / "a.py").read_bytes() == ODD


def test_a_tried_edit_is_taken_back_on_an_interrupt(folder):
    write(folder, {"a.py": ODD})

    def interrupted(_):
        assert b"b = 3" in (folder / "a.py").read_bytes()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        try_edit(ToolFolder(folder, ["a.py"]), interrupted, "a.py", 2, "b = 2", "b = 3", 5)
    assert (folder / "a.py").read_bytes() == ODD
