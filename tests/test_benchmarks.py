"""The table of `make bench`. Nothing is timed here."""

import importlib

import pytest

from benchmarks import __main__ as bench
from benchmarks import table
from benchmarks.harness import Row, inputs

FAST = Row("Fast", "1 ms", "2 ms", "at most 1x", True)
SLOW = Row("Slow | steady", "3 ms", "2 ms", "at most 1x", False)
PAGE = f"Above\n\n{table.BEGIN}\nstale\n{table.END}\n\nBelow\n"


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "PAGE", tmp_path / "performance.md")
    bench.PAGE.write_text(PAGE)
    return bench.PAGE


def run(monkeypatch, rows, *args):
    monkeypatch.setattr(bench, "measure_all", lambda *_: rows)
    monkeypatch.setattr("sys.argv", ["benchmarks", *args])
    return bench.main()


def test_a_whole_run_rewrites_only_the_table_and_a_miss_shows(page, monkeypatch):
    assert run(monkeypatch, [FAST, SLOW]) == 1
    text = page.read_text()
    assert text.startswith(f"Above\n\n{table.BEGIN}\n\nMeasured on ")
    assert text.endswith(
        "| Fast | 1 ms | 2 ms | at most 1x | yes |\n"
        "| Slow \\| steady | 3 ms | 2 ms | at most 1x | **no, a miss** |\n"
        f"\n{table.END}\n\nBelow\n"
    )
    assert "stale" not in text
    assert run(monkeypatch, [FAST]) == 0
    assert "miss" not in page.read_text()


@pytest.mark.parametrize("args", [["status"], ["--scale", "0.5"]])
def test_a_partial_run_leaves_the_page(page, monkeypatch, args):
    run(monkeypatch, [FAST], *args)
    assert page.read_text() == PAGE


def test_a_page_without_markers_is_not_overwritten(page):
    page.write_text("Prose")
    with pytest.raises(ValueError, match="lacks"):
        table.rewrite(page, [FAST])
    assert page.read_text() == "Prose"


def test_an_input_is_made_once_and_a_half_made_one_again(tmp_path, monkeypatch):
    monkeypatch.setenv("KORG_BENCH_INPUTS", str(tmp_path))
    with pytest.raises(ZeroDivisionError):
        inputs("a", lambda folder: ((folder / "half").touch(), 1 / 0))
    inputs("a", lambda folder: (folder / "whole").touch())
    assert [path.name for path in inputs("a", pytest.fail).iterdir()] == ["whole"]


def test_the_real_page_has_markers_and_every_name_has_rows():
    assert table.BEGIN in bench.PAGE.read_text().partition(table.END)[0]
    for name in bench.NAMES:
        assert callable(importlib.import_module(f"benchmarks.{name}").rows)
