"""The flags of the commands that run agents, and the loop that watches a run to its end."""

import math
import re
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from korg.cli.context import settings_for, writing
from korg.cli.options import GLOBAL, argument, flag, option
from korg.cli.output import Exit, agrees, can_ask, notice
from korg.errors import KorgError, Refusal
from korg.history.project import project_root
from korg.runtime.leader import Spending
from korg.runtime.run import Launch, RunKind, lead, order_for, start_run
from korg.runtime.sandbox import NoSandbox
from korg.settings import DEFAULT_MAX_COST, Settings, parse_duration

if TYPE_CHECKING:
    from korg.runtime.leader import Leader

_PANEL = "Budget"
_SCHEDULER = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}")
MaxSteps = Annotated[
    int | None,
    option("N", "Model calls plus tool calls.", min=1, max=10**9, rich_help_panel=_PANEL),
]
MaxTokens = Annotated[
    int | None,
    option("N", "Tokens in and out.", min=1, max=10**12, rich_help_panel=_PANEL),
]
MaxCost = Annotated[
    float | None,
    option("USD", f"At list price. Default: {DEFAULT_MAX_COST}.", rich_help_panel=_PANEL),
]
MaxTime = Annotated[str | None, option("TIME", "Such as 90s, 20m or 8h.", rich_help_panel=_PANEL)]
RunName = Annotated[str | None, argument("SESSION", "Default: the latest run.")]
Preview = Annotated[bool, flag("--preview", "Show the diff, and land nothing.")]
AllowTestChanges = Annotated[
    bool, flag("--allow-test-changes", "Land even if only the changed tests pass.")
]
Speculative = Annotated[bool, flag("--speculative", "Warm one build cache for all workers.")]
Jobs = Annotated[
    int | None,
    option("N", "Workers at once. Default: the cores, up to 4.", "--jobs", "-j", min=1),
]


def _usable_cluster(address: str | None) -> str | None:
    if address is not None and not find_spec("distributed"):
        raise KorgError("--cluster needs Dask.", "In korg's clone, run: pip install '.[cluster]'")
    if address not in (None, "local") and not _SCHEDULER.fullmatch(address or ""):
        raise KorgError(
            "--cluster takes the address of a Dask scheduler, or `local`.",
            "For example: --cluster tls://scheduler:8786",
        )
    return address


Cluster = Annotated[
    str | None,
    option(
        "ADDRESS",
        "Run the workers on this Dask scheduler; `local` starts one.",
        callback=_usable_cluster,
    ),
]


def spending(
    steps: int | None, tokens: int | None, time: str | None, cost: float | None
) -> Spending:
    """The budget flags as limits, with zero for each that was not given."""
    milliseconds = 0 if time is None else max(round(parse_duration(time) * 1000), 1)
    if cost is not None and not 0 < cost <= 10**6:
        raise KorgError(
            "--max-cost takes US dollars, above 0 and up to a million.",
            "For example: --max-cost 2.50",
        )
    return Spending(steps or 0, tokens or 0, milliseconds, math.ceil((cost or 0) * 1e6))


def launch_from_flags() -> Launch:
    """A `Launch` with only the global flags set."""
    return Launch(GLOBAL.provider, GLOBAL.model, GLOBAL.base_url, GLOBAL.mode)


def ask_to_run_unconfined(refusal: NoSandbox, *, yes: bool = False) -> None:
    """Return only if the user agrees. --yes skips questions, and does not answer this one."""
    if yes or not can_ask():
        raise refusal
    notice(f"{refusal.message} {refusal.hint}")
    if not agrees("Run unconfined this time?"):
        raise Refusal("Nothing was run.")


def with_consent(
    root: Path, launch: Launch, settings: Settings, task: str, kind: RunKind = "campaign"
) -> Launch:
    """Refuse a task that cannot be run. If it lacks only a sandbox, ask the user."""
    try:
        order_for(root, launch, settings, task, kind)
    except NoSandbox as refusal:
        ask_to_run_unconfined(refusal, yes=launch.unchecked)
        return replace(launch, unconfined=True)
    return launch


def run_task(launch: Launch, task: str, as_json: bool, kind: RunKind = "campaign") -> NoReturn:
    """Start a new run, and conduct it."""
    root = project_root(GLOBAL.repo)
    settings = settings_for(root, launch.check, asking=not launch.unchecked)
    launch = with_consent(root, launch, settings, task, kind)
    order = order_for(root, launch, settings, task, kind)
    attended = not launch.unattended and can_ask()
    with writing(kind) as (recorder, _):
        conduct(start_run(recorder, settings, order, launch.limits, attended), launch, as_json)


def conduct(leader: "Leader", launch: Launch, as_json: bool) -> NoReturn:
    """Do a run, show it, and exit. It has its own thread, so Ctrl-C never interrupts a write."""
    from korg.cli.render.report import show_report
    from korg.cli.watching import watch
    from korg.runtime.providers import client_of, no_model_notice

    # With --provider, the repair search is the user's own choice.
    if not leader.order.provider:
        for line in no_model_notice(leader.settings):
            notice(line)
    if client := client_of(leader.settings, "benjamin"):
        reach = (
            "has the network and its own credentials, which the usual sandbox withholds"
            if leader.sandbox
            else "runs unconfined, with your own rights"
        )
        notice(f"The builder is {client}. It {reach}.")
    if warning := leader.cost_warning():
        notice(warning)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(lead, leader, launch)
        try:
            watch(leader, future)
        except KeyboardInterrupt:
            pass
        finally:
            leader.stopping.set()
            # A second Ctrl-C must not close the ledger under a run that is recording its end.
            while not future.done():
                with suppress(KeyboardInterrupt):
                    wait([future])
    report = future.result()
    show_report(leader, report, as_json)
    raise Exit(report.exit_code)
