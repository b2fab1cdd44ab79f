"""The frames that a street was trained on and is asked about, as they were settled when training began."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hgs_nerfstudio.geometry.poses import PoseIndex
from hgs_nerfstudio.geometry.world import Similarity, scaling
from hgs_nerfstudio.scene.frame import cameras_of
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.street.corrections import Adjustment, PoseCorrections
from hgs_nerfstudio.traffic.clock import with_times


@dataclass(frozen=True)
class Recording:
    """It joins three frames of reference: the dataset's, nerfstudio's, and between them the street's, in metres."""

    scene: Scene
    """In the street's frame, with the poses that the Gaussians belong with."""
    from_dataset: Similarity
    nerfstudio_unit: float
    """In metres. nerfstudio's frame is the street's, shrunk by this."""
    adjustment: Adjustment

    @staticmethod
    def of(scene: Scene, to_nerfstudio: Similarity, nerfstudio_unit: float) -> "Recording":
        """From a scene in the dataset's frame."""
        from_dataset = to_nerfstudio.scaled(nerfstudio_unit)
        in_metres = with_times(replace(scene.transformed(from_dataset), metres_per_unit=1.0))
        return Recording(in_metres, from_dataset, nerfstudio_unit, Adjustment())

    def adjusted(self, keyframes: list[int], poses: np.ndarray) -> "Recording":
        """With the training frames at these indices moved to [K, 4, 4] poses, and the rest of their drive with them."""
        frames = [self.scene.train[index] for index in keyframes]
        corrections = PoseCorrections(cameras_of(frames), np.stack([frame.vehicle.pose for frame in frames]), poses)
        size = corrections.size()
        return replace(self, scene=self.scene.mapped(corrections.apply), adjustment=size) if size else self

    @property
    def to_nerfstudio(self) -> Similarity:
        return scaling(1 / self.nerfstudio_unit)

    @cached_property
    def pose_index(self) -> PoseIndex:
        """Of the training frames."""
        return PoseIndex(cameras_of(self.scene.train))
