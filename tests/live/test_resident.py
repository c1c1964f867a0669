"""A real client's hooks start a resident, and it records their steps."""

import pytest

from korg.capture.resident.sockets import resident_pid
from korg.history.project.projects import project_at
from tests.support.folders import write
from tests.support.hooking import entries
from tests.support.model_server import say
from tests.support.residents import until
from tests.support.systems import needs_proc

pytestmark = pytest.mark.live


@needs_proc
def test_the_resident_records_steps_and_denies_a_call(client):
    write(client.folder, {"korg.toml": '[policy]\ndeny_commands = ["touch forbidden"]\n'})
    client.korg("setup", client.name, "--yes")
    project, pids, written = project_at(client.folder), [], []

    def watching(answer):
        pids.append(until(lambda: resident_pid(project)))
        with open(f"/proc/{pids[-1]}/io") as counts:
            written.append(int(dict(line.split() for line in counts)["wchar:"]))
        return answer

    commands = ("echo 1 > a", "touch forbidden", "echo 2 > b")
    answers = [*map(client.shell, commands), say("Done.")]
    client.server.scripts["Go"] = [lambda answer=answer: watching(answer) for answer in answers]
    client.run("Go")

    found = entries(client.folder)
    changed = [
        [each.path for each in e.changed_files]
        for e in found
        if e.call and e.call.tool_args.command
    ]
    assert changed == [["a"], [], ["b"]], client.korg("log").stdout
    assert not any(entry.is_gap for entry in found), client.korg("log").stdout
    assert not (client.folder / "forbidden").exists()
    # One resident outlived the client, and it was the one that wrote each call's events.
    assert set(pids) == {resident_pid(project)}
    assert written == sorted(set(written))
