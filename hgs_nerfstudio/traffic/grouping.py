"""Which spots are on one body: those that are close, and keep their places beside each other."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from hgs_nerfstudio.traffic.spots import Spots

# In radians: spots are compared within the first, and draw together within about the second.
COMPARED, CLOSE = 0.2, 0.035
# The line between two spots on one body may change by NOISE radians, and by these shares of itself, along and across.
NOISE, STRETCH, TURN = 1.5e-3, 0.25, 0.08
LEAST_PULL, STRONGEST_PUSH = 0.05, 0.1
# Spots that share a patch of mask in this share of their frames may be on one body.
MATES = 0.9


def _strains(now: Spots, then: Spots, focal: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of numbers, how far apart each is, and its change as a multiple of what one body allows."""
    pairs = KDTree(now.pixels).query_pairs(COMPARED * focal, output_type="ndarray")
    before, after = ((own.pixels[pairs[:, 0]] - own.pixels[pairs[:, 1]]) @ [1, 1j] / focal for own in (now, then))
    lengths, change = np.abs(before), (after - before) * np.exp(-1j * np.angle(before))
    strains = np.hypot(change.real / (NOISE + STRETCH * lengths), change.imag / (NOISE + TURN * lengths))
    return now.numbers[pairs], lengths, strains


def _pulls(spots: Sequence[Spots], lag: int, focal: float) -> dict[int, dict[int, float]]:
    """Between spots, either way round; negative where they push apart. The worst moment counts."""
    compared = [
        _strains(*spots[i].shared_with(spots[i + lag]), focal) for i in range(0, len(spots) - lag, max(1, lag // 2))
    ]
    pairs, lengths, strains = map(np.concatenate, zip(*compared, strict=True))
    pulls = np.where(
        strains < 1, (1 - strains) * np.exp(-np.square(lengths / CLOSE)), (1 - strains).clip(-STRONGEST_PUSH)
    )
    order = pulls.argsort()
    worst = order[np.unique(pairs[order] @ [2**32, 1], return_index=True)[1]]
    graph: dict[int, dict[int, float]] = defaultdict(dict)
    for (first, second), pull in zip(pairs[worst].tolist(), pulls[worst].tolist(), strict=True):
        graph[first][second] = graph[second][first] = pull
    return graph


def bodies(spots: Sequence[Spots], lag: int, focal: float) -> list[list[int]]:
    """The numbers of each one's spots. The two groups that pull hardest are joined, until none pull."""
    graph = _pulls(spots, lag, focal)
    members = {number: [number] for number in graph}
    queue = [(-pull, a, b) for a, own in graph.items() for b, pull in own.items() if a < b and pull > LEAST_PULL]
    heapq.heapify(queue)
    while queue:
        pull, kept, joined = heapq.heappop(queue)
        if kept not in graph or graph[kept].get(joined) != -pull:
            continue
        if len(graph[kept]) < len(graph[joined]):
            kept, joined = joined, kept
        members[kept] += members.pop(joined)
        for other, added in graph.pop(joined).items():
            del graph[other][joined]
            if other != kept:
                graph[kept][other] = graph[other][kept] = total = graph[kept].get(other, 0) + added
                if total > LEAST_PULL:
                    heapq.heappush(queue, (-total, kept, other))
    return list(members.values())


def with_patch_mates(body: Sequence[int], spots: Sequence[Spots]) -> list[int]:
    """The body with every spot that nearly always lies in its patch of mask. Its other faces may have strained it."""
    beside, inside = [], []
    for own in spots:
        if (is_own := np.isin(own.numbers, body)).any():
            beside.append(own.numbers)
            inside.append(own.numbers[(own.rectangles == np.median(own.rectangles[is_own], axis=0)).all(1)])
    met = np.bincount(np.concatenate(beside))
    return sorted(
        {*body, *np.flatnonzero(np.bincount(np.concatenate(inside), minlength=len(met)) > MATES * met).tolist()}
    )
