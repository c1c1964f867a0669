import pytest

from korg.board.highlighting import highlighted

LINES = ["@@ -1 +1 @@", "+", " \tx = 'a", "-\ufeffreturn 1 # <b>", "+$ ls", "+" + "x " * 200]


def test_code_is_split_by_kind():
    assert highlighted("a.py", ["+return 1"]) == [
        [("keyword", "return"), ("", " "), ("number", "1"), ("", "")]
    ]
    assert highlighted("a.unknown", ["+return 1"]) == []


@pytest.mark.parametrize("path", ["a.py", "a.md", "a.html", "a.rs", "a.sh-session", "a.robot"])
def test_no_character_is_lost_or_added(path):
    shown = ["".join(text for _, text in line) for line in highlighted(path, LINES)]
    assert shown == [line[1:] for line in LINES]
