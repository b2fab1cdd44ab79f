import numpy as np
import torch

from hgs_nerfstudio.geometry.carriageway import Carriageway
from hgs_nerfstudio.geometry.course import Course
from hgs_nerfstudio.splats.lane import clear_lane
from hgs_nerfstudio.splats.start import Layer, Part, assemble
from hgs_nerfstudio.synthetic.capture import shots
from hgs_nerfstudio.synthetic.terrain import place
from tests.support.helpers import SMALL_STREET
from tests.support.truth import TRUTH, true_ground


def test_a_floater_leaves_the_lane_and_the_kerb_beside_it_stays():
    cameras = [shot.camera for shot in shots(SMALL_STREET, TRUTH.terrain) if shot.traversal == 0][:7]
    depths = [torch.from_numpy(TRUTH.render(camera).depth) for camera in cameras]
    # A floater in the lane, the kerb, and a floater that is two lanes over.
    points = torch.tensor(
        np.array([place(TRUTH.terrain, 16, *own) for own in ((3, 0.7), (5.3, 0.1), (-3, 0.7))])
    ).float()
    gaussians, parts = assemble([Layer(Part.OBJECT, points, torch.ones(3, 3), torch.ones(3, 4), points, 0.9)], 0)
    course = Course.through(np.stack([camera.position for camera in cameras]), *np.eye(3)[[0, 2]], 30)
    maps = [(camera, (1 / depth).nan_to_num(posinf=0)) for camera, depth in zip(cameras, depths, strict=True)]
    clear_lane(gaussians, parts, true_ground(), [Carriageway(course, torch.zeros(0, 2))], maps)
    assert (gaussians.opacities[:, 0] > 0).tolist() == [False, True, True]
