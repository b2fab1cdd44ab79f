"""How to read a scene: the options that street-data and the hgs commands share."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

from hgs_nerfstudio.errors import HgsError

if TYPE_CHECKING:
    from hgs_nerfstudio.scene.scene import Scene

# What each option may be, and its unit.
RANGES = {"fov": (20, 160, "degrees"), "camera_height": (0.1, 6, "metres"), "lane_width": (1.5, 6, "metres")}


@dataclass(kw_only=True)
class VideoOptions:
    fov: float | None = None
    """For a video: its field of view across the upright picture, in degrees. By default an estimate."""
    camera_height: float | None = None
    """For a video: the camera's height above the road, in metres. By default an estimate."""
    lane_width: float | None = None
    """For a video: the driven lane's width between the middles of its lines, in metres. By default an estimate."""
    start: float = 0.0
    """For a video: leave out what comes before this many seconds."""
    end: float | None = None
    """For a video: leave out what comes after this many seconds."""

    @property
    def span(self) -> tuple[float, float]:
        return self.start, math.inf if self.end is None else self.end

    def video_values(self) -> list[float | None]:
        return [getattr(self, field.name) for field in fields(VideoOptions)]

    def check(self) -> None:
        for name, (least, most, unit) in RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise HgsError(f"--{name.replace('_', '-')} is {value:g}; it must be from {least} to {most} {unit}.")
        if not 0 <= self.span[0] < self.span[1]:
            raise HgsError("--start and --end are seconds from the video's beginning, and --end must be the later.")


@dataclass(kw_only=True)
class ReadingOptions(VideoOptions):
    train: tuple[str, ...] = ()
    """What trains: traversals (clip_0), cameras, or patterns for image names. By default the layout's own split, or
    Para-Lane's first clip."""
    target: tuple[str, ...] = ()
    """What to render and score, in the same terms. By default the layout's own split, or Para-Lane's other clips."""
    downscale_factor: float = 1
    """Shrink every image by this factor."""
    metres_per_unit: float | None = None
    """The scale of the poses. By default the layout's, or else an estimate from the cameras' height."""
    scene_name: str = ""
    """Which scene, where the folder holds several: scene-0061 in nuScenes, or a drive's own folder."""
    find_masks: bool = True
    """Where the scene has no masks, mask what moves and what is fixed to the camera."""


@dataclass
class SceneOptions(ReadingOptions):
    data: Path = Path()
    """A video, a folder of frames, or a scene: Para-Lane, EUVS, the challenge layout, KITTI, nuScenes, a 123D log, a
    COLMAP project, or a folder with a transforms.json."""

    def read(self, generated_masks: Path | None = None) -> "Scene":
        """A scene that has poses, with the masks that it has."""
        from hgs_nerfstudio.scene.reader import read_scene

        return read_scene(
            self.data,
            self.train,
            self.target,
            self.downscale_factor,
            self.metres_per_unit,
            generated_masks,
            self.scene_name,
        )
