"""From a folder to a Scene."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.scene.files import subfolders
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.generated_masks import with_generated_masks
from hgs_nerfstudio.scene.layouts.colmap import read_challenge, read_colmap_project, read_euvs, read_para_lane
from hgs_nerfstudio.scene.layouts.colmap_model import find_model
from hgs_nerfstudio.scene.layouts.transforms import read_transforms
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.scene.splits import choose_splits

MAX_FRAMES = 50_000
MAX_WRAPPERS = 3
READERS = (read_para_lane, read_challenge, read_euvs, read_transforms, read_colmap_project)


def find_scenes(folder: Path, depth: int = MAX_WRAPPERS) -> Iterator[Path]:
    """The scenes at or below a folder, without reading them."""
    inner = subfolders(folder)
    parts = [path for path in inner if path.name == "train" or path.name.startswith("clip_")]
    if (folder / "transforms.json").is_file() or any(map(find_model, [folder, *parts])):
        yield folder
    elif depth:
        for path in inner:
            yield from find_scenes(path, depth - 1)


def _read_layout(data: Path) -> Scene:
    if not data.exists():
        raise HgsError(f"{data} does not exist. Give --data the scene's folder.")
    if data.is_file():
        scene = read_transforms(data.parent, data.name) if data.suffix == ".json" else None
    else:
        roots = list(find_scenes(data))
        if len(roots) > 1:
            raise HgsError(f"{data} holds {len(roots)} scenes. Give --data one of them, such as {roots[0]}.")
        scene = next((scene for root in roots for reader in READERS if (scene := reader(root))), None)
    if scene is None:
        raise HgsError(
            f"{data} has no camera poses: it is not Para-Lane, EUVS, the challenge layout, a COLMAP project or a "
            "transforms.json. To make poses from frames or a video, run `ns-process-data images --data FOLDER "
            "--output-dir SCENE` or `ns-process-data video --data FILE --output-dir SCENE`."
        )
    return scene


def read_scene(
    data: Path,
    train: Sequence[str] = (),
    target: Sequence[str] = (),
    downscale_factor: float = 1,
    metres_per_unit: float | None = None,
) -> Scene:
    """Recognise the layout and read it, in the dataset's own frame of reference."""
    if not downscale_factor >= 1:
        raise HgsError(f"--downscale-factor is {downscale_factor}; it must be at least 1.")
    scene = _read_layout(data)
    stems = Counter(frame.stem for frame in scene.frames)
    if not 0 < len(stems) <= MAX_FRAMES:
        raise HgsError(f"{scene.root} has {len(stems):,} posed frames; a scene may have 1 to {MAX_FRAMES:,}.")
    if (repeated := stems.most_common(1)[0])[1] > 1:
        raise HgsError(f"{scene.root} has two images called {repeated[0]}, but for their extension. Rename one.")
    scene = choose_splits(scene, train, target)
    scale = scene.metres_per_unit if metres_per_unit is None else metres_per_unit
    if scale is not None and not 0 < scale < float("inf"):
        raise HgsError(f"The scale of {scene.root} is given as {scale} metres a unit; it must be positive.")

    def shrunk(frames: Sequence[Frame]) -> list[Frame]:
        return [frame.seen_by(frame.camera.shrunk(downscale_factor)) for frame in with_generated_masks(frames)]

    return replace(scene, train=shrunk(scene.train), targets=shrunk(scene.targets), metres_per_unit=scale)
