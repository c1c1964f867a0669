import json
import os

import pytest

from korg.runtime.index.database import MAX_BYTES
from tests.support.folders import contents, write
from tests.support.projects import CALCULATOR, FIXED, start_korg
from tests.support.systems import needs_byte_names


@pytest.fixture
def index(korg, folder, monkeypatch):
    monkeypatch.setenv("KORG_EMBEDDING_MODEL_DIR", "/no/such/model")
    write(folder, CALCULATOR)
    return lambda *args: json.loads(korg("index", "--json", *args).stdout)


def paths(answer):
    return {hit["path"] for hit in answer["hits"]}


def test_it_reads_only_what_changed_and_leaves_the_folder_alone(index, korg, folder):
    before = contents(folder)
    assert "2 files (2 read, 0 reused) with 3 definitions. Measure: lexical" in korg("index").stdout
    assert contents(folder) == before
    write(folder, {"calc.py": FIXED})
    (folder / "test_calc.py").rename(folder / "moved.py")
    answer = index("--search", "add")
    assert (answer["read"], answer["reused"]) == (1, 1)
    assert paths(answer) == {"calc.py", "moved.py"}
    assert {"path": "calc.py", "name": "add", "first": 1, "last": 2} in answer["hits"]


def test_private_denied_binary_and_huge_files_stay_out(index, folder, home):
    write(folder, dict.fromkeys([".env", ".envrc", "ignored.txt", "vault/a.py"], "walrus"))
    write(folder, {"a.bin": "walrus\0", "huge.txt": "walrus ".ljust(MAX_BYTES + 1)})
    write(folder, {".gitignore": ".env\nignored.txt\n", "open.txt": "narwhal"})
    write(folder, {"korg.toml": '[policy]\ndeny_read = ["vault/"]\n'})
    (folder / "link").symlink_to(".env")
    assert paths(index("--search", "walrus narwhal")) == {"open.txt"}
    [database] = home.glob(".korg/projects/*/cache/code-index/*")
    assert b"narwhal" in database.read_bytes()
    assert b"walru" not in database.read_bytes()


@pytest.mark.parametrize("kept", [0, 100, 5000])
def test_a_corrupt_index_is_rebuilt(index, home, kept):
    first = index("--search", "add")
    [database] = home.glob(".korg/projects/*/cache/code-index/*")
    data = database.read_bytes()
    database.write_bytes(data[:kept].ljust(len(data), b"\xaa"))
    assert index("--search", "add") == first | {"rebuilt": True}


def test_several_at_once_read_each_file_once(index, folder):
    write(folder, {f"m{n}.py": f"def f{n}():\n    pass\n" for n in range(300)})
    running = [start_korg(folder, "index", "--json") for _ in range(3)]
    answers = [json.loads(each.communicate()[0]) for each in running]
    assert sorted(answer["read"] for answer in answers) == [0, 0, 302]
    assert not any(answer["rebuilt"] for answer in answers)


@needs_byte_names
def test_odd_names_and_chinese_are_found_and_stay_text(index, korg, folder):
    write(folder, {os.fsdecode(b"[red]\x1b[2J\xff.txt"): "读取配置文件"})
    shown = korg("index", "--search", "配置").stdout
    assert r"[red]\x1b[2J\udcff.txt:1-1" in shown
    assert "Nothing matches." in korg("index", "--search", '" * (').stdout
