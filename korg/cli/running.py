"""What `campaign` and `run-once` share: budget flags, and starting a leader."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from korg.cli.context import settings_for, writing
from korg.cli.options import GLOBAL
from korg.history.projects import project_root
from korg.settings import Settings, parse_duration

if TYPE_CHECKING:
    from korg.runtime.leader import Leader

_PANEL = "Budget"
MaxSteps = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Model calls plus tool calls.", rich_help_panel=_PANEL),
]
MaxTokens = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Tokens in and out.", rich_help_panel=_PANEL),
]
MaxTime = Annotated[
    str | None, typer.Option(metavar="TIME", help="Such as 90s, 20m or 8h.", rich_help_panel=_PANEL)
]


@dataclass(frozen=True)
class Limits:
    steps: int | None
    tokens: int | None
    time: str | None

    def over(self, settings: Settings) -> Settings:
        seconds = None if self.time is None else parse_duration(self.time)
        given = {"max_steps": self.steps, "max_tokens": self.tokens, "max_seconds": seconds}
        policy = replace(settings.policy, **{name: v for name, v in given.items() if v})
        return replace(settings, policy=policy)


@contextmanager
def leading(kind: str, task: str, check: str | None, limits: Limits) -> Iterator["Leader"]:
    from korg.runtime.leader import Leader, check_request

    settings = limits.over(settings_for(project_root(GLOBAL.repo), check))
    check_request(task, settings)
    with writing(kind) as (recorder, _):
        yield Leader(recorder, settings, task, kind)
