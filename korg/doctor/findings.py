"""What a check found."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, NamedTuple

from korg.errors import KorgError

# Broken: something that korg is set to do will fail, or history is at risk.
State = Literal["ok", "warning", "broken"]


class Finding(NamedTuple):
    """The keys of each check in `korg doctor --json`."""

    state: State
    detail: str
    mend: str | None = None
    # `findings` fills these in.
    area: str = ""
    check: str = ""


ok = partial(Finding, "ok")
warning = partial(Finding, "warning")
broken = partial(Finding, "broken")
# What a check gives: one finding, several, or None if it does not apply here.
Verdict = Finding | Iterable[Finding] | None


def failure(error: KorgError) -> Finding:
    return broken(error.message, error.hint)


def findings(area: str, check: str, run: Callable[[], Verdict]) -> list[Finding]:
    """Runs one check. An error that stops it becomes its finding, so that the others go on."""
    found: list[Finding] = []
    try:
        verdict = run()
        found.extend([verdict] if isinstance(verdict, Finding) else verdict or ())
    except KorgError as error:
        found.append(failure(error))
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        mend = "Check the path, its permissions and the free space."
        found.append(broken(f"{error.strerror or error}{where}.", mend))
    return [each._replace(area=area, check=check) for each in found]
