from pathlib import Path


def pack(
    load_config: Path, output: Path, data: Path | None = None, enhancer: str | None = None, overwrite: bool = False
) -> None:
    """Write a run's street as one small file, which renders with the run and its scene gone.

    Args:
        load_config: The run's config.yml.
        output: The .hgs file to write.
        data: Where the scene is now, if it has moved.
        enhancer: Pack this enhancer, not the run's.
        overwrite: Replace an existing file.
    """
    from hgs_nerfstudio.run import Run
    from hgs_nerfstudio.runtime.console import say

    Run(load_config, data, enhancer).pack(output, overwrite)
    say(f"{output} holds the street, in {output.stat().st_size / 1e6:.1f} MB.")
