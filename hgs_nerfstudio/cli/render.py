from dataclasses import replace
from pathlib import Path
from typing import Literal

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.outputs.extras import Extras


def render(
    load_config: Path,
    output: Path,
    split: Literal["test", "train"] = "test",
    enhance: bool = True,
    traffic: bool = True,
    scenario: Path | None = None,
    offset: Offset = Offset(),
    rig: str | None = None,
    own_lens: bool = False,
    cameras: Path | None = None,
    extras: Extras = Extras(),
    camera_path: Path | None = None,
    data: Path | None = None,
    enhancer: str | None = None,
    overwrite: bool = False,
) -> None:
    """Render a run's cameras, or another vehicle's: one PNG a camera, under its own name.

    Args:
        load_config: A run's config.yml, or a packed street.
        output: The folder to write to.
        split: The targets, or the training cameras.
        enhance: Clean the renders with the run's enhancer.
        traffic: Show the actors, as they were at each frame's time.
        scenario: A YAML file of changes to the traffic.
        rig: Offsets, cameras and lidars: a YAML file, or a name from configs/rigs such as truck or surround.
        own_lens: Distort the run's cameras as the capture's lenses did.
        cameras: A transforms.json of your own poses and intrinsics, in the dataset's frame, in place of the split.
        camera_path: Also save the first camera's way to this file, for ns-render camera-path and the viewer.
        data: Where the scene is now, if it has moved.
        enhancer: Use this enhancer, not the run's.
        overwrite: Replace files that hybrid-gs did not write.
    """
    from hgs_nerfstudio.outputs.camera_path import describe_camera_path
    from hgs_nerfstudio.outputs.folder import render_folder
    from hgs_nerfstudio.run import Run
    from hgs_nerfstudio.runtime.console import say
    from hgs_nerfstudio.runtime.outputs import one_output
    from hgs_nerfstudio.sensors.rig import Rig

    sensors = Rig() if rig is None else Rig.read(rig)
    path_output = None if camera_path is None else one_output(camera_path, overwrite)
    if scenario and not traffic:
        raise HgsError("--scenario changes the traffic, which --no-traffic leaves out. Give one of them.")
    run = Run(load_config, data, enhancer).with_scenario(scenario or ())
    if adjustment := run.street.recording.adjustment:
        say(f"{adjustment} The run's own frames are rendered from the adjusted ones.")
    frames = run.moved(run.frames(split) if cameras is None else run.read_frames(cameras), offset + sensors.offset)
    if sensors.cameras:
        frames = run.rigged(frames, sensors.cameras)
    if own_lens:
        frames = [frame.through_its_lens() for frame in frames]
    if not traffic:
        frames = [replace(frame, time=None) for frame in frames]
    elif run.actors and frames and all(frame.time is None for frame in frames):
        cause = "These cameras are not of the recorded drive's time, so they show no traffic."
        if scenario:
            raise HgsError(f"{cause} Render the scenario with --split train, moved if you like.")
        say(f"{cause} Those of --split train do.")
    inputs = [] if cameras is None else [cameras, cameras / "transforms.json"]
    render_folder(run, frames, output, enhance, extras, overwrite, inputs, sensors.lidars)
    if path_output and camera_path:
        path_output.write(camera_path, describe_camera_path(run, frames, extras.fps))
