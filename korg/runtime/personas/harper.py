"""Harper reads the code, and reports the relevant files and the risks."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from korg.runtime.checks import BROKEN, badness, failing_tests, is_test
from korg.runtime.loop import Brief, Rejected, importers, language_of, relevant_files, say
from korg.runtime.personas.advice import Adviser, answer_in, converted, with_lists
from korg.runtime.personas.handover import SHOWN_FILES, found
from korg.runtime.protocol import Assignment, Explore, Outcome, Session, Stop, Survey
from korg.text import count

MAX_FILES = 12
MAX_RISKS = 8
MANY_IMPORTERS = 3
NAMED_TESTS = 5
# Only in these can korg follow imports, and tests are files of their own.
_FOLLOWED = ("python", "javascript", "typescript")


def explore(job: Explore, assignment: Assignment, session: Session) -> Stop:
    root, files = assignment.folder, assignment.files
    relevant = relevant_files(root, files, job.task, job.check.failing_output, SHOWN_FILES)
    if not assignment.has_model:
        risks = (*_check_risks(job.check), *_file_risks(relevant, assignment))
        return _report(Survey(tuple(relevant), risks))

    brief = Brief(job.task, files, relevant, job.check, [job.context], say("ask_survey"))
    return Adviser(assignment, brief, session, lambda text: _report(read_survey(files, text))).run()


def read_survey(files: Collection[str], reply: str) -> Survey:
    survey = converted(
        with_lists(answer_in(reply, "files", "ask_survey"), "files", "risks"), Survey
    )
    named = dict.fromkeys(map(posixpath.normpath, survey.files))
    existing = tuple(path for path in named if path in files)
    if named and not existing:
        raise Rejected(say("no_survey"))
    return Survey(existing[:MAX_FILES], survey.risks[:MAX_RISKS], survey.notes)


def _report(survey: Survey) -> Stop:
    detail = f"{count(len(survey.files), 'file')}, {count(len(survey.risks), 'risk')}."
    return found(survey, detail)


def _check_risks(check: Outcome) -> Iterator[str]:
    if check.success:
        yield "The check passes already, so it cannot show that the task is done."
    elif check.verdict != "failed":
        yield "There is no check that runs, so nothing would catch a bad change."
    elif check.timed_out:
        yield "The check runs out of time."
    elif badness(check) == BROKEN:
        yield "The tests do not load or build, which may hide other failures."
    elif tests := failing_tests(check.output):
        more = f" and {len(tests) - NAMED_TESTS} more" if len(tests) > NAMED_TESTS else ""
        yield f"Failing now: {', '.join(tests[:NAMED_TESTS])}{more}."
    else:
        yield "The check fails, and its output names no test."


def _file_risks(relevant: Sequence[str], assignment: Assignment) -> Iterator[str]:
    sources = [path for path in relevant if language_of(path) in _FOLLOWED and not is_test(path)]
    imported_by = importers(assignment.folder, assignment.files) if sources else {}
    in_test_names = set(re.split(r"[/._-]", "/".join(filter(is_test, assignment.files))))
    for path in sources:
        users = imported_by.get(path, set())
        if (others := sum(not is_test(user) for user in users)) >= MANY_IMPORTERS:
            yield f"{path} is imported by {others} other source files."
        if not any(map(is_test, users)) and PurePosixPath(path).stem not in in_test_names:
            yield f"No test imports {path} or is named for it."
