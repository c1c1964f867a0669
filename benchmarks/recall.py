"""How long `korg recall` takes beyond start-up, by words, on a long ledger.

    python benchmarks/recall.py [EVENTS]

EVENTS (default 100,000) are prompts, replies and commands of 20 to 60 words, drawn with Zipf's law
from 20,000 made-up words. Every event has the common word, every fifth a Chinese sentence, and
every fiftieth a result in a blob. Each query opens the project and its index anew, and is timed up
to its ten snippets; the figure is the median of 7. Exits 1 if one is over 100 ms.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

from korg.history.projects import Project, open_project
from korg.history.recall.cache import index_folder
from korg.history.recall.projects import recall
from korg.history.recall.query import Query
from korg.history.recall.ranking import Search
from korg.ledger.events import INFERENCE, PROMPT, TOOL_CALL, Draft

TARGET_MS = 100
RANDOM = random.Random(1)
WORDS = ["".join(RANDOM.choices("etaoinshrdlcum", k=RANDOM.randint(3, 9))) for _ in range(20_000)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
CHINESE = ["修复数据库连接的超时问题", "给登录页面的表单添加测试", "更新数据迁移的文档"]
QUERIES = {
    "a rare word": Query("quetzal", mode="words"),
    "a word in every event": Query("the", mode="words"),
    "three common words": Query(f"the {WORDS[0]} {WORDS[1]}", mode="words"),
    "the common word, in the oldest session": Query("the", mode="words", session="run-0-"),
    "the common word, in one tool": Query("the", mode="words", tools=("Bash",)),
    "one Chinese character": Query("的", mode="words"),
    "a Chinese word": Query("数据库", mode="words"),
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


def timed(store: Path, query: Query) -> tuple[float, float]:
    """Wall and CPU milliseconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    with Project(store) as project:
        assert recall(project, Search(query, None)).hits
    return (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000


def main(events: int, scratch: Path) -> bool:
    os.environ["KORG_HOME"] = str(scratch / "home")
    (scratch / "project").mkdir()
    with open_project(scratch / "project") as project:
        for first in range(0, events, 2000):
            with project.ledger.batch() as batch:
                for n in range(first, min(first + 2000, events)):
                    batch.add(draft(n))
    wall, cpu = timed(project.path, QUERIES["a rare word"])
    size = sum(file.stat().st_size for file in index_folder(project).iterdir())
    print(f"{events:,} events, first indexing: {wall / 1000:.1f} s ({cpu / 1000:.1f} s of CPU)")
    print(f"index {size / 1e6:.1f} MB, ledger {project.ledger.path.stat().st_size / 1e6:.1f} MB")
    slowest = 0.0
    for name, query in QUERIES.items():
        runs = [timed(project.path, query) for _ in range(7)]
        wall, cpu = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:40}{wall:7.1f} ms ({cpu:.1f} ms of CPU)")
        slowest = max(slowest, wall)
    return slowest <= TARGET_MS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        met = main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000, Path(folder))
    sys.exit(0 if met else 1)
