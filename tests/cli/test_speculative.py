import json
import signal

import pytest

from korg.ledger.blobs import Blobs, ValueReader
from tests.support.folders import write
from tests.support.model_server import ModelServer, call, hang, say
from tests.support.programs import needs
from tests.support.projects import (
    CALCULATOR,
    CHECK,
    eventually,
    fields,
    ledger_path,
    served_by,
    start_korg,
)
from tests.support.sandboxes import usual_sandbox
from tests.support.swarm import Swarm, writes

GOAL = ("--goal", "Fix the failing test", "--mode", "instant", "--json")
MANIFEST = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n'
APP = "#[test] fn sums() { assert_eq!(inner::add(outer::two(), 3), 5); }\n"
ADD = "pub fn add(a: u8, b: u8) -> u8 { a + b }\n"
FIX = writes({"inner/src/lib.rs": ADD})


@pytest.fixture
def crate(folder):
    """The bug is in `inner`, a dependency in the project. `outer` lies outside it."""
    outer = folder.parent / "outer"
    write(outer, {"Cargo.toml": MANIFEST.format("outer"), "build.rs": "fn main() {}"})
    write(outer, {"src/lib.rs": "pub fn two() -> u8 { 2 }"})
    dependencies = f'[dependencies]\nouter.path = "{outer}"\ninner.path = "inner"\n'
    write(folder, {"Cargo.toml": MANIFEST.format("app") + dependencies, "src/lib.rs": APP})
    write(folder, {"inner/Cargo.toml": MANIFEST.format("inner")})
    write(folder, {"inner/src/lib.rs": ADD.replace("+", "*")})


def outputs():
    blobs = Blobs(ledger_path().with_name("blobs"))
    return [
        ValueReader(blobs, exact=True).whole(check["result"]["output"]) for check in fields("check")
    ]


def compiled(name):
    return [f"Compiling {name} " in output for output in outputs()]


def run(korg, builder, *flags, **options):
    with ModelServer(Swarm(benjamin=builder)) as server:
        return korg(*GOAL, *served_by(server), *flags, **options)


@needs("cargo")
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_a_dependency_compiles_once_and_the_projects_crates_each_time(korg, folder, crate, sandbox):
    settings = folder.parent / "config"
    write(settings, {"korg/korg.toml": f'[policy]\nsandbox = "{sandbox}"\n'})
    run(korg, FIX, "--speculative", env={"XDG_CONFIG_HOME": str(settings)})
    assert fields("RunStarted")[0]["confined"] == (sandbox == "auto" and bool(usual_sandbox()))
    assert (folder / "inner/src/lib.rs").read_text() == ADD
    assert compiled("outer") == [True, False, False, False]
    assert compiled("inner") == [True] * 4
    [warmed] = fields("CacheWarmed")
    assert warmed["cached"] == ["cargo"]
    assert warmed["bytes"] > 0


@needs("cargo")
def test_without_the_flag_each_worker_compiles_it(korg, crate):
    run(korg, FIX)
    assert compiled("outer") == [True] * 4
    assert not fields("CacheWarmed")


@needs("cargo")
def test_a_builder_that_spoils_its_cache_spoils_no_other(korg, folder, crate):
    spoil = 'for f in target/debug/deps/libouter-*; do ls "$f" && echo junk > "$f"; done'
    run(korg, [call("run", command=spoil), *FIX], "--speculative", "--max-steps", 12, code=1)
    assert fields("run")[0]["success"]
    assert not fields("check")[1]["success"]
    # The last run is the one on the unchanged code.
    assert fields("check")[-2]["success"]
    assert not compiled("outer")[-2]


@needs("cargo")
def test_a_resume_warms_the_cache_again(korg, folder, crate):
    swarm = Swarm(benjamin=hang())
    with ModelServer(swarm) as server:
        process = start_korg(folder, *GOAL, *served_by(server), "--speculative")
        eventually(lambda: swarm.heard)
        process.send_signal(signal.SIGINT)
        process.communicate()
        swarm.roles["benjamin"] = FIX
        korg("resume")
    assert compiled("outer") == [True, True, False, False, False]
    assert [warmed["cached"] for warmed in fields("CacheWarmed")] == [["cargo"]] * 2


@needs("go")
@pytest.mark.skipif(not usual_sandbox(), reason="unconfined, go uses the user's own cache")
def test_go_reuses_its_builds_but_no_test_result(korg, folder):
    test = 'func TestA(t *testing.T) { if exec.Command("sh", "a.sh").Run() != nil { t.Fail() } }'
    write(folder, {"go.mod": "module a\ngo 1.18\n", "a.sh": "true\n"})
    write(folder, {"a_test.go": f'package a\nimport ("os/exec"; "testing")\n{test}\n'})
    check = ("--check", "go build -v os/exec && go test ./...", "--max-steps", 5)
    done = run(korg, writes({"a.sh": "false\n"}), "--speculative", *check, code=1)
    assert json.loads(done.stdout)["check"] == "failed"
    first, *later = outputs()
    assert "os/exec" in first
    assert all("os/exec" not in output and "FAIL" in output for output in later)
    assert fields("CacheWarmed")[0]["cached"] == ["go"]


def test_it_says_so_when_there_is_nothing_to_cache(korg, folder):
    write(folder, CALCULATOR)
    fix = [call("edit_file", path="calc.py", old="a - b", new="a + b"), say("Done.")]
    run(korg, fix, "--speculative", *CHECK)
    assert [(warmed["cached"], warmed["bytes"]) for warmed in fields("CacheWarmed")] == [([], 0)]
    assert "nothing that workers can share" in korg("log").stdout
