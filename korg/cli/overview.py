"""What a bare `korg` prints in a recorded project."""

from collections.abc import Iterator

from korg.cli.context import reading
from korg.cli.options import GLOBAL
from korg.cli.output import out
from korg.cli.render.prompt_list import prompt_lines
from korg.cli.render.words import korg_command, show_step
from korg.history.project import project_at, project_root
from korg.history.sessions import PromptSummary, list_prompts

PROMPTS_SHOWN = 5


def show_overview() -> bool:
    """Prints the latest prompts and what can be done next. False if nothing is recorded here."""
    known = project_at(project_root(GLOBAL.repo))
    if known is None:
        return False
    with known:
        if known.ledger.extent() == (0, None):
            return False
    with reading() as project:
        prompts = list_prompts(project, limit=PROMPTS_SHOWN, brief=True)
    if not prompts:
        out.print("No prompt has been recorded here yet.")
    digits = max((len(str(prompt.seq)) for prompt in prompts), default=0)
    for prompt in prompts:
        for line in prompt_lines(prompt, out.width, digits):
            out.print(line)
    if any(prompt.cost.known_usd for prompt in prompts):
        out.print("Costs are at list price.", style="dim")
    out.print("\nNext", style="bold")
    for purpose, words in _next_commands(prompts):
        show_step(purpose, korg_command(words))
    out.print("`korg --help` lists every command.", style="dim")
    return True


def _next_commands(prompts: list[PromptSummary]) -> Iterator[tuple[str, str]]:
    if prompts:
        yield "the last one", f"show {prompts[-1].seq}"
    else:
        yield "record an agent", "setup"
    if standing := [prompt for prompt in prompts if prompt.undoable]:
        yield f"take back {standing[-1].seq}", f"undo {standing[-1].seq}"
    if len(prompts) == PROMPTS_SHOWN:
        yield "earlier ones", "prompts"
    yield "every step", "log"
    yield "watch live", "tui"
