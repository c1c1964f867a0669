"""Reads from a task's text which files it names, and whether it asks for more than a fix.

The reading is cautious: a task that it does not recognise, as in another language, counts as
asking for more. That only turns off shortcuts, and has the model say whether its work is done.
"""

import posixpath
import re
from collections.abc import Collection

from korg.runtime.loop.replies import PATH
from korg.runtime.loop.source import language_of

# A task of fewer words, in any language, is taken to have one part.
FEW_WORDS = 5

_CODE = re.compile(r"```.*?```|`[^`\n]*`|(?<=\w)\([^()\n]*\)", re.DOTALL)
_SENTENCE_END = re.compile(r"[.!?;](?:\s+|$)|\n\s*\n|\n\s*(?:[-*]|\d+[.)])\s")
_FAULT = re.compile(
    r"\b(?:fix\w*|repair|correct|debug|bug\w*|fail\w*|pass(?:es|ing)?|green|wrong\w*|broken?"
    r"|incorrect\w*|crash\w*|hangs?|off.by.one|instead|but|never)\b|error\b",
    re.IGNORECASE,
)
_DESCRIBES = re.compile(
    r"\b(?:is|are|was|it|tests?|returns?|gives?|raises?|gets?|got|expected|should|must|does)\b",
    re.IGNORECASE,
)
_FORBIDS = re.compile(r"\b(?:do not|don't|without)\b[^,]*", re.IGNORECASE)
# "add" and "update" are also common names of functions, so they count only where a verb stands.
_MORE = re.compile(
    r"\b(?:also|as well|plus|additionally|too$|docs?|docstrings?|documentation|readme|changelog)\b"
    r"|(?:^|[,:]|\b(?:and|then|please|should|must|to)\b)\s*"
    r"(?:add|accept|allow|bump|change|clean|comment|convert|create|delete|describe|document|drop"
    r"|explain|expose|extend|extract|give|handle|implement|improve|introduce|log|mention|move|note"
    r"|optimi[sz]e|print|put|refactor|remove|rename|replace|rewrite|simplify|speed|split|support"
    r"|switch|tidy|update|use|validate|write|make(?!.*\b(?:pass|green)))"
    r"\s+(?!(?:is|returns|gives|fails|in)\b)",
    re.IGNORECASE,
)
_ADDITION = (
    r"(?:(?:^|[.,;&\n]|\b(?:and|then|also|please)\b)[\s*-]*"
    r"(?:add|build|create|document|implement|introduce|rename|support|write)\s+"
    r"(?!(?:is|in|so|and|does|should|must|returns|gives|fails|raises|crashes)\b)"
    r"|\b(?:and also|as well)\b)"
)
_FIX_AND_MORE = re.compile(
    rf"\b(?:fix|repair|pass)\b.*{_ADDITION}|{_ADDITION}.*\b(?:and|then|also)\W+(?:fix|repair)\b",
    re.IGNORECASE | re.DOTALL,
)
_NEXT_CLAUSE = re.compile(r"[.,;:]\s+\S|\n\s*\S|\b(?:and|then|also|plus)\b", re.IGNORECASE)
_ENGLISH = re.compile(r"\b(?:the|it|and|that|this|should|with|when|not)\b", re.IGNORECASE)
# Many languages borrow "fix" and "bug". Their letters, or their word for "and", give them away.
_FOREIGN = re.compile(r"[^\W\x00-\x7f]|\w{3},? (?:und|et|en|och|og|ve|dan|y|e|i) [a-z]{3}")
# Where words have no spaces between them, two characters count as one.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u9fff]+")
# A product such as Node.js, or a path outside the project.
_NO_FILE = re.compile(r"[A-Z]\w*\.js$|/|\.\./")
_TEXT_FILES = (".md", ".rst", ".txt", ".json", ".toml", ".yaml", ".yml", ".html", ".css")


def asks_only_for_a_fix(task: str) -> bool:
    """Whether the task reports a fault, and each of its sentences only describes that fault."""
    prose = _CODE.sub(" code ", task)
    sentences = [_FORBIDS.sub("", part).strip() for part in _SENTENCE_END.split(prose)]
    is_question = "?" in prose and "fix" not in prose.lower()
    return (
        not is_question
        and any(map(_FAULT.search, sentences))
        and all(
            (_FAULT.search(sentence) or _DESCRIBES.search(sentence)) and not _MORE.search(sentence)
            for sentence in filter(None, sentences)
        )
    )


def asks_for_a_fix_and_more(task: str) -> bool:
    """Whether the task plainly has a second part, which the fix's test need not cover."""
    return bool(_FIX_AND_MORE.search(_FORBIDS.sub("", _CODE.sub(" code ", task))))


def may_ask_for_more(task: str, fixed: Collection[str]) -> bool:
    """Whether the task may have a part of which the `fixed` tests show nothing, in any language."""
    if asks_for_a_fix_and_more(task):
        return True
    prose = _FORBIDS.sub("", _CODE.sub(" code ", task))
    is_fault, is_more = _FAULT.search(prose), _MORE.search(prose)
    if _FOREIGN.search(prose) or not (is_fault or is_more or _ENGLISH.search(prose)):
        return len(_WORD.findall(prose)) >= FEW_WORDS
    names = " ".join(fixed).lower()
    is_named = any(word in names for word in re.findall(r"\w{3,}", task.lower())[1:])
    return bool(is_more and (_NEXT_CLAUSE.search(prose) or not (is_fault or is_named)))


def named_files(task: str, files: Collection[str]) -> list[str]:
    """The files that the task names, in its order. Those that are not in `files` are new."""
    named = []
    for name in map(posixpath.normpath, re.findall(PATH, task)):
        found = [name] if name in files else sorted(p for p in files if p.endswith(f"/{name}"))
        is_file = (language_of(name) or name.endswith(_TEXT_FILES)) and not _NO_FILE.match(name)
        named += found or ([name] if is_file else [])
    return list(dict.fromkeys(named))
