"""A hook's own failures. Each is logged, and becomes a gap once the ledger can take one."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from korg.durable import Lock, make_folder
from korg.errors import KorgError
from korg.history.events import Actor, Gap
from korg.history.project import Project
from korg.home import korg_home
from korg.ledger.events import NO_SESSION
from korg.ledger.redaction import redact_text
from korg.ledger.secret_values import NO_VALUES
from korg.text import one_line

MAX_LOG_BYTES = 2**18
MAX_PENDING = 100
# How long a hook with an answer waits for a lock. A resident that waits 3 seconds counts as stuck.
PATIENCE_SECONDS = 2


class Fault(NamedTuple):
    time: str
    session: str
    message: str
    # Faults with one id make one gap.
    id: str

    def __str__(self) -> str:
        return self.message


class Faults:
    """Collects one hook's faults. `project` and `session` are set as they become known."""

    def __init__(self, hook: str, *, raising: bool = False) -> None:
        """`raising` is for a caller that has another way to record, and catches nothing."""
        self.hook = hook
        self._raising = raising
        self.project: Project | None = None
        self.session = NO_SESSION
        self.noted: list[Fault] = []
        # The latest error that was caught, with its redacted words.
        self.failure: tuple[Exception, str] | None = None

    @contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._raising:
                raise
            self.note(f"The {self.hook} hook failed: {explained(error)}")
            self.failure = error, self.noted[-1].message.partition(" failed: ")[2]

    def note(self, message: str, *, lasting: bool = False) -> None:
        """Note a fault. A `lasting` one recurs until it is mended, and makes one gap a session."""
        known = NO_VALUES
        # The fault may lie in the very store that this reads.
        with suppress(Exception):
            known = self.project.secrets.without_waiting() if self.project else known
        message = one_line(redact_text(message, known), 500)
        digest = hashlib.sha256(message.encode() if lasting else os.urandom(16)).hexdigest()
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self.noted.append(Fault(now, self.session, message, f"fault:{digest[:16]}"))

    def settle(self) -> None:
        """Log these faults, and record a gap for them and for any that still wait."""
        with suppress(OSError):
            _log(self.noted, self.project)
        if self.project is None or not (self.noted or _pending(self.project).exists()):
            return
        with suppress(OSError), _logs_lock():
            _keep(self.project, self.noted)
        # On a full disk, or a damaged or busy ledger, they go on waiting.
        with (
            suppress(KorgError, OSError),
            self.project.ledger.lock.held_within(PATIENCE_SECONDS) as is_free,
            _logs_lock(),
        ):
            if not is_free:
                return
            for fault in dict.fromkeys(recent_faults(self.project) + self.noted):
                gap = Gap(fault.message, at=fault.time)
                self.project.ledger.append(
                    gap.to_draft(fault.session, source_id=fault.id, recorded_by=Actor.HOOK)
                )
            if not self.noted:
                _pending(self.project).unlink(missing_ok=True)


def recent_faults(project: Project) -> list[Fault]:
    """The faults since a hook last worked, oldest first."""
    try:
        with open(_pending(project), "rb") as file:
            lines, changed = list(file), os.fstat(file.fileno()).st_mtime
    except FileNotFoundError:
        return []
    faults = []
    for line in lines:
        with suppress(ValueError, TypeError):
            faults.append(Fault(**json.loads(line)))
    when = datetime.fromtimestamp(changed, UTC).isoformat(timespec="seconds")
    # A full disk still lets an empty file be made.
    unsaid = "A hook failed and could not write down why. The disk may have been full."
    return faults or [Fault(when, NO_SESSION, unsaid, f"fault:{changed}")]


def log_path() -> Path:
    return korg_home() / "logs" / "hooks.log"


def explained(error: Exception) -> str:
    if isinstance(error, KorgError):
        return error.message
    if isinstance(error, OSError):
        return str(error)
    import traceback

    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(place.filename).name}:{place.lineno})"


def _pending(project: Project) -> Path:
    return log_path().with_name(f"{project.name}.faults")


def _logs_lock() -> AbstractContextManager[object]:
    make_folder(log_path().parent)
    return Lock(log_path().parent).held()


def _log(faults: list[Fault], project: Project | None) -> None:
    for fault in faults:
        path = log_path()
        with _logs_lock():
            if path.exists() and path.stat().st_size > MAX_LOG_BYTES:
                path.replace(path.with_suffix(".log.1"))
            fields = (fault.time, project.name if project else "-", one_line(fault.session, 80))
            with open(path, "a", encoding="utf-8") as file:
                print(*fields, fault.message, file=file)


def _keep(project: Project, faults: list[Fault]) -> None:
    known = {(fault.session, fault.id) for fault in recent_faults(project)}
    for fault in faults:
        if (fault.session, fault.id) not in known and len(known) < MAX_PENDING:
            with open(_pending(project), "a") as file:
                print(json.dumps(fault._asdict()), file=file)
