"""`korg prompts`."""

from korg.cli.context import reading
from korg.cli.options import AsJson, option
from korg.cli.output import emit_json, out
from korg.cli.render.prompt_list import prompt_lines
from korg.cli.render.words import korg_command
from korg.cli.styled import Text
from korg.history.read import Places, session_named
from korg.history.sessions import LISTED, Cost, list_prompts
from korg.text import count


def command(
    session: str | None = option("NAME", "Only this session's; a unique prefix is enough."),
    limit: int | None = option(
        "N",
        f"The latest N. The default is {LISTED}, or all with --session or --json.",
        "--limit",
        "-n",
        min=1,
        max=10**9,
    ),
    as_json: AsJson = False,
) -> None:
    """List the prompts with their files, checks, time and cost, the latest last.

    A `korg exec` or a run counts as one prompt.
    """
    limit = limit or (None if session or as_json else LISTED)
    with reading() as project:
        name = session_named(session, project.ledger.sessions()) if session else None
        prompts = list_prompts(project, name, limit, brief=not as_json)
        if as_json:
            emit_json(prompts)
            return
        places = Places(project)
        where = [str(places.of(project.ledger.event(each.seq))) for each in prompts]
    if not prompts:
        out.print(f"No prompt has been recorded {'in that session' if name else 'here yet'}.")
        return
    digits = len(str(max(each.seq for each in prompts)))
    for prompt, place in zip(prompts, where, strict=True):
        for line in prompt_lines(prompt, out.width, digits, place):
            out.print(line)
    cost = sum((each.cost for each in prompts), Cost())
    total = ["The latest " * (len(prompts) == limit) + count(len(prompts), "prompt")]
    if cost.known_usd:
        unpriced = f"{count(cost.unpriced_calls, 'model call')} without a price"
        total += [cost.in_words(), *([unpriced] if cost.unpriced_calls else [])]
    out.print(Text(f"\n{' · '.join(total)}", "dim"))
    undo = f"; `{korg_command('undo N')}` takes it back" * any(each.undoable for each in prompts)
    out.print(f"`{korg_command('show N')}` has one's answer and diff{undo}.")
