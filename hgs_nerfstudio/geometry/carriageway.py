"""The part of a road that vehicles can drive on. In metres."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hgs_nerfstudio.geometry.course import SPACING, Course

FAR_OFF = 50.0


class Carriageway(NamedTuple):
    course: Course
    edges: Tensor
    """[N, 2] at each of the course's points: how far aside its left edge is, which is negative, and its right one"""

    def beyond(self, points: Tensor) -> Tensor:
        """How far [N, 3] points are to its side or past its ends; negative over it."""
        along, aside, _ = self.course.locate(points)
        left, right = self.edges[(along / SPACING).long().clamp(0, len(self.edges) - 1)].unbind(1)
        overshoot = torch.maximum(-along, along - self.course.length)
        sideways = torch.maximum(left - aside, aside - right)
        return sideways.where(overshoot <= 0, torch.maximum(sideways, overshoot))

    def within(self, edges: Tensor) -> "Carriageway":
        left, right = torch.stack([self.edges, edges]).unbind(-1)
        return self._replace(edges=torch.stack([left.amax(0), right.amin(0)], dim=1))

    def stored(self) -> dict[str, Tensor]:
        return {"line": self.course.points, "up": self.course.up, "edges": self.edges}

    @staticmethod
    def restored(line: Tensor, up: Tensor, edges: Tensor) -> "Carriageway":
        return Carriageway(Course(line, up), edges)


def beyond_all(carriageways: Sequence[Carriageway], points: Tensor) -> Tensor:
    """As `Carriageway.beyond` for the nearest, and at most FAR_OFF."""
    distances = torch.full([len(points)], FAR_OFF)
    for carriageway in carriageways:
        line = carriageway.course.points
        is_near = ((points > line.amin(0) - FAR_OFF) & (points < line.amax(0) + FAR_OFF)).all(1)
        distances[is_near] = torch.minimum(distances[is_near], carriageway.beyond(points[is_near]))
    return distances
