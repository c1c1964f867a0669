"""Makes an agent's tool calls, and remembers the files and the check that they showed."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from korg.history.events import CheckResult, ReadResult, ToolArgs
from korg.runtime.loop.folder import Rejected
from korg.runtime.loop.persona import say
from korg.runtime.protocol import Outcome, Session

EDITING = frozenset({"edit_file", "write_file", "delete_file"})
MAX_PAGES = 10


class ToolState:
    def __init__(self, session: Session, files: Sequence[str], shown: Sequence[str]) -> None:
        self._session = session
        self._texts: dict[str, str] = {}
        self.files = set(files)
        # The files that the model has been given, has read or has written, in that order.
        self.seen = list(shown)
        # Whether files may have changed since the model last said that it was done.
        self.changed = False
        # The check's outcome, if it ran since the last change.
        self._checked: Outcome | None = None

    def use(self, tool: str, args: dict[str, Any]) -> Outcome:
        outcome = self._session.use(tool, args)
        if tool == "check" and outcome.result_as(CheckResult).check:
            self._checked = outcome
        if tool == "run" or (tool in EDITING and outcome.success):
            self.changed, self._checked = True, None
            self._texts.clear()
        if outcome.success and tool in (*EDITING, "read_file"):
            path = ToolArgs.like(args).path or ""
            if tool == "delete_file":
                self.files.discard(path)
            else:
                self.files.add(path)
                self.seen = list(dict.fromkeys([*self.seen, path]))
        return outcome

    def write(self, path: str, text: str) -> None:
        """Replace a file's text. Raises `Rejected`."""
        known = dict(self._texts)
        outcome = self.use("write_file", {"path": path, "content": text})
        if not outcome.success:
            raise Rejected(outcome.output)
        self._texts = known | {path: text}

    def check(self) -> Outcome:
        return self._checked or self.use("check", {})

    def text(self, path: str) -> str:
        """The whole file. Raises `Rejected`."""
        if path in self._texts:
            return self._texts[path]
        pages: list[str] = []
        args: dict[str, Any] = {"path": path}
        for _ in range(MAX_PAGES):
            outcome = self._session.use("read_file", args)
            if not outcome.success:
                raise Rejected(outcome.output)
            page = outcome.result_as(ReadResult)
            whole = page.start == 1 and page.end == page.lines
            pages.append(outcome.output if whole else outcome.output[: page.length])
            if page.end == page.lines:
                return self._texts.setdefault(path, "".join(pages))
            if not page.length:
                break
            args = {"path": path, "start": page.end + 1}
        raise Rejected(say("too_long", path=path))

    def texts(self) -> dict[str, str]:
        """The files in `seen` that can be read."""
        found = {}
        for path in self.seen:
            with suppress(Rejected):
                found[path] = self.text(path)
        self.seen = list(found)
        return found
