"""The drive again from the next lane, as a video at its recorded pace."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.geometry.track import Track
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.video import write_video
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.runtime.outputs import one_output
from hgs_nerfstudio.scene.frame import Frame, cameras_of, front_series
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.street.street import Street

FPS = 15
# A stop, or a gap in the recording, lasts at most this many seconds.
MAX_PAUSE = 0.5
# In metres: a lane's width, and the places aside at which the ground is compared with the driven lane.
LANE, ASIDE = 3.5, np.array([2.5, 3.5, 4.5, 5.5])
# A place is road if its colour is this close to the lane's, and fewer than CROWD solid objects are within REACH of a
# car's middle there, MIDDLE above the ground.
SAME_COLOUR, CROWD, REACH, MIDDLE = 0.08, 5, 0.6, 0.8


def roomier_side(street: Street) -> int:
    """1 if the right has more free road than the left, or else −1."""
    if street.ground is None:
        return -1
    gaussians, ground = street.gaussians, street.ground
    means, colours, parts = (x.numpy(force=True) for x in (gaussians.means, gaussians.base_colours, street.parts))
    is_road, is_solid = parts == Part.ROAD, (parts == Part.OBJECT) & (gaussians.opacities.numpy(force=True)[:, 0] > 0)
    poses = np.stack([frame.vehicle.pose for frame in front_series(street.recording.scene.train)])[:, None]
    places = poses[..., :3, 3] + np.r_[0, -ASIDE, ASIDE][:, None] * poses[..., :3, 0]
    places = ground.dropped(ground.origin.new_tensor(places)).numpy(force=True)
    found = colours[is_road][KDTree(means[is_road]).query(places)[1]]
    crowds = KDTree(means[is_solid]).query_ball_point(places - MIDDLE * poses[..., :3, 1], REACH, return_length=True)
    is_free = (np.abs(found - found[:, :1]).max(2) < SAME_COLOUR) & (crowds < CROWD)
    left, right = is_free[:, 1:].reshape(len(poses), 2, -1).mean((0, 2))
    return 1 if right > left else -1


def steady_frames(series: Sequence[Frame]) -> list[Frame]:
    """One every 1 / FPS seconds along the frames' way."""
    track, first = Track(cameras_of(series)), series[0]
    elapsed = np.array([frame.timestamp for frame in series]) - first.timestamp
    clock = np.r_[0, np.where(track.is_jump, 0, np.diff(elapsed).clip(max=MAX_PAUSE)).cumsum()]
    places = np.interp(np.arange(0, clock[-1] + 1e-6, 1 / FPS), clock, np.arange(len(series)))
    times = (first.time or 0) + np.interp(places, np.arange(len(series)), elapsed)
    pairs = zip(track.poses_at(places), times.tolist(), strict=True)
    return [replace(first, camera=first.camera.at(pose), time=time) for pose, time in pairs]


def write_next_lane(run: Run, path: Path, lateral: float | None, overwrite: bool) -> None:
    lateral = LANE * roomier_side(run.street) if lateral is None else lateral
    outputs = one_output(path, overwrite, storage.digest(run.fingerprint(enhance=True), lateral))
    say(f"{path.name} is from {abs(lateral):g} m to the {'right' if lateral > 0 else 'left'}. --lateral sets another.")
    if outputs.is_current(path):
        return
    frames = steady_frames(run.moved(front_series(run.frames("train")), Offset(lateral=lateral)))
    with outputs.writing(path) as draft:
        write_video(draft, (images.to_bytes(run.render(frame).rgb) for frame in progress(frames, "Rendering")), FPS)
