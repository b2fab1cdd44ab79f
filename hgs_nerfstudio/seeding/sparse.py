"""Sparse points from known poses: COLMAP's features, matches and triangulation."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.bundle import Observations
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import unit
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.colmap import gpu_index, pycolmap, uses_gpu
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.seeding.adjustment import adjust_poses
from hgs_nerfstudio.seeding.config import SeedConfig
from hgs_nerfstudio.seeding.matching import DATABASE, PAIRS, match
from hgs_nerfstudio.seeding.neighbours import match_pairs

MIN_POINTS, SMALL_IMAGE = 30, 600
# The poses do not describe the images if fewer of the matches than this fit them, or become observations.
MIN_FITTING, MIN_YIELD, EPIPOLAR_TOLERANCE = 0.65, 0.08, 0.004
# COLMAP's database takes at most about this many bytes for a feature and its matches.
FEATURE_BYTES = 400
Pairs = list[tuple[int, int]]


class SparseCloud(NamedTuple):
    points: np.ndarray
    colours: np.ndarray
    seen: Observations
    """In the order of their frames."""
    poses: list[np.ndarray]
    """Those that the points belong with."""

    def seen_by(self, frame: int) -> np.ndarray:
        return self.points[self.seen.points[slice(*np.searchsorted(self.seen.frames, [frame, frame + 1]))]]


def image_name(index: int) -> str:
    return f"{index:06d}.bmp"


def _write_images(frames: Sequence[Frame], workspace: Path) -> None:
    """Undistorted copies under plain names, so that COLMAP sees exactly what training will."""

    def write(index: int) -> None:
        rgb, keep = frames[index].load()
        mask = np.uint8(255) * (np.ones(rgb.shape[:2], bool) if keep is None else keep)
        for name, pixels in ((f"images/{image_name(index)}", rgb), (f"masks/{image_name(index)}.png", mask)):
            (workspace / name).write_bytes(images.encoded(pixels, Path(name).suffix))

    for folder in ("images", "masks", "sparse"):
        (workspace / folder).mkdir(exist_ok=True)
    with ThreadPoolExecutor(4) as pool:
        list(progress(pool.map(write, range(len(frames))), "Undistorting", len(frames)))


def _posed_model(cameras: Sequence[Camera]) -> pycolmap.Reconstruction:
    model = pycolmap.Reconstruction()
    for number, view in enumerate(cameras, 1):
        params = [view.fx, view.fy, view.cx, view.cy]
        camera = pycolmap.Camera(model="PINHOLE", width=view.width, height=view.height, params=params)
        camera.camera_id, camera.has_prior_focal_length = number, True
        model.add_camera_with_trivial_rig(camera)
        image = pycolmap.Image(name=image_name(number - 1), camera_id=number, image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(np.linalg.inv(view.pose)[:3]))
    return model


def _start_database(model: pycolmap.Reconstruction, path: Path) -> None:
    """Triangulation needs the database's ids to be the model's."""
    with pycolmap.Database.open(path) as database:
        for number in sorted(model.images):
            database.write_camera(model.camera(number), use_camera_id=True)
            database.write_rig(model.rig(number), use_rig_id=True)
            database.write_frame(model.frame(number), use_frame_id=True)
            database.write_image(model.image(number), use_image_id=True)


@contextmanager
def _with_room(workspace: Path, size: int) -> Iterator[None]:
    """COLMAP's errors do not tell a full disk from any other fault, so look at the disk before and after."""

    def check() -> None:
        written = sum(path.stat().st_size for path in workspace.glob(DATABASE))
        storage.check_writable(workspace, max(size - written, 0) + 2**24)

    check()
    try:
        yield
    except (RuntimeError, ValueError):
        check()
        raise


def _match(frames: Sequence[Frame], pairs: Pairs, workspace: Path, max_features: int, device: torch.device) -> None:
    # The database comes after the images, and vouches for them.
    if (workspace / DATABASE).is_file():
        with pycolmap.Database.open(workspace / DATABASE) as database:
            say(f"Continuing seeding from pair {database.num_matched_image_pairs()} of {len(pairs)}")
    else:
        _write_images(frames, workspace)
        (workspace / PAIRS).write_text("".join(f"{image_name(a)} {image_name(b)}\n" for a, b in pairs))
        with storage.atomic(workspace / DATABASE) as draft:
            _start_database(_posed_model([frame.camera for frame in frames]), draft)
    say(f"Matching features in {len(frames)} frames")
    # Small images need doubling to give enough features at all.
    is_small = max(frames[0].camera.size) < SMALL_IMAGE
    match(workspace, max_features, is_small, gpu_index(device) if uses_gpu(device) else None)


def _epipolar_errors(cameras: Sequence[Camera], pairs: Pairs, database_path: Path) -> np.ndarray:
    """For each match that the images agree on, how far the poses miss it, in image widths."""
    errors = [np.zeros(0)]
    with pycolmap.Database.open(database_path) as database:
        for pair in pairs:
            matches, rays = database.read_two_view_geometry(pair[0] + 1, pair[1] + 1).inlier_matches, []
            for index, rows in zip(pair, matches.T, strict=True):
                camera, pixels = cameras[index], database.read_keypoints(index + 1)[rows, :2]
                rays.append(
                    unit(np.c_[pixels, np.ones(len(pixels))] @ np.linalg.inv(camera.matrix).T @ camera.rotation.T)
                )
            planes = unit(np.cross(unit(cameras[pair[1]].position - cameras[pair[0]].position), rays[0]))
            errors.append(np.abs((planes * rays[1]).sum(1)) * camera.fx / camera.width)
    return np.concatenate(errors)


def _triangulate(cameras: Sequence[Camera], workspace: Path) -> SparseCloud:
    # Driving forward gives little parallax, and short tracks. One thread keeps the result repeatable.
    options = {
        "num_threads": 1,
        "random_seed": 0,
        "ba_global_max_refinements": 1,
        "ba_global_max_num_iterations": 3,
        "mapper": {"filter_min_tri_angle": 0.5},
        "triangulation": {"min_angle": 0.5, "ignore_two_view_tracks": False},
    }
    model = pycolmap.triangulate_points(
        _posed_model(cameras), workspace / DATABASE, workspace / "images", workspace / "sparse", options=options
    )
    points = [model.point3D(point_id) for point_id in sorted(model.point3D_ids())]
    rows = [
        (element.image_id - 1, index, *model.image(element.image_id).point2D(element.point2D_idx).xy)
        for index, point in enumerate(points)
        for element in point.track.elements
    ]
    table = np.array(sorted(rows)).reshape(-1, 4)
    return SparseCloud(
        np.array([point.xyz for point in points]),
        np.array([point.color for point in points], np.uint8),
        Observations(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:]),
        [camera.pose for camera in cameras],
    )


def _checked_cloud(frames: Sequence[Frame], workspace: Path, config: SeedConfig, device: torch.device) -> SparseCloud:
    cameras = [frame.camera for frame in frames]
    pairs = match_pairs(cameras)
    _match(frames, pairs, workspace, config.max_features, device)
    errors = _epipolar_errors(cameras, pairs, workspace / DATABASE)
    inliers, fitting = len(errors), int((errors < EPIPOLAR_TOLERANCE).sum())
    cloud = _triangulate(cameras, workspace) if fitting > MIN_FITTING * inliers else None
    if cloud is None or len(cloud.points) < MIN_POINTS or len(cloud.seen.points) < MIN_YIELD * inliers:
        cause = (
            "The images match, so the poses are at fault: most often they are inverted (COLMAP's are world-to-camera, "
            "those of transforms.json camera-to-world), or the camera hardly moves."
            if inliers > 10 * MIN_POINTS
            else "The images overlap too little, or masks hide too much of them."
        )
        raise HgsError(
            f"Of {inliers:,} inlier matches between the frames near {frames[0].path}, {fitting:,} fit the poses, and "
            f"{len(cloud.points) if cloud else 0:,} points came of them. {cause}"
        )
    adjusted = adjust_poses(cameras, cloud.points, cloud.seen) if config.adjust_poses else None
    if adjusted is None:
        return cloud
    return _triangulate(adjusted, workspace)


def triangulate(frames: Sequence[Frame], workspace: Path, config: SeedConfig, device: torch.device) -> SparseCloud:
    """Leaves a COLMAP project in `workspace`, which is empty or holds what a stopped call left."""
    with _with_room(workspace, FEATURE_BYTES * config.max_features * len(frames)):
        return _checked_cloud(frames, workspace, config, device)
