"""`korg doctor`."""

from contextlib import nullcontext
from functools import partial

from korg.cli.options import GLOBAL, AsJson
from korg.cli.output import Exit, emit_json, out
from korg.cli.render.words import show_facts
from korg.cli.styled import Text
from korg.doctor import examine
from korg.doctor.findings import Finding
from korg.history.project import project_at, project_root
from korg.settings import load_settings
from korg.text import count, one_line

_MARKS = {"ok": ("✓ ", "green"), "warning": ("! ", "yellow"), "broken": ("✗ ", "bold red")}


def command(as_json: AsJson = False) -> None:
    """Check the store, key, hooks, sandbox, provider, git and settings, and say how to mend each.

    It changes nothing and makes no paid call. Exits with 1 if something is broken.
    """
    root = project_root(GLOBAL.repo)
    project, found = project_at(root), list[Finding]()
    load = partial(
        load_settings, root, provider=GLOBAL.provider, model=GLOBAL.model, base_url=GLOBAL.base_url
    )
    if not as_json:
        show_facts([("project", one_line(str(root)) + ("" if project else " (not recorded)"))])
    with project or nullcontext():
        for finding in examine(root, project, load):
            if not as_json:
                # One cause can stop many checks. A reader needs it once.
                if any(each.detail == finding.detail for each in found):
                    continue
                _show(finding, labelled=not found or found[-1].area != finding.area)
            found.append(finding)
    broken, warnings = (sum(f.state == state for f in found) for state in ("broken", "warning"))
    if as_json:
        checks = [{"area": each.area, "check": each.check} | each._asdict() for each in found]
        emit_json({"ok": not broken, "root": str(root), "checks": checks})
    else:
        verdict = f"{count(broken, 'check')} failed" if broken else "Nothing is broken"
        out.print(f"{verdict}; {count(warnings, 'warning')}." if warnings else f"{verdict}.")
    if broken:
        raise Exit(1)


def _show(finding: Finding, *, labelled: bool) -> None:
    detail = Text.assemble(_MARKS[finding.state], one_line(finding.detail))
    show_facts([(finding.area if labelled else "", detail)])
    if finding.mend:
        show_facts([("", Text.assemble(("  mend: ", "cyan"), one_line(finding.mend)))])
