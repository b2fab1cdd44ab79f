"""What every layout is read into."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from hgs_nerfstudio.geometry.world import Similarity, normalising
from hgs_nerfstudio.scene.frame import Frame, by_name, cameras_of
from hgs_nerfstudio.scene.sweeps import Sweep, sweeps_taken_with
from hgs_nerfstudio.scene.tracklets import Tracklet


class CloudFile(NamedTuple):
    path: Path
    traversal: str | None = None
    """The one traversal that it was made from, if so."""


@dataclass(frozen=True)
class Scene:
    root: Path
    layout: str
    train: Sequence[Frame]
    targets: Sequence[Frame]
    spare: Sequence[Frame] = ()
    """Frames in neither split."""
    metres_per_unit: float | None = None
    """The length of a unit of its poses, if known."""
    clouds: dict[str, list[CloudFile]] = field(default_factory=dict)
    """The point clouds that came with it, under `given` and `lidar`."""
    left_out: Sequence[Frame] = ()
    """Frames whose poses cannot be used with the others."""
    fixes_target_sizes: bool = False
    """Whether targets are rendered at their cameras' size, whatever their photographs' is."""
    sweeps: Sequence[Sweep] = ()
    """Its lidar's, in order of time, whether they may train or not."""
    tracks: Sequence[Tracklet] = ()
    name: str = ""
    """Which of its folder's scenes it is, where several share their files."""

    @property
    def frames(self) -> list[Frame]:
        return by_name([*self.train, *self.targets, *self.spare])

    @property
    def training_sweeps(self) -> list[Sweep]:
        """Those of the instants at which a training frame was taken."""
        return sweeps_taken_with(self.sweeps, self.train, self.frames)

    def cloud_files(self, kind: str) -> list[Path]:
        """Those that no target traversal alone went into."""
        trained = {None, *(frame.traversal for frame in self.train)}
        return [cloud.path for cloud in self.clouds.get(kind, []) if cloud.traversal in trained]

    def updated(self, frames: Iterable[Frame]) -> "Scene":
        """With these frames in place of those of the same names, each in its split."""
        new = {frame.name: frame for frame in frames}
        return self.mapped(lambda frame: new.get(frame.name, frame))

    def mapped(self, change: Callable[[Frame], Frame]) -> "Scene":
        train, targets, spare = (list(map(change, frames)) for frames in (self.train, self.targets, self.spare))
        return replace(self, train=train, targets=targets, spare=spare)

    def without(self, frames: Sequence[Frame]) -> "Scene":
        names = {frame.name for frame in frames}
        splits = self.train, self.targets, self.spare
        train, targets, spare = ([frame for frame in split if frame.name not in names] for split in splits)
        return replace(self, train=train, targets=targets, spare=spare, left_out=[*self.left_out, *frames])

    def transformed(self, change: Similarity) -> "Scene":
        """Cloud files stay in the dataset's frame."""
        metres_per_unit = self.metres_per_unit and self.metres_per_unit / change.scale
        return replace(
            self.mapped(lambda frame: frame.transformed(change)),
            metres_per_unit=metres_per_unit,
            sweeps=[sweep.transformed(change) for sweep in self.sweeps],
            tracks=[track.transformed(change) for track in self.tracks],
        )

    def normalised(self) -> tuple["Scene", Similarity]:
        """The scene in nerfstudio's frame, and the way there."""
        to_world = normalising(cameras_of(self.train))
        return self.transformed(to_world), to_world
