"""Cameras drawn in one tab's view."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import viser

from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images

# In metres: a marker's size, and the distance from the eye within which it would fill the view.
SIZE, TOO_NEAR = 0.2, 4.0
THUMBNAIL_WIDTH, MOST = 128, 200


class Markers:
    """One group of them. Those near the eye are hidden."""

    def __init__(self, client: viser.ClientHandle, name: str, colour: tuple[int, int, int], scale: float) -> None:
        """`scale` is the viewer's units in a metre."""
        self._client, self._name, self._colour, self._scale = client, name, colour, scale
        self._drawn: dict[Camera, Any] = {}

    def _draw(self, camera: Camera, index: int, rgb: np.ndarray | None) -> Any:
        return self._client.scene.add_camera_frustum(
            f"/{self._name}/{index}",
            camera.vertical_fov,
            camera.width / camera.height,
            scale=SIZE * self._scale,
            color=self._colour,
            image=None if rgb is None else images.resize(rgb, camera.within(THUMBNAIL_WIDTH).size),
            wxyz=quaternions.from_matrix(camera.rotation),
            position=camera.position * self._scale,
            visible=False,
        )

    def show(
        self, cameras: Sequence[Camera], eye: np.ndarray, picture: Callable[[int], np.ndarray] | None = None
    ) -> None:
        """These, in place of the last. `picture` gives the thumbnail of each, by its index."""
        wanted = {cameras[index]: index for index in range(0, len(cameras), len(cameras) // MOST + 1)}
        for camera in self._drawn.keys() - wanted.keys():
            self._drawn.pop(camera).remove()
        for camera, index in wanted.items():
            if camera not in self._drawn:
                self._drawn[camera] = self._draw(camera, index, picture(index) if picture else None)
            self._drawn[camera].visible = bool(np.linalg.norm(camera.position - eye) > TOO_NEAR)
