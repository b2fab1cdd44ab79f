"""From a folder to a Scene."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.choice import Entry, chosen_entry
from hgs_nerfstudio.scene.files import subfolders
from hgs_nerfstudio.scene.generated_masks import with_generated_masks
from hgs_nerfstudio.scene.layouts import (
    arrow_log,
    challenge,
    colmap_project,
    euvs,
    kitti_odometry,
    kitti_raw,
    nuscenes,
    para_lane,
    transforms,
)
from hgs_nerfstudio.scene.photo_sizes import at_file_sizes, read_headers, stood_upright
from hgs_nerfstudio.scene.pose_faults import wild_frames
from hgs_nerfstudio.scene.rigs import with_vehicles
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.scene.sensors import with_sensors
from hgs_nerfstudio.scene.splits import choose_splits

MAX_FRAMES = 50_000
MAX_WRAPPERS = 3
# The first that recognises a folder reads it.
LAYOUTS = (para_lane, challenge, euvs, transforms, colmap_project, kitti_raw, kitti_odometry, nuscenes, arrow_log)


def find_scenes(folder: Path, depth: int = MAX_WRAPPERS) -> Iterator[Path]:
    """The scenes at or below a folder, without reading them."""
    if any(layout.recognises(folder) for layout in LAYOUTS):
        yield folder
    elif depth:
        for path in subfolders(folder):
            yield from find_scenes(path, depth - 1)


def _layout_of(root: Path) -> ModuleType:
    return next(layout for layout in LAYOUTS if layout.recognises(root))


def entries_in(roots: Iterable[Path]) -> Iterator[Entry]:
    """One for each of these folders, or for each scene of its tables."""
    for root in roots:
        names = nuscenes.scene_names(root) if _layout_of(root) is nuscenes else [""]
        yield from (Entry(root, name) for name in names)


def read_layout(data: Path, name: str = "") -> Scene:
    """The frames as the scene's files give them, in the layout's own splits. `name` picks one of several scenes."""
    if not data.exists():
        raise HgsError(f"{data} does not exist. Give --data the scene's folder.")
    if data.is_file() and data.suffix.lower() == ".json":
        return _counted(transforms.read_files(data))
    entries = list(entries_in(find_scenes(data)))
    if not entries:
        raise HgsError(
            f"{data} has no camera poses: it is not Para-Lane, EUVS, the challenge layout, KITTI, nuScenes, a 123D "
            "log, a COLMAP project or a transforms.json. `hgs run` and `hgs import` find the poses of a video, given "
            "its file, or of a folder of frames."
        )
    root, in_tables = chosen_entry(entries, data, name)
    return _counted(nuscenes.read(root, in_tables) if in_tables else _layout_of(root).read(root))


def _counted(scene: Scene) -> Scene:
    stems = Counter(frame.stem for frame in scene.frames)
    if not 0 < len(stems) <= MAX_FRAMES:
        raise HgsError(f"{scene.root} has {len(stems):,} posed frames; a scene may have 1 to {MAX_FRAMES:,}.")
    stem, count = stems.most_common(1)[0]
    if count > 1:
        raise HgsError(f"{scene.root} has two images called {stem}, but for their extension. Rename one.")
    return scene


def _without_wild_poses(scene: Scene) -> Scene:
    """The layout's own targets stay, since each must be rendered."""
    targets = set(scene.targets)
    wild = [frame for frame in wild_frames(scene.frames) if frame not in targets]
    if wild:
        names = ", ".join(frame.name for frame in wild[:5]) + (f" and {len(wild) - 5} more" if len(wild) > 5 else "")
        say(f"Left out, for a pose that lies far off the path of the frames before and after: {names}.")
    return scene.without(wild)


def settled(scene: Scene) -> Scene:
    """With every frame upright and at its file's size, and knowing its sensor, time and vehicle."""
    headers = read_headers(scene.frames)
    resizable = [*scene.train, *scene.spare, *(() if scene.fixes_target_sizes else scene.targets)]
    scene = scene.updated(at_file_sizes(resizable, headers))
    scene = scene.updated(with_sensors(stood_upright(scene.frames, headers), scene.metres_per_unit))
    scene = _without_wild_poses(scene)
    return scene.updated(with_vehicles(scene.frames, scene.metres_per_unit))


def read_scene(
    data: Path,
    train: Sequence[str] = (),
    target: Sequence[str] = (),
    downscale_factor: float = 1,
    metres_per_unit: float | None = None,
    generated_masks: Path | None = None,
    name: str = "",
) -> Scene:
    """Recognise the layout and read it, in the dataset's own frame. Generated masks are in the cache by default."""
    if not 1 <= downscale_factor < float("inf"):
        raise HgsError(f"--downscale-factor is {downscale_factor}; it must be at least 1.")
    scene = read_layout(data, name)
    scale = scene.metres_per_unit if metres_per_unit is None else metres_per_unit
    if scale is not None and not 0 < scale < float("inf"):
        raise HgsError(f"The scale of {scene.root} is given as {scale} metres a unit; it must be positive.")
    scene = choose_splits(settled(replace(scene, metres_per_unit=scale)), train, target)
    scene = scene.updated(with_generated_masks([*scene.train, *scene.targets], generated_masks))
    return scene.mapped(lambda frame: frame.shrunk(downscale_factor))
