"""Checks that a git diff is exactly the change that a certificate covers: `verify --against`."""

import json
from pathlib import Path

from korg.errors import KorgError
from korg.history.proof.patches import is_same_patch
from korg.ledger.canonical import Json
from korg.ledger.certificates import SIDES, attested_paths, label, path_of
from korg.ledger.untrusted import as_object
from korg.ledger.verify import Verdict
from korg.workspace.git import SUBMODULE, CommitRange, read_commit_range
from korg.workspace.objects import EXECUTABLE, FILE, LINK, object_id
from korg.workspace.paths import parents
from korg.workspace.trees import Change

MATCHES = "matches"

_MATCH: Json = {"status": MATCHES, "detail": None, "converted": False}
_IN_GIT = {"before": "the merge base", "after": "the head"}
_KINDS = {FILE: "a plain file", EXECUTABLE: "an executable", LINK: "a symlink", None: "absent"}


def check_against(verdict: Verdict, folder: Path, span: str, certificate_path: Path) -> None:
    if verdict.kind != "korgcert":
        raise KorgError(
            f"--against needs a certificate, and this is a {verdict.kind}.",
            "Make one with `korg seal mint --against BASE..HEAD`.",
        )
    commits = read_commit_range(folder, span)
    if not verdict.valid:
        verdict.notes.append("The diff was not compared, as the certificate is invalid.")
        return
    if verdict.attestation is None:
        verdict.fail("against", "the certificate attests no files, so it covers no diff")
        return
    verdict.ran("against")
    diff = {change.path: change for change in commits.changes()}
    if verdict.change:
        project = path_of(verdict.change["folder"])
        certified = {path_of(file["path"]): file for file in verdict.change["files"]}
    else:
        project = _project_folder(verdict.attestation, commits.folder_of(folder), diff)
        certified = {
            path: entry | {"by": label(entry, entry)}
            for path, entry in attested_paths(verdict.attestation, project).items()
            if (entry["before"], entry["before_mode"]) != (entry["after"], entry["after_mode"])
        }
    left_out = _committed_certificate(commits, diff, certificate_path)
    files = _compare(commits, diff, certified, left_out)
    for file in files:
        if file["status"] != MATCHES:
            verdict.fail("against", f"{file['status']}: {file['path']} ({file['detail']})")
    verdict.against = {
        "merge_base": commits.base,
        "head": commits.head,
        "folder": project,
        "left_out": left_out,
        "files": files,
    }


def _project_folder(attestation: Json, here: str, diff: dict[str, Change]) -> str:
    """Guesses the project's folder, `here` or above, for a certificate without `change`."""
    folders = [here, *reversed(parents(here)), ""]
    return max(folders, key=lambda folder: len(attested_paths(attestation, folder).keys() & diff))


def _committed_certificate(
    span: CommitRange, diff: dict[str, Change], certificate: Path
) -> str | None:
    """The certificate's path, if the diff puts it there, over nothing or an older certificate."""
    change = diff.get(span.path_of(certificate) or "")
    if not (change and change.after and change.after_mode == FILE and certificate.is_file()):
        return None
    data = certificate.read_bytes()
    if change.after not in (object_id("blob", d) for d in (data, data.replace(b"\r\n", b"\n"))):
        return None
    if change.before is None:
        return change.path
    older = dict(span.blobs([change.before]))[change.before] if change.before_mode == FILE else b""
    return change.path if _is_certificate(older) else None


def _is_certificate(data: bytes) -> bool:
    try:
        return as_object(json.loads(data)).get("schema") == "korgcert@v1"
    except (ValueError, RecursionError):
        return False


def _compare(
    span: CommitRange, diff: dict[str, Change], certified: dict[str, Json], left_out: str | None
) -> list[Json]:
    crlf = span.crlf_ids(
        oid
        for path in diff.keys() & certified.keys()
        for side, (oid, mode) in _sides(diff[path]).items()
        # Only version 1 names a file by its CRLF form.
        if "patch" not in certified[path]
        and oid
        and oid != certified[path][side]
        and mode in (FILE, EXECUTABLE)
    )
    rebased = _rebased(span, diff, certified)
    return [
        {"path": path, "by": certified[path]["by"] if path in certified else None}
        | {key: certified.get(path, {}).get(key) for key in ("lines", "agent_lines")}
        | (_MATCH if path in rebased else _outcome(diff.get(path), certified.get(path), crlf))
        | {"rebased": path in rebased}
        for path in sorted({*diff, *certified})
        if path != left_out
    ]


def _rebased(span: CommitRange, diff: dict[str, Change], certified: dict[str, Json]) -> set[str]:
    """The paths that have the certified patch on another base. A rename has two."""
    found = set()
    for path in diff.keys() & certified.keys():
        file, change = certified[path], diff[path]
        source = path_of(file.get("from") or path)
        was, origin = certified.get(source), diff.get(source)
        if not (was and origin and origin.before and change.after and "patch" in file):
            continue
        modes = origin.before_mode, change.after_mode
        stated = was["before_mode"], file["after_mode"]
        # The base may have changed a mode that the patch leaves alone.
        keeps_mode = len(set(modes)) == len(set(stated)) == 1
        if (
            (origin.before, origin.before_mode) == (was["before"], was["before_mode"])
            or not {*modes, *stated} <= {FILE, EXECUTABLE}
            or not (modes == stated or keeps_mode)
            or (source != path and (origin.after or change.before))
        ):
            continue
        if was["before"] == file["after"]:
            same = origin.before == change.after
        else:
            blobs = dict(span.blobs([origin.before, change.after]))
            old, new = blobs[origin.before], blobs[change.after]
            same = (origin.before, change.after) == (was["before"], file["after"]) or (
                file["patch"] is not None and is_same_patch(file["patch"], old, new)
            )
        if same:
            found |= {source, path}
    return found


def _outcome(change: Change | None, file: Json | None, crlf: dict[str, str]) -> Json:
    if change is None:
        return _problem("missing", "certified, but not in the diff")
    if SUBMODULE in (change.before_mode, change.after_mode):
        return _problem("submodule", "a submodule's pointer cannot be certified")
    if file is None:
        return _problem("extra", f"{change.status} in the diff, but not certified")
    faults, converted = [], False
    for side, (oid, mode) in _sides(change).items():
        if mode != (expected := file[f"{side}_mode"]):
            kind, certified = _KINDS.get(mode, mode), _KINDS.get(expected, "other")
            faults.append(f"{kind} in {_IN_GIT[side]}, certified as {certified}")
        elif oid == file[side]:
            continue
        elif oid in crlf and crlf[oid] == file[side] and mode != LINK:
            converted = True
        else:
            faults.append(f"other contents in {_IN_GIT[side]}")
    if file.get("patch") and change.before not in (None, file["before"]):
        faults = ["another patch, or the base changed the same lines"]
    if faults:
        return _problem("differs", "; ".join(faults))
    return _MATCH | {"converted": converted}


def _problem(status: str, detail: str) -> Json:
    return {"status": status, "detail": detail, "converted": False}


def _sides(change: Change) -> dict[str, tuple[str | None, str | None]]:
    states = (change.before, change.before_mode), (change.after, change.after_mode)
    return dict(zip(SIDES, states, strict=True))
