import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.poses import pose_from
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
        ("CAMERA_FRONT.png", MOVING * (1 + np.arange(WIDTH, dtype=np.uint8) % 2)),
        ("CAMERA_FRONT.png", MOVING * np.where(np.arange(WIDTH) % 2, 3, 200).astype(np.uint8)),
        ("CAMERA_FRONT.png", MOVING * np.where(np.arange(WIDTH) % 2, 1, 26_001).astype(np.uint16)),
        ("CAMERA_FRONT.png", np.dstack([np.full_like(picture(0), 255), MOVING.astype(np.uint8) * 255])),
        ("CAMERA_FRONT.png", np.dstack([np.ones_like(MOVING), MOVING]).astype(np.uint8) * 255),
        ("CAMERA_FRONT.png", np.where(MOVING, 245, 10).astype(np.uint8)),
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


@pytest.mark.parametrize(("tag", "quarters"), [(8, 3), (6, 1)])
def test_a_phone_held_upright_gives_upright_frames(tmp_path, tag, quarters):
    """Its pixels and its poses lie on their side, and one frame has lost its tag."""
    upright = read_scene(layouts.transforms(tmp_path))
    exif = Image.Exif()
    exif[0x0112] = tag
    for index, frame in enumerate(upright.train):
        save(frame.path, np.rot90(picture(index), quarters), **({"exif": exif} if index else {}))
        # Some tools draw a mask as the pixels lie, and others as the picture is shown.
        save(frame.mask.path, np.rot90(~MOVING, quarters * (index % 2)))
    for frame in upright.targets:
        frame.path.unlink()

    def lay_down(meta):
        fx, fy, cx, cy = PINHOLE
        centre = (cy, WIDTH - cx) if quarters == 1 else (HEIGHT - cy, cx)
        meta.update(fl_x=fy, fl_y=fx, cx=centre[0], cy=centre[1], w=HEIGHT, h=WIDTH)
        roll = pose_from(Rotation.from_euler("z", -90 * quarters, degrees=True).as_matrix(), np.zeros(3))
        for entry in meta["frames"]:
            entry["transform_matrix"] = (entry["transform_matrix"] @ roll).tolist()

    layouts.edit_json(tmp_path / "transforms.json", lay_down)
    layouts.assert_is_the_capture(read_scene(tmp_path))


@pytest.mark.parametrize("write", [layouts.colmap_project, layouts.transforms])
@pytest.mark.parametrize("suffix", ["", "_2"])
def test_reduced_copies_scale_the_intrinsics(tmp_path, write, suffix):
    for path in list(write(tmp_path).glob("*s/*.png")):
        save(path, cv2.resize(np.asarray(Image.open(path).convert("RGB")), (20, 12), interpolation=cv2.INTER_AREA))
    for name in ("images", "masks"):
        (tmp_path / name).rename(tmp_path / f"{name}{suffix}")
    frame = read_scene(tmp_path).train[0]
    assert (frame.camera.fx, frame.camera.cy, frame.camera.size) == (15, 5.75, (20, 12))
    assert np.array_equal(frame.load().keep, ~MOVING[::2, ::2])
