"""Rewrites PowerShell as the Bash that has the same commands, so that one set of rules fits."""

import re
import shlex
from collections.abc import Iterator

from korg.patterns import lazy_regex

_TOKEN = lazy_regex(
    r"""(?P<comment><\#.*?(?:\#>|\Z)|\#[^\n]*)
    |(?P<end>&&|\|\||[;|\n{}()])
    |@(?P<quote>['"])\r?\n.*?(?:\n(?P=quote)@|\Z)
    |(?:'[^']*'?|"(?:[^"`]|`.)*+"?|\$\{[^}\s]*\}?|`.|[^\s;|&{}(),'"`])++""",
    re.VERBOSE | re.DOTALL,
)
_QUOTING = lazy_regex(r"""'([^']*)'|"([^"]*)"|`(.)""")
_SPELLINGS = {
    r"`\r?\n": " ",
    r"\\": "/",
    r"\$?\((?:get-location|pwd)\)(?:\.path)?|\$pwd\b(?:\.path)?": "$PWD",
    r"\$(?:env:)?(?:home|userprofile)\b|%userprofile%": "$HOME",
    r"(?<=[${])env:": "",
    r"(?<![^\s;])\$(\w+) *= *": r"\1=",
}
# Bash's name for a command, then the cmdlet and its aliases.
_NAMES = {
    alias.lower(): (name, cmdlet)
    for name, cmdlet, *aliases in map(
        str.split,
        (
            "rm Remove-Item rm ri rd rmdir del erase",
            "mv Move-Item mv mi move",
            "mv Rename-Item ren rni",
            "cd Set-Location cd sl chdir",
            "pushd Push-Location pushd",
            "popd Pop-Location popd",
            "ls Get-ChildItem ls gci dir",
            "echo Get-Item gi",
            "eval Invoke-Expression iex",
        ),
    )
    for alias in (cmdlet, *aliases)
}
# With one of these, a cmdlet changes nothing or only some of the files.
_NARROWING = ("-whatif", "-filter", "-include")


def as_bash(text: str) -> str:
    for spelling, plain in _SPELLINGS.items():
        text = re.sub(spelling, plain, text, flags=re.IGNORECASE)
    lines: list[str] = []
    words: list[str] = []
    is_piped = False
    for token in _TOKEN.finditer(text):
        if token["end"]:
            lines += [*_commands(words, is_piped), "&&" if token[0] == "&&" else "\n"]
            words, is_piped = [], token[0] == "|"
        elif not token["comment"]:
            words.append(_QUOTING.sub(r"\1\2\3", token[0]))
    return " ".join([*lines, *_commands(words, is_piped)])


def _commands(words: list[str], is_piped: bool) -> Iterator[str]:
    """The command under its cmdlet's name, and then as Bash has it."""
    if not words:
        return
    if assigned := re.fullmatch(r"(\w+)=(.*)", words[0], re.DOTALL):
        yield f"{assigned[1]}={shlex.quote(assigned[2] if len(words) == 1 else '$1')};"
        words = [assigned[2], *words[1:]]
    name, cmdlet = _NAMES.get(words[0].lower(), (None, words[0].removesuffix(".exe")))
    written = shlex.join([cmdlet, *words[1:]])
    if name is None or any(word.lower().startswith(_NARROWING) for word in words):
        yield written
        return
    paths, last, option = [], [], ""
    for word in words[1:]:
        if word.startswith("-"):
            option, word = word.lower(), word.partition(":")[2]
        if word and word.lower() not in ("/s", "/q", "/f"):
            if option.startswith(("-dest", "-newname")):
                last.append(word)
            elif not option.startswith(("-exclude", "-erroraction", "-ea")):
                paths.append(word)
            option = ""
    # A cmdlet without a path takes those of the one before it.
    if is_piped and name == "rm" and not paths:
        yield f"xargs rm && {written}"
    else:
        yield f"{written} && {shlex.join([name, *paths, *last])}"
