"""The agent loop, the tools that it offers a model, and its prompts."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .answers import counts_as_answer, is_question
    from .builder import Builder
    from .context import importers, pointed_at, relevant_files
    from .conversation import Brief, clipped, essentials
    from .done import printed_done, without_done
    from .fenced import apply_blocks
    from .file_tools import refuse_elision
    from .folder import Rejected, as_shown
    from .loop import AgentLoop
    from .persona import (
        Persona,
        built_in_approach,
        has_own_prompt,
        load_persona,
        preload_prompts,
        say,
    )
    from .remarks import RemarkSession
    from .replies import json_objects, parse
    from .source import (
        DEFINITION,
        definitions,
        enclosing,
        first_line,
        has_conflict,
        is_resolved,
        keeping,
        language_of,
        parse_python,
        words,
    )
    from .task_scope import (
        asks_for_a_fix_and_more,
        asks_only_for_a_fix,
        may_ask_for_more,
        named_files,
    )
    from .tool_state import EDITING, ToolState
    from .tools import WRITING, Toolbox
else:
    __getattr__ = lazy_exports(__name__)
