from pathlib import Path


def export(load_config: Path, output: Path, data: Path | None = None, overwrite: bool = False) -> None:
    """Write a run's Gaussians as a standard splat PLY, in the dataset's frame.

    Args:
        load_config: The run's config.yml.
        output: The .ply file to write.
        data: Where the scene is now, if it has moved.
        overwrite: Replace an existing file.
    """
    from hgs_nerfstudio.run import Run
    from hgs_nerfstudio.runtime import storage
    from hgs_nerfstudio.splats.export import write_splat_ply

    storage.refuse_existing(output, overwrite)
    write_splat_ply(output, Run(load_config, data).gaussians())
