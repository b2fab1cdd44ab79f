"""One tiny capture, written in each layout. COLMAP's files come from pycolmap, not from the code under test."""

import json

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.runtime.colmap import pycolmap
from hgs_nerfstudio.scene.generated_masks import cached_masks, mask_paths

WIDTH, HEIGHT, PINHOLE = 40, 24, [30.0, 31.0, 20.5, 11.5]
POSES = [
    pose_from(Rotation.from_euler("y", 0.1 * i).as_matrix(), np.array([i // 3 * 3.0, 0.2, i % 3])) for i in range(6)
]
MOVING = np.zeros((HEIGHT, WIDTH), bool)
MOVING[4:12, 8:20] = True


def picture(index):
    return np.random.default_rng(index).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)


def write_model(folder, poses, binary=False, model="PINHOLE", params=PINHOLE, own_cameras=False):
    reconstruction = pycolmap.Reconstruction()
    for number, (name, pose) in enumerate(poses.items(), 1):
        camera_id = number if own_cameras else 1
        if camera_id not in reconstruction.cameras:
            camera = pycolmap.Camera(model=model, width=WIDTH, height=HEIGHT, params=params, camera_id=camera_id)
            reconstruction.add_camera_with_trivial_rig(camera)
        image = pycolmap.Image(name=name, camera_id=camera_id, image_id=3 * number, keypoints=np.ones((number % 3, 2)))
        reconstruction.add_image_with_trivial_frame(image, pycolmap.Rigid3d(np.linalg.inv(pose)[:3]))
    reconstruction.add_point3D([1.0, 2.0, 3.0], pycolmap.Track(), np.array([4, 5, 6], np.uint8))
    folder.mkdir(parents=True, exist_ok=True)
    (reconstruction.write_binary if binary else reconstruction.write_text)(folder)


def para_lane(root):
    for clip in (0, 1):
        names = {f"{998 + index % 3}/CAMERA_FRONT.png": index for index in range(3 * clip, 3 * clip + 3)}
        write_model(root / f"clip_{clip}/sparse/0", {name: POSES[index] for name, index in names.items()})
        (root / f"clip_{clip}/sparse/0/points3D.txt").unlink()
        for name, index in names.items():
            save(root / f"clip_{clip}/images" / name, picture(index))
            save(root / f"clip_{clip}/foreground_labels" / name, MOVING)
    return root


def flat(root, names, masks="dynamic_masks", **model):
    write_model(root / "sparse/0", dict(zip(names, POSES, strict=False)), **model)
    for index, name in enumerate(names):
        save(root / "images" / name, picture(index))
        save(root / masks / (name + ".png" if masks == "masks" else name), ~MOVING)
    return root


NAMES = [f"trav_{index // 3}_channel_1_img_{index % 3}.png" for index in range(6)]


def euvs(root):
    flat(root, NAMES, binary=True)
    (root / "train_set.txt").write_text("\n".join(NAMES[:3]))
    (root / "test_set.txt").write_text("\n".join(NAMES[3:]))
    (root / "geo_registration").mkdir()
    lines = (
        f"{name} {7 * pose[2, 3] + 5e5} {7 * pose[0, 3] + 4e6} 12 \n\n" for name, pose in zip(NAMES, POSES, strict=True)
    )
    (root / "geo_registration/geo_registration.txt").write_text("".join(lines))
    return root


def challenge(root):
    flat(root / "train", NAMES[:3])
    (root / "train/train_set.txt").write_text("\n".join(NAMES[:3]))
    (root / "train/sparse/0/points3D.txt").write_text("1 1 2 3 4 5 6 0.5 99 7 98 3\n")
    write_model(root / "test/sparse/0", dict(zip(NAMES, POSES, strict=True)))
    (root / "test/test_set.txt").write_text("\n".join(NAMES[3:]))
    return root


def colmap_project(root):
    return flat(root, NAMES[:3], masks="masks")


def transforms(root):
    frames = []
    for index, (name, pose) in enumerate(zip(NAMES, POSES, strict=True)):
        save(root / "images" / name, picture(index))
        save(root / "masks" / name, ~MOVING)
        matrix = pose @ np.diag([1, -1, -1, 1])
        frames.append(
            {"file_path": f"./images/{name}", "mask_path": f"masks/{name}", "transform_matrix": matrix.tolist()}
        )
    meta = dict(zip(("fl_x", "fl_y", "cx", "cy"), PINHOLE, strict=True)) | {"w": WIDTH, "h": HEIGHT, "frames": frames}
    (root / "transforms.json").write_text(
        json.dumps(meta | {"test_filenames": [f"images/{name}" for name in NAMES[3:]]})
    )
    return root


ALL = [para_lane, euvs, challenge, colmap_project, transforms]


def write_frames(root, frames, entries=None, **shared):
    """A transforms.json with the frames' photographs as PNGs. `entries` adds to each frame's."""
    listed = []
    for index, frame in enumerate(frames):
        camera = frame.camera
        save(root / f"images/{index:03d}.png", frame.load().rgb)
        lens = dict(fl_x=camera.fx, fl_y=camera.fy, cx=camera.cx, cy=camera.cy, w=camera.width, h=camera.height)  # noqa: C408
        pose = {"file_path": f"images/{index:03d}.png", "transform_matrix": (camera.pose * [1, -1, -1, 1]).tolist()}
        listed.append(pose | lens | (entries[index] if entries else {}))
    (root / "transforms.json").write_text(json.dumps({"metres_per_unit": 1, "frames": listed} | shared))
    return root


def edit_json(path, change):
    """`change` alters the file's content in place."""
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def assert_is_the_capture(scene):
    assert len(scene.train) == 3
    assert len(scene.targets) == (0 if scene.layout == "COLMAP" else 3)
    for index, frame in enumerate([*scene.train, *scene.targets]):
        camera = frame.camera
        np.testing.assert_allclose(camera.pose, POSES[index], atol=1e-9)
        assert [camera.fx, camera.fy, camera.cx, camera.cy, *camera.size] == [*PINHOLE, WIDTH, HEIGHT]
    for index, frame in enumerate(scene.train):
        rgb, keep = frame.load()
        assert np.array_equal(rgb, picture(index))
        assert np.array_equal(keep, ~MOVING)


def generate_masks(frames):
    """Put the frames' own masks in the cache, as if hgs masks had made them."""
    for frame in frames:
        keep = frame.load().keep
        moving = np.zeros(frame.camera.size[::-1], bool) if keep is None else ~keep
        save(mask_paths(frame.path, cached_masks())[0], moving)
