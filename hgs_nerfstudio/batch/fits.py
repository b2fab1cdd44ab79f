"""The scenes of a dataset, and the fits to make of each."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hgs_nerfstudio.enhancer.weights import SHIPPED
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.reader import find_scenes
from hgs_nerfstudio.scene.scene import Scene

MAX_DEPTH = 5


class Fit(NamedTuple):
    scene: SceneOptions
    method: str
    options: dict[str, Any]

    def key(self, *more: object) -> str:
        """Changes with the options and with any of the scene's photographs, masks and poses."""
        scene = self.scene.read()
        frames = [*scene.train, *scene.targets]
        files = [frame.path for frame in frames if frame.path.is_file()]
        files += [mask.path for frame in frames for mask in (frame.mask, frame.sky) if mask]
        enhancer = str(self.options.get("pipeline.enhancer.model", "compact"))
        files += sorted((SHIPPED if enhancer == "compact" else Path(enhancer)).rglob("*.safetensors"))
        cameras = [(frame.name, frame.lens, frame.camera.to_dict()) for frame in frames]
        return storage.digest(self.method, self.options, len(scene.train), cameras, storage.file_states(files), more)

    def run(self, folder: Path) -> Path:
        """Train, or go on training, and return the config.yml."""
        from hgs_nerfstudio.batch import training

        return training.train(training.method_config(self.method, self.options), self.scene, folder, self.key()[:12])


def read_dataset(
    data: Path, downscale_factor: float, failures: dict[str, str]
) -> Iterator[tuple[str, SceneOptions, Scene]]:
    """Each scene under its path in the dataset. Those that cannot be read go into `failures`."""
    roots = list(find_scenes(data.resolve(), MAX_DEPTH)) if data.is_dir() else []
    if not roots:
        raise HgsError(f"There is no scene in {data}. Give a scene's folder, or a folder of scenes.")
    for root in roots:
        name = root.name if root == data.resolve() else root.relative_to(data.resolve()).as_posix()
        options = SceneOptions(root, downscale_factor=downscale_factor)
        try:
            yield name, options, options.read()
        except HgsError as error:
            failures[name] = str(error)


def traversals(scene: Scene) -> list[str]:
    return list(dict.fromkeys(frame.traversal for frame in scene.frames))
