import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from hgs_nerfstudio.scene.reader import read_scene
from tests.support import layouts
from tests.support.layouts import HEIGHT, MOVING, NAMES, PINHOLE, WIDTH, picture, save


def palette_mask():
    image = Image.fromarray(MOVING.astype(np.uint8)).convert("P")
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("CAMERA_FRONT.png", MOVING.astype(np.uint8)),
        ("CAMERA_FRONT.png", MOVING.astype(np.uint16) * 65535),
        ("CAMERA_FRONT.png", np.dstack([MOVING] * 3).astype(np.uint8) * 255),
        ("CAMERA_FRONT.png", palette_mask()),
        ("CAMERA_FRONT.png", MOVING.repeat(2, 0).repeat(2, 1)),
        ("CAMERA_FRONT.png", MOVING[::2, ::2]),
        ("CAMERA_FRONT.jpg", MOVING.astype(np.uint8) * 255),
    ],
)
def test_masks_in_any_form(tmp_path, name, mask):
    clip = layouts.para_lane(tmp_path) / "clip_0"
    shutil.rmtree(clip / "foreground_labels")
    save(clip / "foreground_mask/998" / name, mask)
    first, second, _ = read_scene(tmp_path).train
    assert np.array_equal(first.load().keep, ~MOVING)
    assert second.load().keep is None


def test_images_in_any_form(tmp_path):
    frame, grey = read_scene(layouts.colmap_project(tmp_path)).train[0], picture(0)[..., 0]
    orientation = Image.Exif()
    orientation[0x0112] = 6
    for pixels, options, expected in [
        (grey, {}, np.dstack([grey] * 3)),
        (grey.astype(np.uint16) * 257, {}, np.dstack([grey] * 3)),
        (np.dstack([picture(0), 255 + 0 * grey]), {}, picture(0)),
        (np.rot90(picture(0)), {"exif": orientation}, picture(0)),
        (picture(0), {"exif": orientation}, picture(0)),
    ]:
        save(frame.path, pixels, **options)
        assert np.array_equal(frame.load().rgb, expected)
    cv2.imwrite(str(frame.path), picture(0)[..., ::-1].astype(np.uint16) * 257)
    assert np.array_equal(frame.load().rgb, picture(0))


@pytest.mark.parametrize("model", ["OPENCV", "OPENCV_FISHEYE"])
def test_distorted_images_and_their_masks_are_straightened(tmp_path, model):
    distortion = np.array([0.2, 0.02, 0.01, -0.01])
    layouts.flat(tmp_path, NAMES[:3], model=model, params=[*PINHOLE, *distortion])
    frame = read_scene(tmp_path).train[0]
    matrix = frame.camera.matrix - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]
    maps = (cv2 if model == "OPENCV" else cv2.fisheye).initUndistortRectifyMap(
        matrix, distortion, np.eye(3), matrix, (WIDTH, HEIGHT), cv2.CV_32FC1
    )
    rgb, keep = frame.load()
    assert np.abs(rgb.astype(int) - cv2.remap(picture(0), *maps, cv2.INTER_LINEAR)).mean() < 0.2
    assert (keep != (cv2.remap((~MOVING).astype(np.uint8) * 255, *maps, cv2.INTER_LINEAR) == 255)).sum() <= 2


def test_downscaling_keeps_the_field_of_view_and_widens_masks(tmp_path):
    frame = read_scene(layouts.para_lane(tmp_path), downscale_factor=3).train[0]
    assert frame.camera.size == (13, 8)
    assert (frame.camera.fx, frame.camera.cy) == pytest.approx((30 * 13 / 40, 11.5 / 3))
    assert np.argwhere(~frame.load().keep)[[0, -1]].tolist() == [[1, 2], [3, 6]]
