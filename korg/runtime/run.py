"""From a command line's flags to a run under way, for the terminal and the dashboards alike.

Every command that names a run imports this, so what a run needs is imported when one begins.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from korg.history.project.projects import project_at
from korg.runtime.leader.budget import Spending
from korg.runtime.leader.leader import Order
from korg.settings import Settings, load_settings

if TYPE_CHECKING:
    from korg.history.record.recorder import Recorder
    from korg.runtime.leader.dispatcher import Dispatcher
    from korg.runtime.leader.leader import Leader
    from korg.runtime.leader.report import RunReport

RunKind = Literal["campaign", "run-once"]


@dataclass(frozen=True)
class Launch:
    """The flags that hold for every run which this process starts."""

    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    mode: str | None = None
    check: str | None = None
    # Zero for each limit that was not given.
    limits: Spending = field(default_factory=Spending)
    jobs: int | None = None
    # The address of a Dask scheduler, or `local`.
    cluster: str | None = None
    preview: bool = False
    speculative: bool = False
    unchecked: bool = False
    allow_test_changes: bool = False
    # --goal or --yes: nothing is asked, even if somebody watches.
    unattended: bool = False

    def settings(self, root: Path) -> Settings:
        return load_settings(
            root, provider=self.provider, model=self.model, base_url=self.base_url, check=self.check
        )


def next_mode(root: Path, launch: Launch, settings: Settings) -> str:
    """The flag, then KORG_MODE, then the last switch in a dashboard, then the files."""
    from korg.history.control.resolver import chosen_mode

    if given := launch.mode or os.environ.get("KORG_MODE"):
        return given
    if project := project_at(root):
        with project:
            return chosen_mode(project) or settings.mode
    return settings.mode


def order_for(
    root: Path, launch: Launch, settings: Settings, task: str, kind: RunKind = "campaign"
) -> Order:
    """Refuses what cannot work, before anything is recorded."""
    from korg.runtime.leader.leader import check_order

    order = Order(
        task=task,
        kind=kind,
        mode=next_mode(root, launch, settings),
        preview=launch.preview,
        speculative=launch.speculative,
        unchecked=launch.unchecked,
        allow_test_changes=launch.allow_test_changes,
        provider=launch.provider,
        model=launch.model,
        base_url=launch.base_url,
    )
    check_order(order, settings)
    return order


def start_run(
    recorder: "Recorder", settings: Settings, order: Order, limits: Spending, attended: bool
) -> "Leader":
    from korg.runtime.leader.leader import Leader, begin

    return Leader(recorder, settings, order, begin(recorder, settings, order, limits), attended)


def lead(
    leader: "Leader",
    run: Callable[["Dispatcher"], "RunReport"],
    jobs: int | None,
    cluster: str | None = None,
) -> "RunReport":
    """Do the run to its recorded end. A campaign holds its lease meanwhile."""
    from korg.history.control.resolver import campaign_lease
    from korg.runtime.leader.dispatcher import lead_crew

    def leased(dispatcher: "Dispatcher") -> "RunReport":
        with campaign_lease(leader.recorder, leader.where):
            return run(dispatcher)

    return lead_crew(leader, leased if leader.order.kind == "campaign" else run, jobs, cluster)
