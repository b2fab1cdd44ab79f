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
        overwrite: Replace an existing file.
    """
    from dataclasses import replace
    from functools import partial

    from hgs_nerfstudio.runtime import storage
    from hgs_nerfstudio.runtime.console import say
    from hgs_nerfstudio.runtime.devices import best_device
    from hgs_nerfstudio.scene.clouds import write_ply
    from hgs_nerfstudio.scene.coverage import check_training_frames
    from hgs_nerfstudio.seeding.seed import make_seed, scene_cloud

    if output is not None:
        storage.refuse_existing(output, overwrite)
        storage.check_writable(output.parent)
    if lite:
        options = replace(lite_seed(), points=options.points, adjust_poses=options.adjust_poses)
    street, to_world = scene.read().normalised()
    check_training_frames(street.train)
    cloud = make_seed(street.train, options, best_device(), partial(scene_cloud, street, to_world)).cloud
    say(f"{len(cloud.points):,} {options.points} points")
    if output is not None:
        points, normals = to_world.inverse().points(cloud.points.numpy()), cloud.normals.numpy() @ to_world.rotation
        write_ply(output, {"x y z": points, "nx ny nz": normals.astype("f4"), "red green blue": cloud.colours.numpy()})
