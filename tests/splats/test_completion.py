from types import SimpleNamespace

import numpy as np
import torch

from hgs_nerfstudio import Camera, Offset, PixelClass
from hgs_nerfstudio.raster import Settings, rasterize
from hgs_nerfstudio.scene.frame import Photo
from hgs_nerfstudio.splats.patches import patches_behind_masks
from hgs_nerfstudio.splats.start import Part, assemble, pixel_layer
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


def test_no_copy_stands_on_the_carriageway_or_changes_what_a_frame_saw(run):
    means = run.gaussians().means[run.street.parts == Part.INVENTED_OBJECT]
    x, y, z = means.numpy().T
    heights = z - [ground_height(TRUTH.terrain, *place) for place in zip(x, y, strict=True)]
    is_over_a_lane = np.abs(y - centre_line(TRUTH.terrain, x)) < 1.5 * LANE_WIDTH
    assert len(means) > 1000 and not (is_over_a_lane & (heights < 4)).any()
    whole, fitted = run.gaussians(), run.gaussians().select(run.street.parts != Part.INVENTED_OBJECT)
    for frame in run.frames("train"):
        with_copies, without = (rasterize(gaussians, frame.camera, Settings()).rgb for gaussians in (whole, fitted))
        is_changed = (with_copies - without).abs().amax(-1).numpy() > 0.05
        assert is_changed[frame.load().keep].mean() < 0.002


def test_a_wall_is_patched_behind_a_mask_and_the_sky_is_not():
    camera, keep = Camera(np.eye(4), 80, 80, 40, 30, 80, 60), np.ones((60, 80), bool)
    keep[8:40, 30:50] = False
    is_wall = torch.from_numpy(keep) & (torch.arange(60) >= 20)[:, None]
    wall = pixel_layer(camera, torch.full((60, 80), 10.0), torch.tensor([0.8, 0.4, 0.1]).expand(60, 80, 3), is_wall)
    frame = SimpleNamespace(camera=camera, load=lambda: Photo(None, keep))
    solid = assemble([wall._replace(opacity=0.99)] * 3, 0)[0]
    patch = patches_behind_masks(solid, [frame], lambda points: points[:, 0] < 0.5)
    (x, y), depths = (values.movedim(-1, 0) for values in camera.project(patch.means))
    np.testing.assert_allclose(depths, 10, rtol=1e-3)
    np.testing.assert_allclose(patch.colours.mean(0), [0.8, 0.4, 0.1], atol=1e-3)
    assert y.min() > 14 and x.max() < 44 and ((y > 24) & (y < 38)).sum() >= 13 * 12
