"""`korg export`."""

import shlex
from pathlib import Path
from typing import IO

from korg.cli.context import reading
from korg.cli.options import AsJson, argument, flag, option
from korg.cli.output import Exit, emit_json, notice, out, show_error
from korg.errors import KorgError
from korg.history.project import Project
from korg.history.proof import copy_texts, export_ledger, verify_project, whole_file
from korg.history.read import session_named
from korg.history.sessions import is_work_session
from korg.ledger.canonical import Json
from korg.ledger.texts import Texts
from korg.ledger.verify import Verdict
from korg.text import count, listed, one_line

# Each form's default name, and how to ask for it.
_FORMS = {
    "ledger": (Path("korg-ledger.jsonl"), "Drop --html and --blobs"),
    "archive": (Path("korg-ledger.zip"), "Use --blobs"),
    "report": (Path("korg-report.html"), "Use --html"),
    "atif": (Path("korg-trajectory.json"), "Use --atif"),
}


def command(
    file: Path | None = argument(
        "[FILE]", "Default: korg-ledger.jsonl or .zip, korg-report.html or korg-trajectory.json."
    ),
    blobs: bool = flag("--blobs", "Write a zip file that also has the long values."),
    html: bool = flag("--html", "Write a report to read."),
    atif: bool = flag("--atif", "Write a session as an ATIF trajectory."),
    session: str | None = option("NAME", "With --html or --atif: only this session."),
    force: bool = flag("--force", "Replace FILE if it exists."),
    as_json: AsJson = False,
) -> None:
    """Write the project's ledger to a file, an HTML report of it, or an ATIF trajectory."""
    flags = {"--html": html, "--blobs": blobs, "--atif": atif}
    if len(given := [name for name in flags if flags[name]]) > 1:
        raise KorgError(f"{listed(given, 'and')} ask for different files.", "Give one of them.")
    if session is not None and not (html or atif):
        raise KorgError(
            "A ledger with only one session would not verify.",
            "Add --html for a report of it, or seal it with `korg seal mint --session NAME`.",
        )
    form = "atif" if atif else "report" if html else "archive" if blobs else "ledger"
    path = _target(file, form)
    with reading() as project, whole_file(path, overwrite=force) as target:
        if html:
            facts, verdict = _report(project, session, target)
        elif atif:
            facts, verdict = _trajectory(project, session, target), verify_project(project)
        else:
            facts = export_ledger(project.ledger, target, with_blobs=blobs)
            if not blobs and project.ledger.texts.size():
                facts["texts"] = str((beside := Texts(path).path).absolute())
                with whole_file(beside, overwrite=force) as texts:
                    copy_texts(project.ledger, texts)
            # Verified afterwards, so that the verdict covers every line of the copy.
            verdict = verify_project(project)
    if as_json:
        checked = {"valid": verdict.valid, "errors": verdict.errors}
        emit_json({"path": str(path.absolute()), "form": form} | facts | checked)
    else:
        _show(path, form, facts, verdict.valid)
    if verdict.valid and (facts.get("missing_blobs") or facts.get("left_out")):
        raise Exit(1)
    if not verdict.valid:
        show_error(
            f"The export was written, but the ledger does not verify: {verdict.errors[0]}.",
            verdict.hint or "`korg verify` lists the problems.",
        )
        raise Exit(1)


def _target(file: Path | None, form: str) -> Path:
    if file is None:
        return _FORMS[form][0]
    if str(file) == "-":
        raise KorgError("An export goes to a file, not to stdout.", "Name the file to write.")
    for other, (default, how) in _FORMS.items():
        # A ledger may end in .json too.
        if other not in (form, "atif") and file.suffix.lower() == default.suffix:
            how = "Drop --atif" if form == "atif" else how
            raise KorgError(
                f"{file} would not be a {default.suffix} file.", f"{how}, or give another name."
            )
    return file


def _report(project: Project, prefix: str | None, target: IO[bytes]) -> tuple[Json, Verdict]:
    # Only a report needs libgit2, which is slow to import.
    from korg.serve.report.contents import gather
    from korg.serve.report.page import HOLDS, render

    session = None if prefix is None else session_named(prefix, project.ledger.sessions())
    contents = gather(project, session)
    target.write(render(contents).encode())
    facts = {
        "session": session,
        "entries": len(contents.entries),
        "left_out": contents.left_out,
        "tip": contents.tip.hash,
        "holds": HOLDS,
    }
    return facts, contents.verdict


def _trajectory(project: Project, prefix: str | None, target: IO[bytes]) -> Json:
    from korg.capture.atif import HOLDS, encoded, trajectory_of

    sessions = project.ledger.sessions()
    if prefix is None:
        work = [name for name in sessions if is_work_session(project, name)]
        if len(work) != 1:
            raise KorgError(
                "A trajectory holds one session.", "Add --session NAME; `korg sessions` lists them."
            )
        prefix = work[0]
    trajectory = trajectory_of(project, session_named(prefix, sessions))
    target.write(encoded(trajectory))
    return {"session": trajectory.session_id, "steps": len(trajectory.steps), "holds": HOLDS}


def _show(path: Path, form: str, facts: Json, valid: bool) -> None:
    if form == "report":
        amount = count(facts["entries"], "entry", "entries")
    elif form == "atif":
        amount = f"an ATIF trajectory of {one_line(facts['session'])}"
    else:
        amount = count(facts["event_count"], "event")
        amount += f" and {count(facts['blobs'], 'blob')}" if form == "archive" else ""
    out.show("Wrote ", (one_line(str(path)), "bold"), f": {amount}.")
    if "texts" in facts:
        out.print(f"Its texts are in {one_line(str(Texts(path).path))}; keep the two together.")
    out.show(("Private: ", "yellow"), f"it holds {facts['holds']}")
    if valid and form in ("ledger", "archive"):
        name = one_line(shlex.quote(str(path)))
        out.print(f"Check it with: korg verify {name} --tip {facts['tip']}")
    if missing := facts.get("missing_blobs"):
        notice(f"Left out {count(len(missing), 'blob')} that the store lacks or holds damaged.")
    if erased := facts.get("forgotten_blobs"):
        notice(f"Left out {count(len(erased), 'blob')} that `korg forget` erased.")
    if left_out := facts.get("left_out"):
        notice(f"Left out {count(left_out, 'earlier entry', 'earlier entries')}; try --session.")
