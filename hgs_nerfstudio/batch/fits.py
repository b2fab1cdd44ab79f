"""The scenes of a dataset, and the fits to make of each."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hgs_nerfstudio.batch import training
from hgs_nerfstudio.batch.config import BatchConfig
from hgs_nerfstudio.enhancer.weights import enhancer_digest
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.runtime.devices import has_usable_gpu
from hgs_nerfstudio.runtime.jobs import cluster_has_gpus
from hgs_nerfstudio.runtime.options import flattened
from hgs_nerfstudio.scene import generated_masks
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.reader import entries_in, find_scenes
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.stored import checkpoints, config_file
from hgs_nerfstudio.stored.keys import scene_key

MAX_DEPTH = 5
# A result does not depend on where these point, and their contents are counted apart.
NOT_IN_KEY = ("pipeline.enhancer.model", "machine.device-type", "ray-address")


def chosen_method(config: BatchConfig) -> str:
    """The one that suits the devices that will run it, unless the user has named one."""
    if config.method is not None:
        return config.method
    has_gpu = cluster_has_gpus(config.ray_address) if config.ray_address else has_usable_gpu()
    method = "hybrid-gs" if has_gpu else "hybrid-gs-lite"
    say(f"With {'a' if has_gpu else 'no'} GPU, scenes are fitted by {method}. --method chooses another.")
    return method


class Fit(NamedTuple):
    scene: SceneOptions
    method: str
    options: dict[str, Any]
    folder: Path
    key: str
    """Changes with the code, with any option, defaults included, and with the content of any file that is read."""

    def finished(self) -> Path | None:
        """The config.yml, if training has taken its last step."""
        run = self.folder / self.method / self.key[:12]
        saved, path = checkpoints.by_step(run / checkpoints.FOLDER), run / config_file.FILE_NAME
        return path if saved and max(saved) >= config_file.read_config(path).max_num_iterations - 1 else None

    def run(self) -> Path:
        """Train, or go on training, and return the config.yml."""
        config, masks = training.method_config(self.method, self.options), self.folder / generated_masks.FOLDER
        return training.train(config, self.scene, self.folder, self.key[:12], masks)


class Planner:
    """Turns scenes into fits of one method with one set of options, which it checks at once."""

    def __init__(self, method: str, options: dict[str, Any], source: str) -> None:
        self._method, self._options = method, options
        config = training.method_config(method, options, source)
        config.settled(named=set())
        resolved = {name: value for name, value in flattened(config).items() if name not in NOT_IN_KEY}
        weights = enhancer_digest(config.pipeline.enhancer)
        self._key = storage.digest(storage.code_digest(), resolved, weights)

    def fit(self, options: SceneOptions, folder: Path) -> tuple[Fit, Scene]:
        """Generated masks go from the cache into `folder`, since a worker on another machine has another cache."""
        masks = folder / generated_masks.FOLDER
        # Those that the folder has already stand in for any that have been cleared from the cache.
        scene = options.read()
        scene = scene.updated(generated_masks.with_generated_masks([*scene.train, *scene.targets], masks))
        generated_masks.keep_generated_masks([*scene.train, *scene.targets], masks)
        return Fit(
            options,
            self._method,
            self._options,
            folder,
            storage.digest(self._key, scene_key(scene), options.find_masks),
        ), scene


def read_dataset(
    data: Path, downscale_factor: float, failures: dict[str, str]
) -> Iterator[tuple[str, SceneOptions, Scene]]:
    """Each scene under its path in the dataset. Those that cannot be read go into `failures`."""
    roots = list(find_scenes(data.resolve(), MAX_DEPTH)) if data.is_dir() else []
    if not roots:
        raise HgsError(f"There is no scene in {data}. Give a scene's folder, or a folder of scenes.")
    for entry in entries_in(roots):
        name = entry.path_below(data.resolve())
        options = SceneOptions(entry.root, downscale_factor=downscale_factor, scene_name=entry.in_tables)
        try:
            yield name, options, options.read()
        except HgsError as error:
            failures[name] = str(error)


def traversals(scene: Scene) -> list[str]:
    return list(dict.fromkeys(frame.traversal for frame in scene.frames))
