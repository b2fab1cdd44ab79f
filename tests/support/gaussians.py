import numpy as np
import torch
from plyfile import PlyData
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.raster import Gaussians

POSE = pose_from(Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix(), np.array([0.4, -0.2, 0.1]))
CAMERA = Camera(POSE, 50.0, 46.0, 33.0, 20.0, 71, 45)


def random_gaussians(count, seed=0):
    """Some behind the camera, some off screen, some opaque enough to be clamped and to stop pixels."""
    draw = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(count, *shape, generator=draw)

    local = normal(3) * torch.tensor([2.0, 1.2, 2.0]) + torch.tensor([0, 0, 3.0])
    means = local @ torch.tensor(POSE[:3, :3].T).float() + torch.tensor(POSE[:3, 3]).float()
    return Gaussians(means, normal(3) * 0.8 - 1.8, normal(4), normal(1) * 4 + 2, normal(3), normal(15, 3) * 0.3)


def read_splat_ply(path):
    """As a viewer would: by the standard's property names."""
    vertex = PlyData.read(path)["vertex"]

    def columns(*names):
        return torch.from_numpy(np.stack([vertex[name] for name in names], axis=1)).float()

    def numbered(name):
        return columns(*(key for key in vertex.data.dtype.names if key.startswith(name)))

    rest = numbered("f_rest").view(len(vertex.data), 3, -1).transpose(1, 2)
    return Gaussians(columns(*"xyz"), numbered("scale"), numbered("rot"), columns("opacity"), numbered("f_dc"), rest)
