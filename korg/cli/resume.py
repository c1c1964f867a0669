"""`korg resume`."""

import dataclasses
from contextlib import ExitStack

from msgspec.structs import replace

from korg.cli.context import reading, settings_for
from korg.cli.options import GLOBAL, AsJson, Check, Yes, option
from korg.cli.output import can_ask
from korg.cli.running import (
    Cluster,
    Jobs,
    MaxCost,
    MaxSteps,
    MaxTime,
    MaxTokens,
    RunName,
    ask_to_run_unconfined,
    conduct,
    launch_from_flags,
    spending,
)
from korg.errors import KorgError
from korg.history.events import Actor
from korg.history.sessions import SessionState
from korg.runtime.leader import Order, Spending
from korg.runtime.run import Launch, recorded_check, resume_run
from korg.runtime.sandbox import NoSandbox
from korg.settings import Settings


def command(
    session: RunName = None,
    prompt: str | None = option("TEXT", "Go on from its result with this follow-up."),
    check: Check = None,
    yes: Yes = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
    max_steps: MaxSteps = None,
    max_tokens: MaxTokens = None,
    max_time: MaxTime = None,
    max_cost: MaxCost = None,
) -> None:
    """Go on with a run: after a stop, or with a follow-up.

    No recorded model call or step is made again. A budget flag says how much more it may spend.
    With --prompt, the model hears the conversation so far, and starts from your files and any work
    that has not landed.
    """
    more = spending(max_steps, max_tokens, max_time, max_cost)
    flags = Launch(check=check, limits=more, jobs=jobs, cluster=cluster, unchecked=yes)
    try:
        _resume(session, prompt, flags, as_json)
    except NoSandbox as refusal:
        # Asked with no lock held, as recording must not wait for the answer.
        ask_to_run_unconfined(refusal, yes=yes)
        _resume(session, prompt, dataclasses.replace(flags, unconfined=True), as_json)


def _resume(session: str | None, prompt: str | None, flags: Launch, as_json: bool) -> None:
    def settle(state: SessionState, order: Order) -> tuple[Order, Settings, Spending]:
        _inherit_flags(order)
        order, check = replace(order, unchecked=order.unchecked or flags.unchecked), None
        if prompt is None:
            _require_same_mode(order)
        else:
            order, check = _follow_up(order, prompt), flags.check or recorded_check(state)
        return order, settings_for(project.root, check), flags.limits

    flags = dataclasses.replace(flags, unattended=flags.unchecked or not can_ask())
    with reading() as project, ExitStack() as stack:
        leader = resume_run(
            stack, project, session, Actor.CLI, flags, settle, is_follow_up=prompt is not None
        )
        conduct(leader, flags, as_json)


def _follow_up(order: Order, task: str) -> Order:
    """The earlier order with a new task, and with the flags that were given this time."""
    mode = GLOBAL.mode if GLOBAL.mode and order.kind == "campaign" else order.mode
    order = replace(order, provider=GLOBAL.provider, model=GLOBAL.model, base_url=GLOBAL.base_url)
    return replace(order, task=task, mode=mode)


def _require_same_mode(order: Order) -> None:
    if GLOBAL.mode not in (None, order.mode):
        raise KorgError(f"The run's mode is {order.mode}, and stays so.", "Start a new campaign.")


def _inherit_flags(order: Order) -> None:
    flags = launch_from_flags().resuming(order)
    GLOBAL.provider, GLOBAL.model, GLOBAL.base_url = flags.provider, flags.model, flags.base_url
