"""Sums up each session from its events: its prompts, steps, tokens and state."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .cost import Bill, Cost, cost_of
    from .counts import Counts, counts_in_words
    from .folds import erase_folds, summarise_sessions
    from .prices import context_window, cost_usd
    from .prompt_list import latest_starts, list_prompts, newest_prompts, prompt_at, summary_at
    from .prompt_steps import Standing, effects_of, read_effects, step_ends
    from .prompt_summary import (
        PromptFile,
        PromptSummary,
        cancel_out,
        early_answer,
        patch_of,
        summarise_prompt,
    )
    from .prompts import Check, Prompt, is_sub_agent, opens_prompt, prompt_in_force, prompt_of
    from .reading import (
        LISTED,
        SessionSummary,
        catch_up,
        is_work_session,
        latest_sessions,
        read_outline,
        read_session,
        summarise,
        title_of,
    )
    from .remarks import record_remark
    from .runs import STATUS_EVENTS, RunState, WorkerState, resume_command
    from .state import SessionState, Status
    from .status import Coverage, LastRun, coverage, gaps_and_running, last_run, last_session
else:
    __getattr__ = lazy_exports(__name__)
