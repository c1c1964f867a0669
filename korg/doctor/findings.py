"""What a check found."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from korg.errors import KorgError

# Broken: something that korg is set to do will fail, or history is at risk.
State = Literal["ok", "warning", "broken"]


class Diagnosis(NamedTuple):
    state: State
    detail: str
    mend: str | None = None


@dataclass(frozen=True)
class Finding:
    """The keys of each check in `korg doctor --json`."""

    area: str
    check: str
    state: State
    detail: str
    mend: str | None


def failure(error: KorgError, state: State = "broken") -> Diagnosis:
    return Diagnosis(state, error.message, error.hint)


def findings(area: str, check: str, run: Callable[[], Iterable[Diagnosis]]) -> Iterator[Finding]:
    """Runs one check. An error that stops it becomes its finding, so that the others go on."""
    try:
        for result in run():
            yield Finding(area, check, *result)
    except KorgError as error:
        yield Finding(area, check, *failure(error))
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        mend = "Check the path, its permissions and the free space."
        yield Finding(area, check, "broken", f"{error.strerror or error}{where}.", mend)
