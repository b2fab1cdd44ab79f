"""What every layout is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from hgs_nerfstudio.geometry.world import Similarity, normalising
from hgs_nerfstudio.scene.frame import Frame, in_order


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
    clouds: dict[str, list[CloudFile]] = field(default_factory=dict)
    """The point clouds that came with it, under `given` and `lidar`."""

    @property
    def frames(self) -> list[Frame]:
        return in_order([*self.train, *self.targets, *self.spare])

    def cloud_files(self, kind: str) -> list[Path]:
        """Those that no target traversal alone went into."""
        trained = {None, *(frame.traversal for frame in self.train)}
        return [cloud.path for cloud in self.clouds.get(kind, []) if cloud.traversal in trained]

    def normalised(self) -> tuple["Scene", Similarity]:
        """The scene in nerfstudio's frame, and the way there. Cloud files stay in the dataset's."""
        to_world = normalising([frame.camera for frame in self.train])

        def moved(frames: Sequence[Frame]) -> list[Frame]:
            return [frame.seen_by(to_world.camera(frame.camera)) for frame in frames]

        metres = None if self.metres_per_unit is None else self.metres_per_unit / to_world.scale
        return replace(self, train=moved(self.train), targets=moved(self.targets), metres_per_unit=metres), to_world
