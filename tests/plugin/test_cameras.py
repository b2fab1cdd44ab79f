import numpy as np
import torch
from hypothesis import given

from hgs_nerfstudio.plugin.cameras import from_nerfstudio_camera, to_nerfstudio_cameras
from tests.support.cameras import LENS, poses


@given(poses)
def test_our_rays_are_nerfstudios(pose):
    camera = LENS.at(pose)
    stock = to_nerfstudio_cameras([camera])
    expected = stock.generate_rays(0).directions
    torch.testing.assert_close(torch.nn.functional.normalize(camera.rays(), dim=-1), expected, atol=1e-5, rtol=0)
    np.testing.assert_allclose(from_nerfstudio_camera(stock).pose, pose, atol=1e-6)
