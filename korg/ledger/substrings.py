"""Finds many strings in one pass over a text, in linear time.

The library depends on the Python: ahocorasick-rs has no wheel for 3.15, and daachorse has none for
Linux on Arm. Each is imported on first use, so that a project without secrets does without it.
"""

import sys
from collections.abc import Callable

# A pattern's index, and where it starts and ends.
Match = tuple[int, int, int]


def text_finder(patterns: list[str]) -> Callable[[str], list[Match]]:
    """A search for every match, also those that overlap, in the order in which they end."""
    if sys.version_info >= (3, 15):
        from daachorse import CharwiseDoubleArrayAhoCorasick

        find = CharwiseDoubleArrayAhoCorasick(patterns).find_overlapping
        return lambda text: [(index, start, end) for start, end, index in find(text)]
    from ahocorasick_rs import AhoCorasick, Implementation

    finder = AhoCorasick(patterns, implementation=Implementation.ContiguousNFA)
    return lambda text: finder.find_matches_as_indexes(text, overlapping=True)


def bytes_finder(patterns: list[bytes], *, overlapping: bool) -> Callable[[bytes], list[int]]:
    """A search for the index of each match's pattern."""
    if sys.version_info >= (3, 15):
        from daachorse import DoubleArrayAhoCorasick

        finder = DoubleArrayAhoCorasick(patterns)
        find = finder.find_overlapping if overlapping else finder.find
        return lambda data: [index for _, _, index in find(data)]
    from ahocorasick_rs import BytesAhoCorasick

    find = BytesAhoCorasick(patterns).find_matches_as_indexes
    return lambda data: [index for index, _, _ in find(data, overlapping=overlapping)]
