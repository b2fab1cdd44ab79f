"""How to read a scene: the options that street-data and the hgs commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hgs_nerfstudio.scene.scene import Scene


@dataclass
class SceneOptions:
    data: Path = Path()
    """The scene's folder: Para-Lane, EUVS, the challenge layout, KITTI, nuScenes, a 123D log, a COLMAP project, or one
    with a transforms.json."""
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

    def read(self, generated_masks: Path | None = None) -> "Scene":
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
