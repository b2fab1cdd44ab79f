from pathlib import Path

from hgs_nerfstudio.enhancer.config import EnhancerConfig


def enhance(
    input: Path, output: Path, enhancer: EnhancerConfig, reference: Path | None = None, overwrite: bool = False
) -> None:
    """Clean an image, or a folder of them.

    Args:
        input: An image or a folder.
        output: An image for an image; otherwise a folder, which gets a PNG under each input's name.
        reference: A clean photograph of the same place, or a folder with one under each input's name.
        overwrite: Replace files that hybrid-gs did not write.
    """
    from hgs_nerfstudio.enhancer.files import enhance_files

    enhance_files(input, reference, output, enhancer, overwrite)
