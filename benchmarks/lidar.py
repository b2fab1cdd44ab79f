"""A trained street's depth against the lidar sweeps that were held out of its training."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
import tyro
from scipy.spatial import KDTree
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.fan import Fan
from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.geometry.poses import pose_from, unit
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.reader import read_layout
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.scene.sweeps import SAME_INSTANT, Sweep, sweeps_taken_with
from hgs_nerfstudio.scene.tracklets import moving_boxes
from hgs_nerfstudio.sensors.lidar import FOCAL
from hgs_nerfstudio.street.picture import picture_through

MAX_METRES, ASIDE = 40.0, 2.0
# A return is hidden from a camera if another within this many radians is nearer by this ratio.
HIDING_ANGLE, HIDING_RATIO = 0.012, 1.3
BOX_MARGIN = 0.15
# In metres: half of the driven lane's width, and how far ahead it is looked at. An obstacle is between these heights.
HALF_WIDTH, AHEAD, OBSTACLE_HEIGHTS = 1.75, 30.0, (0.3, 2.0)
# The last frames look past the end of the drive, so the lane is also tried with this many metres added.
RUN_ON = 10
# An obstacle is there if a still return lies this near, in metres. A frame shows one if this many square metres do.
NEAR_A_RETURN, MIN_AREA = 0.5, 0.01


class Truth(NamedTuple):
    """A sweep's still points, in the frame of the camera that fired with it."""

    points: Tensor
    origin: np.ndarray
    """[3] the lidar's own place"""

    @staticmethod
    def of(sweep: Sweep, given: Frame, scene: Scene) -> "Truth":
        points = sweep.points()
        for box in moving_boxes(scene.tracks, sweep.timestamp):
            points = points[~box.with_margin(BOX_MARGIN).contains(points)]
        local = (np.vstack([points, sweep.pose[:3, 3]]) - given.camera.position) @ given.camera.rotation
        return Truth(torch.from_numpy(local[:-1]), local[-1])

    def seen_from(self, camera: Camera) -> Tensor:
        """Training adjusts a camera's pose, and the lidar is bolted to the same car."""
        return self.points @ torch.from_numpy(camera.rotation.T) + torch.from_numpy(camera.position)


def depth_errors(run: Run, camera: Camera, points: Tensor) -> tuple[Tensor, Tensor]:
    """Relative, for each return in view, and whether the camera can see it. Where there is no depth, the error is 1."""
    numbers = torch.arange(camera.width * camera.height).view(camera.height, camera.width)
    pixels, depths, inside = camera.look_up(numbers, points)
    is_scored = inside & (depths < MAX_METRES)
    pixels, depths = pixels[is_scored], depths[is_scored].float()
    nearness = torch.zeros(numbers.numel()).scatter_reduce(0, pixels, 1 / depths, "amax").view(1, *numbers.shape)
    reach = round(HIDING_ANGLE * camera.fx)
    nearest_around = F.max_pool2d(nearness, 2 * reach + 1, 1, reach).flatten()[pixels]
    rendered = torch.from_numpy(run.render(camera, enhance=False).depth).flatten()[pixels]
    return (rendered / depths - 1).abs(), depths * nearest_around < HIDING_RATIO


def describe_errors(run: Run, frames: list[Frame], truths: dict[str, Truth], shifts: list[float]) -> str:
    views = ((frame, run.moved([frame], Offset(lateral=shift))[0].camera) for frame in frames for shift in shifts)
    parts = [depth_errors(run, camera, truths[frame.name].seen_from(frame.camera)) for frame, camera in views]
    errors, is_visible = map(torch.cat, zip(*parts, strict=True))
    visible = errors[is_visible]
    return (
        f"median {errors.median():.2%} of all returns; of those not hidden, median {visible.median():.2%}, mean "
        f"{visible.mean():.2%}, and {(visible > 0.1).float().mean():.1%} are over 10% off"
    )


def describe_ranges(run: Run, frames: list[Frame], truths: dict[str, Truth]) -> str:
    """Of a simulated lidar at the real one's place, along the ray of each real return.."""
    errors, to_street = [], run.street.recording.from_dataset
    for frame in frames:
        truth = truths[frame.name]
        rays = truth.points.numpy() - truth.origin
        ranges = np.linalg.norm(rays, axis=1)
        fan = Fan(unit(rays[ranges < MAX_METRES])[None], FOCAL)
        pose = to_street.pose(frame.camera.pose) @ pose_from(np.eye(3), truth.origin)
        found = picture_through(run.street, fan, pose, frame.time).surface_depth()[0].cpu().numpy()
        errors.append(np.abs(found - ranges[ranges < MAX_METRES]))
    return f"median {np.median(np.concatenate(errors)):.3f} m"


def driven_lane(frames: list[Frame], truths: dict[str, Truth], run_on: int) -> np.ndarray:
    """[N, 3] the road under one camera's frames and so many metres further, as low as the returns just ahead."""
    drops = []
    for truth in truths.values():
        x, y, z = truth.points.T
        drops.append(y[(x.abs() < HALF_WIDTH) & (z > 0) & (z < AHEAD / 4)].median())
    drop = float(torch.stack(drops).nanmedian())
    path = np.stack([frame.camera.position + drop * frame.camera.rotation[:, 1] for frame in frames])
    path = np.vstack([path, path[-1] + np.arange(1, run_on + 1)[:, None] * unit(path[-1] - path[-2])])
    steps = np.linspace(0, len(path) - 1, 10 * len(path))
    return np.stack([np.interp(steps, np.arange(len(path)), axis) for axis in path.T], axis=1)


def false_obstacle_area(run: Run, camera: Camera, lane: np.ndarray, returns: KDTree) -> float:
    """The square metres, facing the camera, of what it shows standing in the lane where no lidar saw anything."""
    depth = torch.from_numpy(run.render(camera, enhance=False).depth)
    is_near = (depth > 0) & (depth < AHEAD)
    points, areas = camera.lift(depth)[is_near].numpy(), (depth[is_near].numpy() / camera.fx) ** 2
    up = -camera.rotation[:, 1]
    aside, nearest = KDTree(lane - np.outer(lane @ up, up)).query(points - np.outer(points @ up, up))
    heights = (points - lane[nearest]) @ up
    stands = (aside < HALF_WIDTH) & (heights > OBSTACLE_HEIGHTS[0]) & (heights < OBSTACLE_HEIGHTS[1])
    return float(areas[stands][returns.query(points[stands])[0] > NEAR_A_RETURN].sum())


def describe_obstacles(run: Run, frames: list[Frame], truths: dict[str, Truth], run_on: int) -> str:
    lane = driven_lane(frames, truths, run_on)
    returns = torch.cat([truths[f.name].seen_from(f.camera) for f in frames if f.name in truths]).numpy()
    # The road's own returns must not vouch for what floats just above it.
    heights = (returns - lane[KDTree(lane).query(returns)[1]]) @ -frames[0].camera.rotation[:, 1]
    standing = KDTree(returns[heights > OBSTACLE_HEIGHTS[0]])
    areas = [false_obstacle_area(run, frame.camera, lane, standing) for frame in frames]
    return f"in {sum(area >= MIN_AREA for area in areas)} of {len(frames)} frames, and at most {max(areas):.3f} m²"


def _with_sweeps(frames: list[Frame], sweeps: list[Sweep]) -> Iterator[tuple[Frame, Sweep]]:
    for frame in frames:
        sweep = min(sweeps, key=lambda sweep: abs(sweep.timestamp - frame.timestamp))
        if abs(sweep.timestamp - frame.timestamp) <= SAME_INSTANT:
            yield frame, sweep


def main(run_folder: Path, data: Path | None = None) -> None:
    """Give the error of depth within 40 m, at the targets and 2 m to either side, and count false obstacles.

    Args:
        run_folder: A run that holds out whole instants of one camera, as by --train image_02 --target image_02.
        data: The scene whose lidar and tracks are the truth. By default the run's own.
    """
    run = Run(run_folder)
    trained = run.scene
    scene = read_layout(data or trained.root, trained.name)
    given = {frame.stem: frame for frame in scene.frames}
    frames = [frame for frame in trained.frames if frame.sensor == trained.targets[0].sensor]
    truths = {f.name: Truth.of(sweep, given[f.stem], scene) for f, sweep in _with_sweeps(frames, list(scene.sweeps))}
    used = set(sweeps_taken_with(scene.sweeps, trained.train, trained.frames))
    held_out = [frame for frame, _ in _with_sweeps(list(trained.targets), [s for s in scene.sweeps if s not in used])]
    print(f"{len(held_out)} held-out sweeps")
    print(f"At the recorded pose: {describe_errors(run, held_out, truths, [0.0])}")
    print(f"{ASIDE:.0f} m aside: {describe_errors(run, held_out, truths, [-ASIDE, ASIDE])}")
    print(f"The simulated lidar's ranges: {describe_ranges(run, held_out, truths)}")
    print(f"False obstacles in the driven lane: {describe_obstacles(run, frames, truths, 0)}")
    print(f"False obstacles with {RUN_ON} m past its end: {describe_obstacles(run, frames, truths, RUN_ON)}")


if __name__ == "__main__":
    tyro.cli(main)
