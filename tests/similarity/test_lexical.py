from hypothesis import given
from hypothesis import strategies as st

from korg.similarity.measure import overlap, words


def test_identifiers_are_split_into_words():
    assert words("parseHTTPDate(max_retries)") == ["parse", "http", "date", "max", "retries"]


def test_endings_and_filler_do_not_count():
    assert overlap("Fix the parsing of dates", "def parse_date(self):") == 1


def test_chinese_is_matched_without_spaces():
    assert overlap("读取配置文件", "配置") > 0
    assert overlap("读取配置文件", "标题颜色") == 0


@given(st.text(), st.text())
def test_overlap_is_symmetric_and_bounded(one, other):
    assert 0 <= overlap(one, other) == overlap(other, one) <= 1
