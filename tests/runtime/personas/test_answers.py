import json
from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korg.runtime.loop.folder import Rejected
from korg.runtime.loop.persona import say
from korg.runtime.personas.captain import read_contract
from korg.runtime.personas.evaluator import read_opinion, read_review
from korg.runtime.personas.harper import read_survey
from korg.runtime.protocol.jobs import Contract, Criterion, Opinion, Package, Review, Survey

READERS = {
    "ask_survey": partial(read_survey, ["a.py"]),
    "ask_contract": read_contract,
    "ask_review": read_review,
    "ask_opinion": read_opinion,
}


def plan(*packages, **more):
    return json.dumps({"packages": packages} | more)


@pytest.mark.parametrize(
    "frame",
    ["@", "See {this}:\n```json\n@\n```\nBye.", '<think>{"files": []}</think>@ {"other": 1}'],
)
def test_the_object_is_found_amid_prose(frame):
    body = '{"files": ["./a.py", "gone.py", "a.py"], "risks": "One.", "notes": null}'
    assert read_survey(["a.py"], frame.replace("@", body)) == Survey(("a.py",), ("One.",))


def test_quoted_values_are_forgiven():
    assert read_review('{"accept": "false", "feedback": "No."}') == Review(False, "No.")
    assert read_opinion('{"score": "6.8"}') == Opinion(7)


@pytest.mark.parametrize("key", READERS)
def test_a_copy_of_the_example_is_unusable(key):
    example = say(key, packages=8, criteria=12)
    example = example.replace("<true or false>", "true").replace("<0 to 10>", "5")
    for copy in (example, example.replace("<", "").replace(">", "")):
        with pytest.raises(Rejected, match="placeholder"):
            READERS[key](copy)


def test_a_contract_gets_safe_ids_and_dependency_order():
    reply = plan(
        {"id": "../The API", "task": "b", "after": 7, "files": "a.py", "check": " "},
        {"id": 7, "task": "a"},
        {"id": "the-api", "task": "c"},
        criteria=["Works.", {"text": "Runs.", "command": "true"}],
    )
    packages = (
        Package("7", "a"),
        Package("the-api-2", "c"),
        Package("the-api", "b", ("a.py",), ("7",)),
    )
    criteria = Criterion("Works."), Criterion("Runs.", "true")
    assert read_contract(reply) == Contract(packages, criteria)
    assert len(read_contract(plan("a", criteria=list("abcdefghijklmn"))).criteria) == 12


@pytest.mark.parametrize(
    ("key", "reply", "why"),
    [
        ("ask_contract", plan(), "1 to 8"),
        ("ask_contract", plan(*"abcdefghi"), "1 to 8"),
        ("ask_contract", plan({"id": "a"}), "no task"),
        ("ask_contract", plan({"task": "a", "after": ["z"]}), "not an earlier"),
        ("ask_contract", plan({"task": "a", "after": 2}, {"task": "b", "after": 1}), "circle"),
        ("ask_survey", '{"files": ["gone.py"]}', "exists"),
        ("ask_review", '{"accept": "maybe"}', "bool"),
        ("ask_opinion", '{"score": 11}', "0 to 10"),
        ("ask_opinion", '{"score": NaN}', "0 to 10"),
        ("ask_opinion", "Ten out of ten.", "no JSON"),
    ],
)
def test_an_unusable_reply_is_told_why(key, reply, why):
    with pytest.raises(Rejected, match=why):
        READERS[key](reply)


FIELDS = st.sampled_from([*Package.__struct_fields__, "text", "command"])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(0, 3)
    | st.sampled_from(["a", "A", "1", "", "/", "\ud800"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(FIELDS, inner),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(VALUES, VALUES)
def test_any_json_is_refused_or_gives_a_sound_contract(packages, criteria):
    with suppress(Rejected):
        seen = set()
        reply = json.dumps({"packages": packages, "criteria": criteria})
        for package in read_contract(reply).packages:
            assert package.id.replace("-", "").isalnum()
            assert package.id not in seen
            assert set(package.after) <= seen
            assert package.task.encode()
            seen.add(package.id)
