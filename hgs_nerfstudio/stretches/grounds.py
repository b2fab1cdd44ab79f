"""One ground and one set of carriageways from those of the stretches. In metres."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.ndimage import find_objects, label

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.carriageway import Carriageway
from hgs_nerfstudio.geometry.course import SPACING, Course
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.stretches.pieces import Piece

# A stretch's say in a height halves this far from its own cameras, and then falls with this power of the distance.
NEAR, FALLOFF = 8.0, 6
# A carriageway goes on this far into the next stretch.
CARRIAGEWAY_OVERLAP = 6.0
BORDER_CELLS = 2


def shared_ground(pieces: Sequence[Piece]) -> Ground | None:
    """On a level grid. Each stretch's own leans as its cameras do."""
    grounds = [(piece, ground, ground.nodes()) for piece in pieces if (ground := piece.street.ground) is not None]
    if not grounds:
        return None
    cell, every = grounds[0][1].cell, torch.cat([nodes for _, _, nodes in grounds])[:, :2]
    corner = every.amin(0) - BORDER_CELLS * cell
    sums = torch.zeros(2, *((every.amax(0) - corner) / cell + BORDER_CELLS + 1).long().tolist())
    for piece, ground, nodes in grounds:
        cells, first = np.unique(((nodes[:, :2] - corner) / cell).round().long().numpy(), axis=0, return_index=True)
        points = torch.cat([corner + cell * torch.from_numpy(cells), nodes[first, 2:]], dim=1)
        points[:, 2] -= ground.height_above(points).nan_to_num() / ground.axes[2, 2]
        says = 1 / (1 + (torch.from_numpy(piece.distances(points.numpy())).float() / NEAR) ** FALLOFF)
        sums[:, cells[:, 0], cells[:, 1]] += torch.stack([says * points[:, 2], says])
    return Ground(sums[0] / sums[1] / cell, torch.eye(3), torch.cat([corner, torch.zeros(1)]), cell)


def own_carriageways(piece: Piece, rivals: Sequence[Camera]) -> Iterator[Carriageway]:
    """Without where they run on, as guesses, into other stretches."""
    for course, edges in piece.street.carriageways:
        is_own = piece.lead_over(rivals, course.points) > -CARRIAGEWAY_OVERLAP
        for (rows,) in find_objects(label(is_own.numpy())[0]):
            if (rows.stop - rows.start) * SPACING > CARRIAGEWAY_OVERLAP:
                yield Carriageway(Course(course.points[rows].clone(), course.up), edges[rows].clone())
