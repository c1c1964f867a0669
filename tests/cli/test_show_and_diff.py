import shutil
import subprocess

from korg.history.events import WorkerStarted
from korg.history.record.calls import EventContext
from korg.settings import SnapshotSettings
from korg.workspace.scan.folder import Folder
from tests.support.folders import contents, write
from tests.support.histories import call, edit, json_of, session, shell
from tests.support.projects import ledger_path
from tests.support.terminals import finish, screen, spawn_korg, unstyled


def test_show_tells_who_why_and_what_changed(korg, folder):
    write(folder, {"a.py": "old\n"})
    with session(folder) as recorder:
        step = edit(recorder, {"a.py": "new\n"}, under=recorder.prompt("Fix it"))
    shown = korg("show", step.seq).stdout
    for part in ("agent:ben@1, in session run-1", "3 prompt Fix it", "path: a.py", "-old\n+new"):
        assert part in shown
    assert korg("show", step.started).stdout == shown
    assert "\x1b[32m+new" in finish(spawn_korg(folder, "show", step.seq))
    [change] = json_of(korg, "show", step.seq)["changes"]
    assert (change["path"], change["added"], change["removed"]) == ("a.py", 1, 1)
    assert "ends at 5" in korg("show", 99, code=2).stderr


def test_blobs_are_read_back_and_a_missing_one_is_said(korg, folder):
    text = "".join(f"line {n}\n" for n in range(500))
    with session(folder) as recorder:
        seq = call(recorder, "run", {"command": text}, {"output": text, "exit_code": 0}).seq
    assert "line 499" in korg("show", seq).stdout
    assert json_of(korg, "show", seq)["result"]["output"] == text
    shutil.rmtree(ledger_path().with_name("blobs"))
    shown = korg("show", seq).stdout
    assert "is not in the store" in shown
    assert "exit_code: 0" in shown
    assert "is not in the store" in korg("log").stdout


def test_a_pipe_gets_a_patch_that_git_applies_exactly(korg, folder, tmp_path):
    same = {"crlf": "a\r\nb\r\n", "latin": b"caf\xe9\n", "bin": b"\0\1", "to-link": b"\0"}
    write(folder, same | {"gone": "x\n", "a b": "1", "mode": "m\n", "was-bin": b"\0", "d": "f\n"})
    seq = shell(korg, "true")
    copy = shutil.copytree(folder, tmp_path / "copy")
    subprocess.run("rm gone to-link was-bin d; ln -s crlf to-link", shell=True, cwd=folder)
    (folder / "mode").chmod(0o755)
    write(folder, {"crlf": "a\r\nc\r\n", "latin": b"th\xe9\n", "bin": bytes(range(256)) * 9})
    write(folder, {"a b": "2", "empty": "", 'é"\n': "\x1b[2J\n", "d/in": "x\n", "new bin": b"\0"})
    patch = subprocess.run(["korg", "diff", str(seq)], cwd=folder, capture_output=True).stdout
    subprocess.run(["git", "apply"], cwd=copy, input=patch, check=True)
    assert contents(copy) == contents(folder)


def test_two_steps_as_counts_and_json(korg):
    first, second = shell(korg, "echo 1 > a"), shell(korg, "seq 2 4 > a")
    assert "1 file, 3 lines added, 1 removed" in korg("diff", first, second, "--stat").stdout
    assert "+2\n+3\n+4\n" in json_of(korg, "diff", first, second)["changes"][0]["patch"]
    assert korg("diff", second).stdout == ""


def test_a_worktree_step_is_taken_on_its_own_branch(korg, folder, tmp_path):
    for root in (folder, tmp_path / "tree"):
        write(root, {"a": "old\n"})
    with session(folder) as recorder:
        prompt = recorder.prompt("Try")
        tree = Folder(tmp_path / "tree", recorder.project.store, SnapshotSettings())
        branch, _ = recorder.open_branch(tree, WorkerStarted.like({}), EventContext(prompt.seq))
        step = edit(recorder, {"a": "tried\n"}, prompt, branch)
    assert "-old\n+tried" in korg("diff", prompt.seq, step.seq).stdout
    assert "\tworktree\n" in korg("log").stdout
    assert "another branch" in korg("rewind", "--seq", step.seq).stdout
    assert (folder / "a").read_text() == "old\n"


def test_private_files_never_show(korg, folder):
    write(folder, {".env": "hush-one\n"})
    hidden = shell(korg, "echo .env > .gitignore")
    write(folder, {".env": "hush-two\n"})
    for args in (["diff", 2], ["diff", hidden], ["show", hidden], ["diff", 2, hidden, "--json"]):
        assert "hush" not in korg(*args).stdout


def test_markup_and_escape_codes_stay_text(folder):
    odd = "[/x]\x1b]0;t\x07"
    with session(folder, f"s{odd}") as recorder:
        step = edit(recorder, {odd: f"{odd}\n"}, under=recorder.prompt(odd))
    views = (["log"], ["show", step.seq], ["diff", 2], ["diff", 2, "--stat"], ["status"])
    for args in (*views, ["rewind", "--before", step.seq, "--dry-run"]):
        shown = screen(folder, *args)
        assert r"[/x]\x1b]0;t\x07" in shown
        assert "\x1b" not in unstyled(shown)


def test_a_model_call_reads_as_a_conversation(korg, folder):
    messages = {"10": {"role": "user", "text": "Fix\nit"}, "9": {"role": "system", "text": "Hi"}}
    tools = [{"name": "read_file", "parameters": {"type": "object"}}]
    args = {"model": "m", "request": [[0, 10]], "messages": messages, "tools": tools}
    with session(folder) as recorder:
        seq = call(recorder, "llm_inference", args, {"text": "Done.", "calls": []}).seq
    shown = korg("show", seq).stdout
    assert "  tools: read_file\n\nnew messages\n  9 system: Hi\n  10 user:\n    │ Fix\n" in shown
    assert shown.endswith("reply\n  text: Done.\n")
    assert json_of(korg, "show", seq)["args"] == args
