"""A branch that agents and people worked on, and its certificate."""

import json

from korg.history.project.stores import open_project
from korg.history.proof.against import check_against
from korg.history.proof.contributors import certified_diff
from korg.history.proof.minting import certificate_bytes, certify
from korg.history.record.calls import Call
from korg.ledger.certificates.sealing import issue
from korg.ledger.keys import SigningKey
from korg.ledger.verify.files import verify_file
from tests.support.folders import commit, git, write
from tests.support.histories import AGENT, session

KEY = SigningKey(bytes(range(32)))
NAME = "korgcert.json"
SPAN = "main..HEAD"


def base(repo, files):
    write(repo, files)
    commit(repo, "base")
    git(repo, "checkout", "-b", "work")


def agent(project, name, work):
    """One step of the session `name`. `work` is the files to write, or a function."""
    with session(project, name) as recorder:
        step = recorder.start(Call(AGENT, "shell", {}))
        work() if callable(work) else write(project, work)
        return recorder.finish(step, {}, True, 5)


def mint(folder, *, sessions=None, claim="Done."):
    """Of the diff, or with `sessions` of those alone. It is written to the folder."""
    with open_project(folder) as project:
        covering = None if sessions else certified_diff(project, SPAN, folder / NAME)
        certificate = certify(project, sessions or covering.sessions, covering and covering.steps)
    if covering:
        certificate["change"] = covering.change
    return save(folder, certificate, claim)


def save(folder, certificate, claim="Done."):
    (folder / NAME).write_bytes(certificate_bytes(issue(certificate, claim, KEY)))
    return json.loads((folder / NAME).read_bytes())


def labels(certificate):
    return {file["path"]: file["by"] for file in certificate["change"]["files"]}


def compare(folder, span=SPAN, certificate=None):
    verdict = verify_file(certificate := certificate or folder / NAME)
    assert verdict.valid, verdict.errors
    check_against(verdict, folder, span, certificate)
    return verdict


def statuses(verdict):
    return {file["path"]: file["status"] for file in verdict.against["files"]}


def action_inputs(repo):
    inputs = {"CERTIFICATE": NAME, "PUBKEY": KEY.public, "REPO": str(repo)}
    inputs |= {"BASE": "main", "HEAD": "HEAD", "ALLOWED_SIGNERS": ""}
    summary = {"GITHUB_STEP_SUMMARY": str(repo.parent / "summary.md")}
    return {f"KORG_ACTION_{name}": value for name, value in inputs.items()} | summary
