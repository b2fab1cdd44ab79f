"""The places of things in the report's chart of score against distance. Every run's has the same axes."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

# In the units of its SVG: where each axis starts and ends.
ACROSS, UP = (64, 480), (236, 14)


class Axis(NamedTuple):
    ticks: list[float]
    span: tuple[int, int]

    @staticmethod
    def over(values: Sequence[float], least_range: float, span: tuple[int, int]) -> "Axis":
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(values), max(*values, min(values) + least_range))
        return Axis([round(float(tick), 6) for tick in ticks], span)

    def place(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.span[0] + share * (self.span[1] - self.span[0]), 1)


def axes_for(metres: Sequence[float], scores: Sequence[float]) -> tuple[Axis, Axis]:
    return Axis.over([0, *metres], 1, ACROSS), Axis.over(scores, 0.02, UP)
