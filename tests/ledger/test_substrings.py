"""Whichever library this Python gets finds just what a plain search does."""

from hypothesis import given
from hypothesis import strategies as st

from korg.ledger.substrings import bytes_finder, text_finder

LETTERS = "ab\0é会😀"
PATTERNS = st.lists(st.text(LETTERS, min_size=1, max_size=3), unique=True, max_size=8)


@given(PATTERNS, st.text(LETTERS, max_size=40))
def test_every_match_is_found_at_its_characters(patterns, text):
    found = text_finder(patterns)(text)
    assert sorted(found) == [
        (index, start, start + len(pattern))
        for index, pattern in enumerate(patterns)
        for start in range(len(text))
        if text.startswith(pattern, start)
    ]
    assert found == sorted(found, key=lambda match: match[2])


@given(PATTERNS, st.text(LETTERS, max_size=40))
def test_the_patterns_that_data_holds_are_named(patterns, text):
    held = {index for index, pattern in enumerate(patterns) if pattern in text}
    encoded, data = [pattern.encode() for pattern in patterns], b"\xff" + text.encode()
    assert set(bytes_finder(encoded, overlapping=True)(data)) == held
    some = set(bytes_finder(encoded, overlapping=False)(data))
    assert some <= held
    assert bool(some) == bool(held)
