"""Between nerfstudio's cameras and ours."""

from collections.abc import Sequence

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras, CameraType

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera, flip_axes
from hgs_nerfstudio.geometry.fan import Fan

# A dataset's cameras keep their times here, since nerfstudio's own `times` would bring its controls for 0 to 1.
TIME = "street_time"
FROM_ONE_POINT = (CameraType.PERSPECTIVE, CameraType.FISHEYE, CameraType.EQUIRECTANGULAR)


def to_nerfstudio_cameras(cameras: Sequence[Camera], times: Sequence[float | None] | None = None) -> Cameras:
    def column(name: str) -> torch.Tensor:
        values = torch.tensor([[getattr(camera, name)] for camera in cameras])
        return values if name in ("width", "height") else values.float()

    poses = torch.from_numpy(np.stack([flip_axes(camera.pose)[:3] for camera in cameras])).float()
    metadata = None if times is None else {TIME: torch.from_numpy(np.array(times, float))[:, None]}
    return Cameras(
        poses, metadata=metadata, **{name: column(name) for name in ("fx", "fy", "cx", "cy", "width", "height")}
    )


def from_nerfstudio_camera(camera: Cameras) -> Camera:
    """The pinhole of a single camera."""
    pose = flip_axes(camera.camera_to_worlds.reshape(-1, 4)[:3])
    lens = camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height
    return Camera(pose, *(value.item() for value in lens))


def time_of(camera: Cameras) -> float | None:
    """Of a single camera: one of the street's own frames, the viewer's, or that of a path that has times."""
    time = float((camera.metadata or {}).get(TIME, np.nan if camera.times is None else camera.times))
    return None if np.isnan(time) else time


def fan_of(camera: Cameras) -> Fan | None:
    """A single camera's rays, as nerfstudio casts them. None if it is a plain pinhole."""
    kind = CameraType(camera.camera_type.item())
    if kind not in FROM_ONE_POINT:
        raise HgsError(f"{kind.name} cameras are not supported. Use perspective, fisheye or equirectangular ones.")
    is_distorted = camera.distortion_params is not None and camera.distortion_params.any()
    if kind == CameraType.PERSPECTIVE and not is_distorted:
        return None
    pinhole = from_nerfstudio_camera(camera)
    directions = camera.reshape((1,)).generate_rays(0).directions.double().cpu().numpy() @ pinhole.rotation
    if kind == CameraType.PERSPECTIVE:
        directions /= directions[..., 2:]
    return Fan(directions, pinhole.width / (2 * np.pi) if kind == CameraType.EQUIRECTANGULAR else pinhole.fx)
