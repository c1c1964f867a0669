"""Restores the user's tests in a Rust file, which keeps them beside the code."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Comments and literals come first, so that a bracket inside one is not counted.
_TOKEN = re.compile(
    rb"""//[^\n]* | /\* | \b[bc]?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*"
    | '(?:\\.[^']{0,8}|[^'\\]|[\x80-\xff]{2,4})' | \#!?\[ | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(rb"/\*|\*/")
_FOR_TESTS = re.compile(rb"#\[(?:cfg\((?:all\()?test\b|(?:\w+::)*(?:rs)?test\b)")


class _Item(NamedTuple):
    """A module, function or other item, from its first attribute to its last bracket."""

    start: int
    end: int
    attributes: bytes
    header: tuple[bytes, ...]
    # Where its opening brace ends, if it has one.
    body: int | None

    @property
    def name(self) -> tuple[bytes, ...]:
        # A test double and the real item share a name.
        real = (b"not(test)",) if b"not(test)" in self.attributes else ()
        for index, word in enumerate(self.header):
            if word in (b"mod", b"fn"):
                return self.header[index : index + 2] + (real if word == b"fn" else ())
        return self.header + real


def with_original_items(old: bytes, new: bytes | None) -> bytes | None:
    """`new` with each `#[cfg(test)]` and `#[test]` item of `old` as it was."""
    restored = _restored(old, new or b"")
    if new is None:
        return old if restored else None
    return restored


def _restored(old: bytes, new: bytes) -> bytes:
    present = list(_items(new))
    edits, missing = [], []
    for item in _items(old):
        twin = next((other for other in present if other.name == item.name), None)
        text = old[item.start : item.end]
        if twin:
            present.remove(twin)
        if _FOR_TESTS.search(item.attributes):
            if twin is None:
                missing.append(b"\n" + text + b"\n")
            elif _words(new[twin.start : twin.end]) != _words(text):
                edits.append((twin.start, twin.end, text))
        elif item.name[:1] == (b"mod",) and item.body and twin and twin.body:
            inner = _restored(old[item.body : item.end - 1], new[twin.body : twin.end - 1])
            edits.append((twin.body, twin.end - 1, inner))
    for start, end, text in sorted(edits, reverse=True):
        new = new[:start] + text + new[end:]
    return new + b"".join(missing)


def _words(source: bytes) -> list[bytes]:
    return [token[0] for token in _tokens(source)]


def _tokens(source: bytes) -> Iterator[re.Match[bytes]]:
    position = 3 if source.startswith(b"\xef\xbb\xbf") else 0
    depth = 0  # Rust's block comments nest.
    while token := (_COMMENT_MARK if depth else _TOKEN).search(source, position):
        position = token.end()
        if depth or token[0] == b"/*":
            depth += 1 if token[0] == b"/*" else -1
        elif not token[0].startswith(b"//"):
            yield token


def _items(source: bytes) -> Iterator[_Item]:
    tokens = _tokens(source)
    for first in tokens:
        token: re.Match[bytes] | None = first
        attributes, header = b"", list[bytes]()
        while token and token[0] not in (b"{", b";", b"#!["):
            group = _group(token, tokens)
            if token[0] == b"#[":
                attributes += b"".join(part[0] for part in group)
            else:
                header += (part[0] for part in group)
            token = next(tokens, None)
        if token:
            end = _group(token, tokens)[-1].end()
            body = token.end() if token[0] == b"{" else None
            if body and b"use" in header and (semicolon := next(tokens, None)):
                end = semicolon.end()
            yield _Item(first.start(), end, attributes, tuple(header), body)


def _group(first: re.Match[bytes], tokens: Iterator[re.Match[bytes]]) -> list[re.Match[bytes]]:
    """`first`, and if it opens a bracket, all up to the one that closes it."""
    group, depth = [], 0
    token: re.Match[bytes] | None = first
    while token:
        group.append(token)
        depth += (token[0] in (b"(", b"[", b"{", b"#[", b"#![")) - (token[0] in (b")", b"]", b"}"))
        token = next(tokens, None) if depth > 0 else None
    return group
