import pytest
from hypothesis import given
from hypothesis import strategies as st

from korg.runtime.index.blocks import blocks_of, own_texts
from korg.runtime.index.database import lines_of

PYTHON = "LIMIT = 3\n\nclass Cart:\n    @property\n    def total(self):\n        return 1\n"


@pytest.mark.parametrize(
    ("language", "source", "expected"),
    [
        ("python", PYTHON, [("", 1, 1), ("Cart", 3, 6), ("Cart.total", 4, 6)]),
        ("python", "def broken(:\n    pass\nx = 1\n", [("broken", 1, 2), ("", 3, 3)]),
        ("rust", "pub fn a(\n    x: u8,\n) {\n\n    x\n}\nstruct B;\n", [("a", 1, 6), ("B", 7, 7)]),
        ("go", "func (p *Pool) Run() {\n\tgo p.work()\n}\n", [("Run", 1, 3)]),
        ("javascript", "export const sum = (a, b) => {\n  return a + b;\n};\n", [("sum", 1, 3)]),
        ("ruby", "class A\n  def b\n    1\n  end\nend\n", [("A", 1, 5), ("b", 2, 4)]),
        ("", "class notes\n" * 50, [("", 1, 40), ("", 41, 50)]),
    ],
)
def test_definitions_have_their_line_ranges(language, source, expected):
    assert blocks_of(source.split("\n"), language) == expected


def test_a_bom_and_crlf_change_nothing():
    saved = ("\ufeff" + PYTHON.replace("\n", "\r\n")).encode()
    assert blocks_of(lines_of(saved), "python") == blocks_of(PYTHON.split("\n"), "python")


LINES = ["def a():", "  def b():", "class C:", "    pass", "}", "", "fn d() {", "x = 1", "\f", "\\"]


@given(st.lists(st.sampled_from(LINES)), st.sampled_from(["python", "rust", ""]))
def test_every_line_with_text_is_in_exactly_one_block(lines, language):
    texts = own_texts(lines, blocks_of(lines, language))
    assert sorted(" ".join(texts).split()) == sorted(" ".join(lines).split())
