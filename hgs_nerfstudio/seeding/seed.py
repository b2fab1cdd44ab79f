"""The dense start, from posed frames and any lidar, and its cache."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.cloud import Cloud
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.kernels.threads import start_kernel_threads
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.colmap import uses_gpu
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.runtime.tensor_files import read_tensors, save_tensors
from hgs_nerfstudio.scene.clouds import read_cloud
from hgs_nerfstudio.scene.frame import Frame, cameras_of
from hgs_nerfstudio.scene.layouts import euvs
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.seeding.config import SeedConfig
from hgs_nerfstudio.seeding.depth_maps import depth_maps
from hgs_nerfstudio.seeding.fusion import confirm, fuse
from hgs_nerfstudio.seeding.lidar import Lidar
from hgs_nerfstudio.seeding.lidar_maps import LidarMap, joined, lidar_map
from hgs_nerfstudio.seeding.neighbours import keyframes
from hgs_nerfstudio.seeding.scan_matching import matched_to_sweeps
from hgs_nerfstudio.seeding.sky import with_sky
from hgs_nerfstudio.seeding.sparse import MIN_POINTS, SparseCloud, triangulate
from hgs_nerfstudio.seeding.workspace import workspace_for

# Raise it when a change to seeding changes its results.
ALGORITHM_VERSION = 5
FEATURE_ENLARGEMENT = 4 / 3


class SeedPoints(NamedTuple):
    cloud: Cloud
    inverse_depths: dict[int, Tensor]
    """[h, w] maps in float16, by the index of their frame: 0 for sky, NaN where unknown."""
    poses: Tensor
    """[K, 4, 4] for each of those keyframes, the pose that the cloud and the maps belong with."""
    returns: Tensor
    """[N, 3] a sample of the lidar's own points, if it has joined in."""

    def cameras(self, frames: Sequence[Frame]) -> list[Camera]:
        """Those of the maps."""
        pairs = zip(self.inverse_depths.items(), self.poses.numpy(), strict=True)
        return [frames[index].camera.at(pose).resized(*values.shape[::-1]) for (index, values), pose in pairs]

    def scaled(self, factor: float) -> "SeedPoints":
        """With every length times `factor`."""
        poses = self.poses.clone()
        poses[:, :3, 3] *= factor
        maps = {index: (values.float() / factor).half() for index, values in self.inverse_depths.items()}
        return SeedPoints(self.cloud._replace(points=self.cloud.points * factor), maps, poses, self.returns * factor)


def small_keyframes(frames: Sequence[Frame], config: SeedConfig) -> dict[int, Frame]:
    chosen = keyframes([frame.camera for frame in frames])
    return {index: frames[index].whole(config.max_image_size) for index in chosen}


def _assembled(
    cloud: Cloud, frames: dict[int, Frame], maps: Sequence[Tensor], scanned: Sequence[LidarMap] = ()
) -> SeedPoints:
    poses = np.stack([frame.camera.pose for frame in frames.values()])
    returns = [own.points @ pose[:3, :3].T + pose[:3, 3] for own, pose in zip(scanned, poses, strict=False)]
    world = torch.from_numpy(np.concatenate([np.zeros((0, 3)), *returns])).float()
    return SeedPoints(cloud, dict(zip(frames, maps, strict=True)), torch.from_numpy(poses), world)


def sparse_cloud(frames: Sequence[Frame], config: SeedConfig, device: torch.device, workspace: Path) -> SparseCloud:
    return triangulate(
        [frame.whole(FEATURE_ENLARGEMENT * config.max_image_size) for frame in frames], workspace, config, device
    )


def _lidar_maps(frames: Sequence[Frame], lidar: Lidar) -> list[LidarMap]:
    scanned = [lidar_map(frame, lidar) for frame in progress(frames, "Lidar")]
    if not any(len(own.points) for own in scanned):
        say(f"The lidar adds nothing: no camera sees a return of its sweeps, such as {lidar.sweeps[0].returns.path}.")
    return scanned


def _unknown_maps(frames: Sequence[Frame]) -> list[Tensor]:
    return [torch.full(frame.camera.size[::-1], torch.nan, dtype=torch.float16) for frame in frames]


def _from_photographs(
    frames: Sequence[Frame], config: SeedConfig, device: torch.device, workspace: Path
) -> tuple[list[Frame], list[Tensor], Cloud | None]:
    """The frames as they were posed anew, their depth maps, and the cloud unless it is to be fused from maps."""
    if config.points == "lidar":
        return list(frames), _unknown_maps(frames), None
    sparse = sparse_cloud(frames, config, device, workspace)
    posed = [frame.seen_by(frame.camera.at(pose)) for frame, pose in zip(frames, sparse.poses, strict=True)]
    if config.points == "sparse":
        return posed, _unknown_maps(posed), Cloud.plain(sparse.points, sparse.colours)
    return posed, confirm(cameras_of(posed), depth_maps(posed, sparse, workspace, device), device), None


def _reconstruct(
    frames: Sequence[Frame], config: SeedConfig, device: torch.device, workspace: Path, lidar: Lidar | None
) -> SeedPoints:
    chosen = small_keyframes(frames, config)
    small = list(chosen.values())
    if len(small) < 2:
        raise HgsError(f"The camera does not move in the frames near {frames[0].path}. Seeding needs two viewpoints.")
    scanned = _lidar_maps(small, lidar) if lidar else []
    if lidar and config.adjust_poses:
        small = matched_to_sweeps(small, lidar)
    small, maps, features = _from_photographs(small, config, device, workspace)
    maps = with_sky(small, joined(cameras_of(small), maps, scanned, device) if lidar else maps)
    cloud = features or fuse(small, maps, device)
    if len(cloud.points) < MIN_POINTS:
        raise HgsError(
            f"The depth maps of the frames near {frames[0].path} agree on only {len(cloud.points)} points. "
            "Check the poses and masks, or start from triangulated features with --pipeline.seed.points sparse."
        )
    return _assembled(cloud, dict(zip(chosen, small, strict=True)), maps, scanned)


def _cache_key(frames: Sequence[Frame], config: SeedConfig, device: torch.device, lidar: Lidar | None = None) -> str:
    def content(frame: Frame) -> tuple:
        masks = [mask and (storage.file_digest(mask.path), mask.bright_hides) for mask in (frame.mask, frame.sky)]
        # Seeding takes the file's own pixels, whatever size trains.
        camera = frame.whole().camera
        return storage.file_digest(frame.path), masks, frame.lens, camera.pose.tolist(), camera.matrix.round(6).tolist()

    # The cloud is kept whole, so that a drive's growing budget finds it too.
    options = astuple(replace(config, max_points=0))
    # Times say which sweep goes with which frame.
    scans = lidar and (lidar.digest(), [frame.timestamp for frame in frames])
    return storage.digest(ALGORITHM_VERSION, uses_gpu(device), options, list(map(content, frames)), scans)


def reconstruct(
    frames: Sequence[Frame], config: SeedConfig, device: torch.device, lidar: Lidar | None = None
) -> SeedPoints:
    """Points in the frames' own world, from the cache if these files and options were seen before."""
    start_kernel_threads()
    key = _cache_key(frames, config, device, lidar)
    path = storage.cache_folder() / "seeds" / f"{key}.safetensors"
    with workspace_for(key) as workspace:
        if path.is_file():
            say(f"Using the seed points cached in {path}")
        else:
            cloud, maps, poses, returns = _reconstruct(frames, config, device, workspace, lidar)
            numbered = {str(index): values for index, values in maps.items()}
            save_tensors(path, {**cloud._asdict(), "poses": poses, "returns": returns, **numbered}, workspace)
    stored = read_tensors(path, "Delete it, and seeding will run again.")
    cloud = Cloud(*(stored.pop(name) for name in Cloud._fields)).thinned(config.max_points)
    poses, returns = stored.pop("poses"), stored.pop("returns")
    return SeedPoints(cloud, {index: stored[str(index)] for index in sorted(map(int, stored))}, poses, returns)


def seed_points(
    scene: Scene, config: SeedConfig, device: torch.device, own_cloud: Callable[[str], Cloud]
) -> SeedPoints:
    """The start that `config` asks for. `own_cloud` reads the scene's given or lidar cloud into the frames' world."""
    frames, uses_sweeps = scene.train, config.points == "lidar" or (config.points == "dense" and config.lidar)
    lidar = Lidar.of(scene) if uses_sweeps else None
    if lidar:
        say(f"Using {len(lidar.sweeps)} of the {len(scene.sweeps)} lidar sweeps: those taken with a training frame.")
    elif uses_sweeps and scene.sweeps:
        say("The lidar is left out: none of its sweeps was taken with a training frame.")
    if lidar or config.points in ("dense", "sparse"):
        return reconstruct(frames, config, device, lidar)
    cloud, small = own_cloud(config.points).thinned(config.max_points), small_keyframes(frames, config)
    return _assembled(cloud, small, with_sky(list(small.values())))


def scene_cloud(scene: Scene, to_world: Similarity, kind: str) -> Cloud:
    clouds = [read_cloud(path) for path in scene.cloud_files(kind)]
    if sum(len(points) for points, _ in clouds) < MIN_POINTS:
        raise HgsError(f"{scene.root} has no {kind} point cloud for its training frames. Seed with dense points.")
    if scene.layout == euvs.NAME:
        say("Note: EUVS built its cloud from the target photographs too, so scores from this start are not fair.")
    points, colours = map(np.concatenate, zip(*clouds, strict=True))
    return Cloud.plain(to_world.points(points), colours)
