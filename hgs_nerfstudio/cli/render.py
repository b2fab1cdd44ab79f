from pathlib import Path
from typing import Literal

from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.outputs.extras import Extras


def render(
    load_config: Path,
    output: Path,
    split: Literal["test", "train"] = "test",
    enhance: bool = True,
    offset: Offset = Offset(),
    rig: str | None = None,
    cameras: Path | None = None,
    extras: Extras = Extras(),
    camera_path: Path | None = None,
    data: Path | None = None,
    enhancer: str | None = None,
    overwrite: bool = False,
) -> None:
    """Render a run's cameras, or another vehicle's: one PNG a camera, under its own name.

    Args:
        load_config: The run's config.yml.
        output: The folder to write to.
        split: The targets, or the training cameras.
        enhance: Clean the renders with the run's enhancer.
        rig: A preset that adds to the offsets: a YAML file, or a name from configs/rigs such as truck.
        cameras: A transforms.json of your own poses and intrinsics, in the dataset's frame, in place of the split.
        camera_path: Also save the first camera's way to this file, for ns-render camera-path and the viewer.
        data: Where the scene is now, if it has moved.
        enhancer: Use this enhancer, not the run's.
        overwrite: Replace files that hybrid-gs did not write.
    """
    from hgs_nerfstudio.outputs.camera_path import write_camera_path
    from hgs_nerfstudio.outputs.folder import render_folder
    from hgs_nerfstudio.run import Run
    from hgs_nerfstudio.runtime import recipes, storage
    from hgs_nerfstudio.scene.reader import read_scene

    preset = Offset()
    if rig is not None:
        recipes.apply_options(preset, recipes.read_recipe(rig, "rigs"), rig)
    if camera_path is not None:
        storage.refuse_existing(camera_path, overwrite)
    own = None if cameras is None else read_scene(cameras).frames
    run = Run(load_config, data, enhancer)
    frames = run.moved(run.frames(split) if own is None else own, offset + preset)
    render_folder(run, frames, output, enhance, extras, overwrite)
    if camera_path is not None:
        first = [
            frame for frame in frames if (frame.traversal, frame.sensor) == (frames[0].traversal, frames[0].sensor)
        ]
        write_camera_path(camera_path, [run.to_world.camera(frame.camera) for frame in first], extras.fps)
