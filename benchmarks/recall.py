"""How long `korg recall` takes beyond start-up, by words, on a long ledger.

The 100,000 events are prompts, replies and commands of 20 to 60 words, drawn with Zipf's law
from 20,000 made-up words. Every event has the common word, every fifth a Chinese sentence, and
every fiftieth a result in a blob. Each query opens the project and its index anew, and is timed up
to its ten snippets; the figure is the median of 7.
"""

import random
import time
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path

from benchmarks.harness import Row, duration, in_turns, scratch
from korg.history.project.projects import Project
from korg.history.project.stores import open_project
from korg.history.recall.query import RecallQuery
from korg.history.recall.searching import Search, recall
from korg.ledger.events import INFERENCE, PROMPT, TOOL_CALL, Draft

EVENTS = 100_000
TARGET_MS = 100
RANDOM = random.Random(1)
WORDS = ["".join(RANDOM.choices("etaoinshrdlcum", k=RANDOM.randint(3, 9))) for _ in range(20_000)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
CHINESE = ["修复数据库连接的超时问题", "给登录页面的表单添加测试", "更新数据迁移的文档"]
QUERIES = {
    "a rare word": RecallQuery("quetzal", mode="words"),
    "a word in every event": RecallQuery("the", mode="words"),
    "three common words": RecallQuery(f"the {WORDS[0]} {WORDS[1]}", mode="words"),
    "the common word, in the oldest session": RecallQuery("the", mode="words", session="run-0-"),
    "the common word, in one tool": RecallQuery("the", mode="words", tools=("Bash",)),
    "one Chinese character": RecallQuery("的", mode="words"),
    "a Chinese word": RecallQuery("数据库", mode="words"),
}


def draft(n: int) -> Draft:
    length = 400 if n % 50 == 2 else RANDOM.randint(20, 60)
    words = ["the", *RANDOM.choices(WORDS, cum_weights=WEIGHTS, k=length)]
    words += [RANDOM.choice(CHINESE)] * (n % 5 == 0) + ["quetzal"] * (n == 7)
    text = " ".join(words)
    tool, args, result = {
        0: (PROMPT, {"prompt": text}, {}),
        1: (INFERENCE, {"model": "m"}, {"text": text}),
    }.get(n % 10, ("Bash", {"command": f"pytest tests/test_{n}.py"}, {"output": text}))
    fields = {"source_agent": "agent:bench@1", "tool_name": tool, "args": args, "result": result}
    return Draft(TOOL_CALL, fields | {"success": True, "duration_ms": 1}, f"run-{n // 1000}-a")


def search(store: Path, query: RecallQuery) -> None:
    with Project(store) as project:
        assert recall(project, Search(query, None)).hits


def rows(scale: float) -> Iterator[Row]:
    events = int(EVENTS * scale)
    with scratch() as folder:
        with open_project(folder) as project:
            for first in range(0, events, 2000):
                with project.ledger.batch() as batch:
                    for n in range(first, min(first + 2000, events)):
                        batch.add(draft(n))
        began = time.perf_counter()
        search(project.path, QUERIES["a rare word"])
        indexing = time.perf_counter() - began
        times = in_turns(*(partial(search, project.path, query) for query in QUERIES.values()))
    slowest, name = max(zip(times, QUERIES, strict=True))
    yield Row(
        f"`recall` by words, {len(QUERIES)} kinds of query, {events:,} events",
        f"From {duration(min(times))} to {duration(slowest)} ({name}). "
        f"Building the index took {duration(indexing)}",
        "",
        f"at most {TARGET_MS} ms",
        slowest * 1000 <= TARGET_MS,
    )
