"""What lies behind a row: its details, patches, files and blame."""

from dataclasses import dataclass, field

from korg.board.shapes.ledger import PathStatus, Row

# A kind and its text. The kind is `comment`, `keyword`, `string`, `number`, `name` or empty.
Piece = tuple[str, str]


@dataclass(frozen=True)
class FilePatch:
    path: str
    status: str
    added: int
    removed: int
    binary: bool
    # The hunks of a unified diff, from the first "@@".
    text: str
    truncated: bool = False
    # The first lines of `text`, each without its first character. Empty for an unknown language.
    highlighted: list[list[Piece]] = field(default_factory=list)


@dataclass(frozen=True)
class Diff:
    a: int
    # None is the folder now.
    b: int | None
    patches: list[FilePatch]
    # Changed files beyond `patches`.
    more: int = 0


@dataclass(frozen=True)
class Detail:
    row: Row
    # Like YAML. For an event that is no call, `args` has its fields.
    args: str
    result: str
    redacted: list[str]
    hash: str
    duration_ms: int | None
    patches: list[FilePatch]
    more: int = 0
    # Why the patches cannot be shown, if that is so.
    note: str = ""


@dataclass(frozen=True)
class Files:
    """By path. If there are too many, those that the step changed are kept."""

    seq: int
    paths: list[PathStatus]
    more: int = 0
    # They are a worktree's, and not the project's folder.
    speculative: bool = False


@dataclass(frozen=True)
class FileText:
    seq: int
    path: str
    text: str
    size: int
    binary: bool = False
    truncated: bool = False


@dataclass(frozen=True)
class BlameLine:
    line: int
    text: str
    # The event that wrote it, or None if this ledger has none.
    seq: int | None
    # The agent or, without `by_agent`, a word for why there is none.
    who: str
    by_agent: bool
    # The prompt, or what is known instead.
    why: str


@dataclass(frozen=True)
class Blame:
    seq: int
    path: str
    lines: list[BlameLine]
    more: int = 0
