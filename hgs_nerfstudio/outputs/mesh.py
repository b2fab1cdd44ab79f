"""The ground as a mesh, for other simulators' physics."""

from pathlib import Path

import numpy as np

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime.outputs import one_output


def _triangles(is_node: np.ndarray) -> np.ndarray:
    """[T, 3] two for each whole cell, by the numbers of their nodes, anticlockwise if the grid's y is left of its x."""
    numbers = np.where(is_node, is_node.cumsum().reshape(is_node.shape) - 1, -1)
    cells = np.stack([numbers[:-1, :-1], numbers[1:, :-1], numbers[1:, 1:], numbers[:-1, 1:]], axis=-1)
    return cells[(cells >= 0).all(-1)][:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def export_ground(run: Run, path: Path, overwrite: bool) -> None:
    """A Wavefront OBJ in the dataset's frame, whose faces look up."""
    if run.street.ground is None:
        raise HgsError("This street has no ground to export. Train it with --pipeline.model.street.road True.")
    ground = run.street.ground.to("cpu")
    vertices = run.street.recording.from_dataset.inverse().points(ground.nodes().double().numpy())
    triangles = _triangles(ground.heights.isfinite().numpy())[:, :: int(ground.axes.det().sign())]
    outputs = one_output(path, overwrite, run.fingerprint(enhance=False), run.inputs)
    if not outputs.is_current(path):
        with outputs.writing(path, is_precious=True) as draft, draft.open("w") as file:
            np.savetxt(file, vertices, "v %.12g %.12g %.12g")
            np.savetxt(file, triangles + 1, "f %d %d %d")
