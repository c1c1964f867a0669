import time

import msgspec
import pytest

from korg.runtime.providers.base import Message
from korg.runtime.providers.registry import open_model
from korg.settings import Settings


@pytest.fixture(params=["ollama", "openai", "grok", "anthropic"])
def provider(request):
    return request.param


@pytest.fixture
def retries():
    """(kind, attempt, delay) for each retry."""
    return []


@pytest.fixture
def connect(retries):
    """Open the model `m` on a test's own server."""

    def connect(provider, url, *, endpoint=None, persona=None, **resilience):
        table = {
            "default_llm": provider,
            "default_model": "m",
            provider: {"base_url": url} | (endpoint or {}),
            "personas": {"benjamin": persona or {}},
            "resilience": {"initial_delay_ms": 1} | resilience,
        }
        return open_model(
            msgspec.convert(table, Settings),
            "benjamin",
            lambda error, attempt, delay: retries.append((error.kind, attempt, delay)),
        )

    return connect


@pytest.fixture
def ask():
    def ask(model, messages=None, tools=(), seconds=60):
        messages = messages or [Message("user", "Hello")]
        return model.reply(messages, tools, deadline=time.monotonic() + seconds)

    return ask
