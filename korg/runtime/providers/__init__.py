"""Calls the models of OpenAI, Anthropic, Ollama and compatible servers."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .base import (
        FIRST_TRY,
        FailureKind,
        Message,
        Model,
        PromptTooLong,
        ProviderError,
        Reasoning,
        Reply,
        Sampling,
        ToolCall,
        ToolSpec,
        ToolsUnsupported,
    )
    from .discovery import no_model_notice
    from .registry import (
        DEFAULT_URLS,
        DETERMINISTIC,
        ROTATOR,
        ModelEndpoint,
        client_of,
        endpoints_of,
        is_model,
        key_variable,
        look_up,
        model_of,
        open_model,
        refuse_diversion,
        validate_model,
    )
    from .server import Server
else:
    __getattr__ = lazy_exports(__name__)
