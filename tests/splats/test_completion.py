import numpy as np
import torch

from hgs_nerfstudio import Offset, PixelClass
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.synthetic.terrain import LANE_WIDTH, centre_line, ground_height
from tests.support.truth import TRUTH


def test_looking_back_from_the_start_shows_a_roadside_that_is_not_trusted(run):
    first = run.frames("train")[0]
    back = run.moved([first], Offset(yaw=180))[0].camera
    behind, ahead = (run.render(camera, enhance=False) for camera in (back, run.frames("train")[5].camera))
    # Just above the horizon, beside the road, the real street has things within 40 m.
    sides = np.s_[30:42, np.r_[:50, 142:192]]
    real, drawn = ((depth[sides] > 0) & (depth[sides] < 40) for depth in (TRUTH.render(back).depth, behind.depth))
    assert drawn.mean() > 0.5 * real.mean() > 0.2
    invented = behind.classes == PixelClass.INVENTED
    assert invented[sides][drawn].mean() > 0.8 and invented[80:].mean() > 0.8
    assert behind.confidence.max() < 0.05 and ahead.confidence[80:].mean() > 0.8


def test_no_copy_stands_on_the_carriageway_or_where_a_frame_looked(run):
    means = run.gaussians().means[run.street.parts == Part.INVENTED_OBJECT]
    x, y, z = means.numpy().T
    heights = z - [ground_height(TRUTH.terrain, *place) for place in zip(x, y, strict=True)]
    is_over_a_lane = np.abs(y - centre_line(TRUTH.terrain, x)) < 1.5 * LANE_WIDTH
    assert len(means) > 1000 and not (is_over_a_lane & (heights < 4)).any()
    for frame in run.frames("train"):
        assert not frame.camera.look_up(torch.zeros(108, 192), means)[2].any()
