"""Certificates as `korg seal mint` really makes them."""

import json

from tests.support.folders import git, write
from tests.support.histories import call, edit, session


def mint_certificates(korg, repo):
    """One of a session, and one of a diff that has an edit by nobody and a list kept as a blob."""
    git(repo, "commit", "--allow-empty", "-m", "Start")
    with session(repo, "run-1") as recorder:
        edit(recorder, {f"tests/{number}.py": "x" for number in range(21)})
    write(repo, {"notes.txt": "by nobody"})
    with session(repo, "run-2") as recorder:
        edit(recorder, {"é😀.py": "one"})
        call(recorder, "Bash", {"command": "pytest"}, {"exit_code": 0})
        call(recorder, "Bash", {"command": "pytest"}, {"output": "2 passed in 0.1s"})
        call(recorder, "Bash", {"command": "rm"}, {"denied": "not allowed"}, success=False)
    git(repo, "add", "é😀.py", "notes.txt", "tests/0.py")
    git(repo, "commit", "-m", "Work")
    return [json.loads(korg("seal", "mint", *how).stdout) for how in ([], ["--against", "@~..@"])]
