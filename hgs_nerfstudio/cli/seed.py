from pathlib import Path

from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.seeding.config import SeedConfig, lite_seed


def seed(
    scene: SceneOptions, options: SeedConfig, output: Path | None = None, lite: bool = False, overwrite: bool = False
) -> None:
    """Build the points that training starts from. Training with the same options finds them in the cache.

    Args:
        output: Also write them to this PLY file, in the dataset's frame.
        lite: Use hybrid-gs-lite's sizes in place of the --max-* options.
        overwrite: Replace a file that hybrid-gs did not write.
    """
    from dataclasses import replace
    from functools import partial

    from hgs_nerfstudio.importing.source import read_for_training
    from hgs_nerfstudio.runtime.console import say
    from hgs_nerfstudio.runtime.devices import best_device
    from hgs_nerfstudio.runtime.outputs import one_output
    from hgs_nerfstudio.scene.clouds import write_ply
    from hgs_nerfstudio.scene.coverage import check_training_frames
    from hgs_nerfstudio.seeding.seed import scene_cloud, seed_points

    if lite:
        options = replace(lite_seed(), points=options.points, adjust_poses=options.adjust_poses, lidar=options.lidar)
    capture, to_nerfstudio = read_for_training(scene).normalised()
    outputs = None if output is None else one_output(output, overwrite, inputs=capture.cloud_files(options.points))
    check_training_frames(capture.train)
    cloud = seed_points(capture, options, best_device(), partial(scene_cloud, capture, to_nerfstudio)).cloud
    say(f"{len(cloud.points):,} {options.points} points")
    if outputs and output:
        points = to_nerfstudio.inverse().points(cloud.points.numpy())
        normals = (cloud.normals.numpy() @ to_nerfstudio.rotation).astype("f4")
        with outputs.writing(output) as draft:
            write_ply(draft, {"x y z": points, "nx ny nz": normals, "red green blue": cloud.colours.numpy()})
