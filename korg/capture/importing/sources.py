"""Which files an import reads: those named, those in folders, and this project's past sessions."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from korg.capture.importing.files import Unreadable, lines_of, opened, rows_of
from korg.capture.importing.formats import sniff

# What Claude Code keeps beside a sub-agent's transcript.
_SIDE_FILES = (".meta.json", ".jsonl.record")
_ROWS_SAMPLED = 50


def expand(paths: Iterable[Path]) -> list[Path]:
    """Each folder gives way to the files in it, those of a folder before those below."""
    return [file for path in paths for file in (_files_in(path) if path.is_dir() else [path])]


def is_partial(path: Path) -> bool:
    """Such a file is read last, so that a transcript of the same session wins."""
    with suppress(Unreadable), opened(path) as file:
        form, _ = sniff(lines_of(file))
        return form is not None and form.partial
    return False


def past_sessions(root: Path) -> list[Path]:
    """The transcripts of Claude Code, Codex and Gemini CLI that began in the project."""
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    codex = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    gemini = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini"
    transcripts = [
        *sorted(claude.glob("projects/*/*.jsonl")),
        *sorted(codex.glob("*sessions/**/rollout-*.jsonl*"), key=lambda path: path.name),
    ]
    chats = sorted(gemini.glob("tmp/*/chats/session-*.json*"))
    return [
        *(path for path in transcripts if _within(_first(path, "cwd"), root)),
        *(path for path in chats if _is_chat_of(path, root)),
    ]


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {".git"})
        paths = (Path(parent, name) for name in sorted(names) if not name.endswith(_SIDE_FILES))
        yield from filter(Path.is_file, paths)


def _first(path: Path, name: str) -> str | None:
    with suppress(Unreadable):
        for row in islice(rows_of(path), _ROWS_SAMPLED):
            payload = row.get("payload")
            if isinstance(value := (payload if isinstance(payload, dict) else row).get(name), str):
                return value
    return None


def _is_chat_of(path: Path, root: Path) -> bool:
    """A chat holds the hash of the folder where it began. A file above it may name that folder."""
    chats_of = path.parent.parent
    digest = hashlib.sha256(os.fsencode(root)).hexdigest()
    with suppress(OSError):
        return _within(os.fsdecode((chats_of / ".project_root").read_bytes()).strip(), root)
    return digest in (chats_of.name, _first(path, "projectHash"))


def _within(folder: str | None, root: Path) -> bool:
    """A repository inside the project is a project of its own."""
    if not folder or not os.path.isabs(folder) or "\0" in folder:
        return False
    real = Path(os.path.realpath(folder))
    below = (part for part in (real, *real.parents) if root in part.parents)
    return real.is_relative_to(root) and not any(os.path.exists(part / ".git") for part in below)
