"""Removes secrets from what is sent to a cluster. A remote worker adds its own keys."""

from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from msgspec.structs import replace

from korg.ledger.redaction import PLACEHOLDER, redact_text
from korg.policy.rules import Rules
from korg.runtime.protocol import Build, Explore, Inspect, Job, Outcome, Plan
from korg.runtime.providers import DEFAULT_URLS
from korg.settings import Endpoint, RotatorCandidate, Settings
from korg.settings.schema import ENDPOINTS, RotatorSettings, Unaccepted

Place = TypeVar("Place", Endpoint, RotatorCandidate)

# A shorter key is a dummy for a local server, such as `x` or `ollama`.
_SHORTEST_KEY = 8


def for_travel(settings: Settings, root: Path) -> Settings:
    """Settings without keys, and with relative paths, as a worker's project lies elsewhere."""

    rules = Rules(settings.policy, root)
    deny_read = tuple(map(rules.anchored, settings.policy.deny_read))
    deny_write = tuple(map(rules.anchored, settings.policy.deny_write))
    return replace(
        settings,
        **{name: _bare(getattr(settings, name)) for name in ENDPOINTS},
        rotator=RotatorSettings(tuple(map(_bare, settings.rotator.candidates))),
        policy=replace(settings.policy, deny_read=deny_read, deny_write=deny_write),
        notices=(),
        misspelt=(),
        unaccepted=Unaccepted(),
    )


def job_for_travel(job: Job, settings: Settings) -> Job:
    """The job without secrets, which a check that ran on the leader may have printed."""
    places = [*(getattr(settings, name) for name in ENDPOINTS), *settings.rotator.candidates]
    keys = {key for place in places if len(key := place.api_key or "") >= _SHORTEST_KEY}

    def clean(text: str) -> str:
        for key in sorted(keys, key=len, reverse=True):
            text = text.replace(key, f"{PLACEHOLDER}secret]")
        return redact_text(text)

    if isinstance(job, Plan | Build):
        job = replace(job, feedback=tuple(map(clean, job.feedback)))
    if isinstance(job, Explore | Plan | Inspect | Build):
        result = job.check.result | {"output": clean(job.check.output)}
        job = replace(job, check=Outcome(job.check.success, result))
    return job


def with_own_keys(given: Settings, own: Settings) -> Settings:
    """Add a worker's keys to the settings. Each goes only to the address that it was set for."""

    def endpoint(name: str) -> Endpoint:
        theirs: Endpoint = getattr(given, name)
        ours: Endpoint = getattr(own, name)
        if ours.base_url or (theirs.base_url or "").rstrip("/") in ("", DEFAULT_URLS[name]):
            return replace(theirs, base_url=ours.base_url, api_key=ours.api_key)
        return theirs

    known = {_bare(candidate): candidate for candidate in own.rotator.candidates}
    candidates = tuple(known.get(each, each) for each in given.rotator.candidates)
    endpoints = {name: endpoint(name) for name in ENDPOINTS}
    return replace(given, **endpoints, rotator=RotatorSettings(candidates))


def _bare(place: Place) -> Place:
    return replace(place, api_key=None, base_url=place.base_url and _plain_url(place.base_url))


def _plain_url(url: str) -> str | None:
    try:
        parts = urlsplit(url.strip())
    except ValueError:  # No persona uses it, or the run would have been refused.
        return None
    if not parts.netloc:
        return None
    return redact_text(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
