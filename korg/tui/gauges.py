"""Sparklines of tokens per second, progress through the plan, and drift from the goal."""

from collections.abc import Iterator

from textual.content import Content
from textual.reactive import reactive
from textual.widget import Widget

from korg.board.shapes.swarm import Series, Swarm
from korg.tui.words import BLANK, BUSY, GOOD, WARN, lines, muted, short_number, spread

_BARS = " ▁▂▃▄▅▆▇█"
_STEPS = len(_BARS) - 1
_LABEL = 9
_WIDEST_BAR = 3


class Gauges(Widget):
    BORDER_TITLE = "Gauges"

    swarm = reactive(Swarm())

    def render(self) -> Content:
        return lines(self._lines())

    def _lines(self) -> Iterator[Content]:
        speed, progress, drift = self.swarm.tokens_per_second, self.swarm.progress, self.swarm.drift
        fastest = max((point.value for point in speed.points), default=0) or 1
        drifted = drift.threshold is not None and _latest(drift) > drift.threshold
        yield from self._gauge("tokens/s", speed, fastest, short_number(_latest(speed)), BUSY)
        yield from self._gauge("progress", progress, 1, f"{_latest(progress):.0%}", GOOD)
        style = WARN if drifted else "$text-accent"
        yield from self._gauge("drift", drift, 1, f"{_latest(drift):.2f}" + "!" * drifted, style)

    def _gauge(
        self, name: str, series: Series, top: float, value: str, style: str
    ) -> Iterator[Content]:
        width, height = self.size.width, max(self.size.height // 3, 1)
        label = Content(name.ljust(_LABEL))
        reading = Content.styled(value, f"bold {style}") if series.points else muted("no data")
        shares = [point.value / top for point in series.points]
        if height == 1:
            [bars] = sparkline(shares, width - _LABEL - reading.cell_length - 1, 1)
            yield spread(label + Content.styled(bars, style), reading, width)
        else:
            yield spread(label + muted(series.measure), reading, width)
            for bars in sparkline(shares, width, height - 1):
                yield Content.styled(bars, f"{style} 70%") if bars else BLANK


def sparkline(shares: list[float], width: int, height: int) -> list[str]:
    """The latest shares of a fixed scale, top line first. Zero is a sliver, unlike no data."""
    if not shares or width < 1:
        return [""] * height
    repeat = min(max(width // len(shares), 1), _WIDEST_BAR)
    levels = [max(round(min(share, 1) * height * _STEPS), 1) for share in shares[-width:]]
    return [
        "".join(_BARS[min(max(level - line * _STEPS, 0), _STEPS)] * repeat for level in levels)
        for line in reversed(range(height))
    ]


def _latest(series: Series) -> float:
    return series.points[-1].value if series.points else 0
