"""Decides whether a builder that changes nothing has answered its task.

In doubt it has not, so a request for a change gets no tick for words, in any language. A question
mark proves nothing, as a polite request has one too. Unless korg can read the task as a request for
words, the builder must say that it is one.
"""

import re
from dataclasses import replace

from korg.runtime.checks import is_by_name
from korg.runtime.loop.done import ANSWERED, without_done_blocks
from korg.runtime.loop.replies import parse, without_thinking
from korg.runtime.loop.task_scope import asks_only_for_a_fix
from korg.runtime.protocol import Outcome, Stop
from korg.runtime.providers import Reply

# The question marks of Latin, East Asian, Arabic, Greek and Ethiopic writing. Greek keyboards type
# a semicolon for theirs, and the Armenian one stands inside a word.
_ENDS_AS_QUESTION = re.compile(
    r"(?:[?\uff1f\u061f\u037e\u1367]|[\u0370-\u03ff];|\u055e[^\u0589.]*)\W*\Z"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_OPENING = re.compile(
    r"\W*(?:please |briefly )*(?:explain|describe|summari[sz]e|tell me|what|why|how|which|who"
    r"|where (?:is|are|do|does)|answer|be brief)\b",
    re.IGNORECASE,
)
_CHANGE = (
    r"(?:please |now |also )*(?:add|change|convert|create|delete|document|fix|implement|make|move"
    r"|refactor|remove|rename|replace|rewrite|update|write)\b"
)
# A polite request asks for work, unless its verb asks for words.
_POLITE = (
    r"(?:\b(?:can|could|would|will) you|(?:^|[.!?,]\s+)(?:(?:can|could|shall) we|any chance"
    r"|(?:how|what) about|do you (?:mind|think you)|why not|"
    r"why don.t (?:you|we)|is it possible to|mind))\b"
    r"(?!(?: please| briefly)* (?:explain|describe|summari[sz]e|tell|say|show|list)\b)"
)
_ORDER = re.compile(rf"(?:^\W*|[.!?]\s+){_CHANGE}|{_POLITE}", re.IGNORECASE | re.MULTILINE)
_ASKS_FOR_WORDS = re.compile(
    r"(?:^\W*|[.!?,:]\s+|\b(?:you|please|briefly|in|on|at|for|to|from) )"
    r"(?:explain|describe|summari[sz]e|tell|what|why|how|which|who|where|when)\b"
    # Other languages have the short ones too.
    r"|(?:^|[.!?]\s+)(?:does|did|(?:is|are|do|was|has)(?= .*\b(?:the|this|it|there|any|our)\b))\b",
    re.IGNORECASE,
)
# After an opening such as "Explain", these may ask for more, or name a file to write it in.
_GOES_ON = re.compile(rf"(?:[,;:]|\b(?:and|then)) {_CHANGE}|\breadme\b|\.md\b", re.IGNORECASE)


def is_question(task: str) -> bool:
    """Whether the task is plainly a question, and no part of it plainly asks for a change."""
    if _ORDER.search(task):
        return False
    sentences = [each for each in _SENTENCE_END.split(task) if each.strip()]
    asks = (_ENDS_AS_QUESTION.search(each) or _OPENING.match(each) for each in sentences)
    return bool(_ENDS_AS_QUESTION.search(task)) or (all(asks) and not _GOES_ON.search(task))


def counts_as_answer(
    task: str, check: Outcome | None, *, declared: bool = False, research: bool = False
) -> bool:
    """Whether words alone can do the task. `declared` says that the builder calls them an answer.

    `check` is the one from before the work.
    """
    if check and check.verdict != "unavailable" and not is_by_name(check):
        # An earlier version recorded this run, and its builder went on after such a reply.
        return False
    if research or (is_question(task) and _ASKS_FOR_WORDS.search(task)):
        return True
    is_failing = check is not None and check.verdict == "failed"
    return declared and not (is_failing and (asks_only_for_a_fix(task) or _ORDER.search(task)))


class AnswerJudge:
    """Keeps what a builder says, and decides whether that answers the task.

    `check` is the one from before the work. `edited` says that the builder has called an editing
    tool, with or without success.
    """

    def __init__(self, task: str, check: Outcome | None, *, research: bool) -> None:
        self.task, self.check, self.research = task, check, research
        # The longest reply that was no attempt at a change, and whether any was one.
        self.longest_reply, self.sent_code = "", False
        # Whether the builder has been asked if the task wants only words.
        self.was_asked = False

    def keep(self, reply: Reply) -> None:
        self.longest_reply = max(self.longest_reply, without_thinking(reply.text), key=len)

    def as_answer(self, stop: Stop, *, edited: bool) -> Stop:
        """`stop` with the model's whole answer, marked as one if that does the task."""
        findings, claim = dict(stop.findings), stop.claim
        declared = findings.pop(ANSWERED, False)
        if not (edited or self.sent_code) and stop.reason in ("finished", "gave_up"):
            if not (declared or stop.said_done) or parse(self.longest_reply)[0].strip() == claim:
                claim = max(self.longest_reply, claim, key=len)
            elif self.longest_reply not in claim:
                claim = f"{self.longest_reply}\n\n{claim}"
            if claim and stop.reason == "finished" and self.words_suffice(declared=declared):
                findings[ANSWERED] = True
        return replace(stop, claim=claim, findings=findings)

    def words_suffice(self, *, declared: bool = False) -> bool:
        return counts_as_answer(self.task, self.check, declared=declared, research=self.research)

    def ends_with(self, reply: Reply, *, edited: bool, changed: bool) -> bool:
        """Note a reply without calls, and say whether it does the task."""
        prose, blocks = parse(reply.text)
        asked = is_question(self.task) and not self.was_asked
        # Code in the answer to a question only illustrates it.
        self.sent_code |= bool(without_done_blocks(blocks)) and not asked
        if edited or self.sent_code or reply.cut_off or not (prose.strip() or blocks):
            return False
        self.keep(reply)
        # A command may have changed files, and then the check has to run.
        return (asked or not changed) and self.words_suffice()

    def must_ask(self, *, edited: bool) -> bool:
        """Whether the reply just noted may be an answer, which only the builder can tell. Once."""
        may_be = self.longest_reply and not (edited or self.was_asked) and is_question(self.task)
        if may_be and self.words_suffice(declared=True) and not self.words_suffice():
            self.was_asked = True
            return True
        return False
