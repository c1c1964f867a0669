"""A question gets its whole answer, and a task that needs a change gets no tick for words."""

import json

import pytest

from korg.runtime.loop.answers import is_question
from tests.support.folders import contents, write
from tests.support.model_server import ModelServer, call, say
from tests.support.projects import CALCULATOR, CHECK, FIXED, served_by
from tests.support.swarm import Swarm, answer

WORDS = "It sums [/x] both. " * 30 + "THE-END"
ANSWER = f"{WORDS}\n\ncalc.py\n```python\ndef add(a, b):\n    return sum((a, b))\n```"
INSTANT = ("--mode", "instant", "--goal")
DECLARED = say(WORDS) + call("done", status="answered", summary="That is all.")


@pytest.fixture
def ask(korg, folder):
    def run(words, replies, *, green=True, tools=True, code=0):
        write(folder, CALCULATOR | ({"calc.py": FIXED} if green else {}))
        swarm, before = Swarm(benjamin=replies), contents(folder)
        with ModelServer(swarm, tools) as server:
            done = korg(*words, *CHECK, *served_by(server), code=code)
        assert contents(folder)["calc.py"] == before["calc.py"]
        return done.stdout, len(swarm.told("benjamin"))

    return run


@pytest.mark.parametrize(
    ("words", "tools", "turns"),
    [
        (("--mode", "heavy", "--goal"), True, 3),
        (("--mode", "research", "--goal"), True, 3),
        (("run-once", "--repo", "."), False, 1),
    ],
)
def test_a_question_is_answered_once_and_whole(ask, words, tools, turns):
    shown, asked = ask((*words, "How does add work?", "--json"), say(ANSWER), tools=tools)
    report = json.loads(shown)
    assert (report["answer"], report["paths"], asked) == (ANSWER, [], turns)


@pytest.mark.parametrize("tools", [True, False])
def test_a_question_that_korg_cannot_read_needs_the_builders_word(ask, tools):
    word = call("done", status="answered") if tools else answer(tool="done", status="answered")
    words = ("run-once", "--repo", ".", "Wie rechnet add?", "--json")
    assert ANSWER in json.loads(ask(words, [say(ANSWER), word], tools=tools)[0])["answer"]


def test_a_question_on_a_red_suite_is_answered_without_a_tick(ask):
    shown, _ = ask((*INSTANT, "Why does add fail?"), say(f"{WORDS}\x1b[2J"), green=False)
    assert WORDS in shown
    assert "! Answered. No file changed, and the check still fails." in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("task", "replies", "green", "code", "turns"),
    [
        ("Füge Gutscheine hinzu", [say(WORDS)], True, 1, 4),
        ("Explain add", [say(WORDS)], False, 0, 1),
        ("Erkläre add", [DECLARED], False, 0, 1),
        ("Repariere add", [say(WORDS)], False, 1, 4),
        ("Fix add and document it", [DECLARED], False, 1, 1),
        ("Can you add coupons?", [say(WORDS)], True, 1, 4),
        ("Kannst du add reparieren?", [say(WORDS)], False, 1, 4),
        ("Kannst du Gutscheine einbauen?", [say(WORDS)], True, 1, 4),
        ("Is het mogelijk om coupons toe te voegen?", [say(WORDS)], True, 1, 4),
        ("Coupons, bitte", [say(f"I added them. {WORDS}")], True, 1, 4),
        ("What is add?", [call("done", status="blocked", summary=WORDS)], True, 1, 1),
    ],
)
def test_words_alone_succeed_only_where_no_change_is_needed(ask, task, replies, green, code, turns):
    shown, asked = ask((*INSTANT, task), replies, green=green, code=code)
    assert (WORDS in shown, "No file changed" in shown, asked) == (True, True, turns)


@pytest.mark.parametrize("mode", ["instant", "research"])
def test_an_answer_that_was_cut_off_is_no_success(ask, mode):
    words = ("--mode", mode, "--goal", "What is add?")
    assert "✓" not in ask(words, say(WORDS, cut_off=True), code=1)[0]


@pytest.mark.parametrize("tools", [True, False])
def test_research_takes_any_reply_as_its_answer(ask, tools):
    words = ("--mode", "research", "--goal", "Erkläre add", "--json")
    shown, asked = ask(words, say(WORDS), green=False, tools=tools)
    assert (json.loads(shown)["answer"], asked) == (WORDS, 3)


def test_only_a_plain_question_is_one():
    questions = [
        "\u8fd9\u662f\u4ec0\u4e48\uff1f",
        "\u03a4\u03b9 \u03ba\u03ac\u03bd\u03b5\u03b9;",
        "How do I create and delete a user?",
        "How is tax computed? Be brief.",
        "Explain calc.py",
        "Could you please explain add?",
    ]
    others = [
        "Why is it slow? Speed it up.",
        "The total is wrong. Can you fix it?",
        "It crashes. Could you get it working?",
        "How about a cache here?",
        "Explain the bug and fix it",
        "Describe the API in the README",
        "Erkläre add",
    ]
    assert list(filter(is_question, questions + others)) == questions
