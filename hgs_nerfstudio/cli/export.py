from pathlib import Path


def export(load_config: Path, output: Path, data: Path | None = None, overwrite: bool = False) -> None:
    """Write a run's Gaussians as a standard splat PLY, in the dataset's frame.

    Args:
        load_config: A run's config.yml, or a packed street.
        output: The .ply file to write.
        data: Where the scene is now, if it has moved.
        overwrite: Replace an existing file.
    """
    from hgs_nerfstudio.run import Run
    from hgs_nerfstudio.runtime.console import say
    from hgs_nerfstudio.runtime.outputs import one_output
    from hgs_nerfstudio.splats.export import write_splat_ply
    from hgs_nerfstudio.splats.start import is_invented

    run = Run(load_config, data)
    outputs = one_output(output, overwrite, run.fingerprint(enhance=False), run.inputs)
    if adjustment := run.street.recording.adjustment:
        say(f"{adjustment} The Gaussians belong with the adjusted ones, which hgs render --scene writes.")
    if not outputs.is_current(output):
        with outputs.writing(output, is_precious=True) as draft:
            write_splat_ply(draft, run.gaussians(), is_invented(run.street.parts))
