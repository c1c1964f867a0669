"""A write loses nothing that the model did not mean to change."""

import random
import time

import pytest

from korg.runtime.commands.runner import Runner
from korg.runtime.loop.elision import elision
from korg.runtime.loop.fenced import apply_blocks
from korg.runtime.loop.replies import parse
from korg.runtime.loop.tool_state import ToolState
from korg.runtime.loop.tools import Toolbox
from tests.support.folders import write
from tests.support.sessions import PlainSession

SHIP = "def shipping(total):\n    return 0 if total > 50 else 5\n\n\n"
TAX = "def tax(total):\n    return total // 5\n"
SHOP = SHIP + TAX
# The part that stays, the part that goes, and the form of a comment.
SOURCES = {
    "a.py": (SHIP, TAX, "# {}"),
    "a.js": ("function a() {\n  return 1;\n}\n", "const b = () => {\n  go();\n};\n", "// {}"),
    "a.c": ("int a(void)\n{\n  return 1;\n}\n", "char *b(int n) {\n  return 0;\n}\n", "/* {} */"),
    "A.java": (
        "class A {\n  int a() {\n    return 1;\n  }\n",
        "  public int b() {\n    return 2;\n  }\n  void c() throws E {\n    go();\n  }\n",
        "  // {}",
    ),
    "a.rb": ("def a\n  1\nend\n", "def b\n  2\nend\n", "# {}"),
    "a.lua": ("function a()\n  go()\nend\n", "local function b()\n  stop()\nend\n", "-- {}"),
    "a.sh": ("a() {\n  echo 1\n}\n", "b() {\n  echo 2\n}\n", "# {}"),
    "a.hs": ("a x = x + 1\n", "b x = x * 2\n", "-- {}"),
    "a.clj": ("(defn a [x]\n  x)\n", "(defn b [x]\n  (inc x))\n", ";; {}"),
    "a.css": (".a {\n  color: red;\n}\n", ".b {\n  color: blue;\n}\n", "/* {} */"),
    "a.yml": ("a:\n  x: 1\n", "b:\n  y: 2\n", "# {}"),
}


@pytest.fixture
def state(folder):
    """Write files, and get the tools of a model that works in place and was shown some."""
    with Runner(folder, folder, sandbox=None) as runner:

        def prepare(files, shown=None):
            write(folder, files)
            box = Toolbox(folder, runner, list(files), None, 60, in_place=True)
            shown = list(files) if shown is None else shown
            tools = ToolState(PlainSession(box, steps=10**6), list(files), shown)
            tools.texts()
            return tools

        yield prepare


def reply(tools, text):
    return apply_blocks(parse(text)[1], tools, "Change it")[1]


@pytest.mark.parametrize("path", SOURCES)
def test_code_is_not_dropped_behind_a_comment_in_any_language(path):
    kept, gone, comment = SOURCES[path]
    for words in ("... rest unchanged ...", "el resto sigue igual", "其余代码保持不变"):
        assert elision(path, kept + gone, f"{kept}\n{comment.format(words)}\n"), words
    assert not elision(path, kept + gone, kept)
    assert not elision(path, kept + gone, f"{comment.format('Das Wichtigste')}\n{kept}")


@pytest.mark.parametrize(
    "new",
    [
        SHIP + "def tax(total):\n    # wie bisher\n    pass\n",
        SHIP + "def tax(total): ...  # comme avant\n",
        SHIP + "...\n",
        "# остальное без изменений\n\n" + TAX,
        "# 其余代码保持不变\n" + TAX,
        "# ... existing code ...\ndef fee():\n    return 1\n",
    ],
)
def test_an_elided_write_is_refused_with_the_reason(state, folder, new):
    tools = state({"shop.py": SHOP})
    for tool, args in (("write_file", {"content": new}), ("edit_file", {"old": SHOP, "new": new})):
        assert "behind a comment" in tools.use(tool, {"path": "shop.py"} | args).output
    assert (folder / "shop.py").read_text() == SHOP


def test_an_elided_block_is_refused_with_the_reason(state, folder):
    kept, gone, _ = SOURCES["a.js"]
    [note] = reply(state({"a.js": kept + gone}), f"a.js\n```js\n{kept}// Rest wie gehabt\n```\n")
    assert "drops b behind a comment" in note
    assert (folder / "a.js").read_text() == kept + gone


@pytest.mark.parametrize(
    "new",
    [
        SHIP + "# tax() was moved to billing.py.\n",
        SHIP + "# def tax(total):\n#     return total // 5\n",
        "# Prices.\n\n# Returns small totals unchanged.\ndef price(total):\n    return total\n",
        "def a():\n    return 1\n\n# Helpers\n\ndef b():\n    return 2\n",
        "",
    ],
)
def test_honest_deletions_and_rewrites_pass(state, new):
    assert state({"a.py": SHOP}).use("write_file", {"path": "a.py", "content": new}).success


@pytest.mark.parametrize("by", ["user", "command"])
def test_a_file_that_changed_unseen_is_not_replaced_or_deleted(state, folder, by):
    tools = state({"shop.py": SHOP})
    if by == "user":
        write(folder, {"shop.py": SHOP + "MINE = 1\n"})
    else:
        tools.use("run", {"command": "echo 'MINE = 1' >> shop.py"})
    # Neither an edit nor a look at another part shows the model the new line.
    assert tools.use("edit_file", {"path": "shop.py", "old": "50", "new": "60"}).success
    assert tools.use("read_file", {"path": "shop.py", "end": 2}).success
    assert "has changed" in tools.use("write_file", {"path": "./shop.py", "content": TAX}).output
    assert "has changed" in tools.use("delete_file", {"path": "shop.py"}).output
    assert "has changed" in reply(tools, f"```python\n{SHOP.replace('//', '/')}MINE = 2\n```\n")[0]
    assert "MINE = 1" in (folder / "shop.py").read_text()
    tools.use("read_file", {"path": "shop.py"})
    assert tools.use("write_file", {"path": "shop.py", "content": TAX}).success
    assert tools.use("edit_file", {"path": "shop.py", "old": "5", "new": "6"}).success
    assert tools.use("delete_file", {"path": "shop.py"}).success


def test_starting_over_keeps_what_the_user_saved(state, folder):
    tools = state({"shop.py": SHOP})
    write(folder, {"shop.py": SHOP + "MINE = 1\n"})
    tools.use("run", {"command": "true"})
    tools.texts()
    tools.restore("shop.py", SHOP)
    assert "MINE" in (folder / "shop.py").read_text()


def test_what_the_user_has_just_written_is_not_overwritten_blindly(state, folder):
    tools = state({"old.txt": "old\n", "saved.txt": "old\n"}, shown=[])
    time.sleep(0.02)  # A file's times come from a coarse clock.
    write(folder, {"saved.txt": "mine\n", "new.txt": "mine\n"})
    tools.use("run", {"command": "echo mine > meanwhile.txt"})
    for path in ("saved.txt", "new.txt", "meanwhile.txt"):
        assert not tools.use("write_file", {"path": path, "content": "x\n"}).success
        assert (folder / path).read_text() == "mine\n"
    assert tools.use("write_file", {"path": "old.txt", "content": "x\n"}).success


@pytest.mark.parametrize(
    ("path", "fence", "text"),
    [
        ("a.md", "```", "# Shop\n\nBuild:\n\n```\nmake\n```\n\nThe end.\n"),
        ("a.md", "```", "Build:\n```sh\nmake\n```\nTest:\n```\nmake test\n```\n"),
        ("a.md", "```", "Write:\n\n````\n```\nx\n```\n````\nThe end.\n"),
        ("a.md", "```", "Write:\n\n~~~\n```\n~~~\nThe end.\n"),
        ("a.md", "~~~", "Build:\n\n~~~\nmake\n~~~\n\n```\nx\n```\n"),
        ("a.md", "````", "Build\n```\nmake\n```\nThe end.\n"),
        ("a.yml", "```", "help: |\n  ```\n  make\n  ```\nend: 1\n"),
        ("a.py", "```", '"""Use it so\n```\ngo()\n```\n"""\nQUOTES = \'"""\'\n'),
        ("a.js", "```", "/*\n```\ngo()\n```\n*/\nconst glob = 'a/*';\n"),
        ("a.sh", "```", "cat <<'EOF'\n```\nmake\n```\nEOF\necho done\n"),
    ],
)
def test_a_block_with_fences_inside_is_applied_whole(state, folder, path, fence, text):
    said = f"{path}\n{fence}\n{text}{fence}\n\nb.txt\n```\nnext\n```\nDone.\n"
    assert not reply(state({}), said)
    assert ((folder / path).read_text(), (folder / "b.txt").read_text()) == (text, "next\n")


@pytest.mark.parametrize("text", ["Build\n```\nmake\n```\nThe end.\n```\n", "Build:\n\n```\nmake"])
def test_a_block_whose_end_is_unclear_is_not_applied(state, folder, text):
    assert "which fence ends it" in reply(state({}), f"a.md\n```markdown\n{text}")[0]
    assert not (folder / "a.md").exists()


@pytest.mark.parametrize("how", ["edit_file", "write_file", "block"])
def test_bytes_that_the_model_did_not_touch_stay(state, folder, how):
    pieces = [b"", b"", b"x", b"  ", b"# caf\xe9", b"# caf\xe8", "# é\u2028\ufffd".encode(), b"\f"]
    for seed in range(60):
        pick = random.Random(seed)
        lines = [pick.choice(pieces) for _ in range(pick.choice([3, 12, 300]))]
        for at in pick.sample(range(len(lines)), 3):
            lines[at] = b"v = 1 " + lines[at]
        data = pick.choice([b"", b"\xef\xbb\xbf"]) + b"def f(): pass\n"
        data += b"".join(line + pick.choice([b"\n", b"\r\n"]) for line in lines)
        data += pick.choice([b"", b"last = 1"])
        tools = state({"a.py": data})
        shown = tools.text("a.py")
        new = shown.replace("v = 1", "v = 2")
        if how == "block":
            assert not reply(tools, f"a.py\n```python\n{new.removesuffix(chr(10))}\n```\n"), seed
        else:
            args = {"content": new} if how == "write_file" else {"old": shown, "new": new}
            assert tools.use(how, {"path": "a.py"} | args).success, seed
        assert (folder / "a.py").read_bytes() == data.replace(b"v = 1", b"v = 2"), seed


def test_an_edit_takes_away_the_very_line_that_it_names(state, folder):
    tools = state({"a.txt": b"top\ncaf\xe9\r\ncaf\xe8\n"})
    tools.use("edit_file", {"path": "a.txt", "old": "top\ncaf\ufffd\n", "new": "top\n"})
    assert (folder / "a.txt").read_bytes() == b"top\ncaf\xe8\n"
