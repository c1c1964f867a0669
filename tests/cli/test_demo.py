import re

from tests.support.folders import contents


def test_the_demo_tells_its_story_and_leaves_nothing_behind(korg, folder, home, tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    printed = korg("demo", env={"TMPDIR": str(scratch)}).stdout

    story = ["a * b", "FAILED", "read_file", "rewind", "a + b", "OK", "journal VALID", "INVALID"]
    assert re.search(".*".join(map(re.escape, story)), printed, re.DOTALL)
    [changed] = re.findall(r"Change one byte of event (\d+)", printed)
    assert f"seq {changed}: entry_hash mismatch" in printed
    assert contents(home) == contents(folder) == contents(scratch) == {}
