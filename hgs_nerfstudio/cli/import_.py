from pathlib import Path

from tyro.conf import Positional

from hgs_nerfstudio.scene.options import VideoOptions


def import_(footage: Positional[Path], options: VideoOptions, output: Path, overwrite: bool = False) -> None:
    """Make a scene of a drive's video: its frames, poses, lens, scale and masks, with a transforms.json.

    Args:
        footage: A video, or a folder of one camera's frames.
        output: The scene's folder.
        overwrite: Replace a scene that was made from something else, or files that hybrid-gs did not write.
    """
    from hgs_nerfstudio.errors import HgsError
    from hgs_nerfstudio.importing.scene_folder import import_footage
    from hgs_nerfstudio.importing.source import footage_at
    from hgs_nerfstudio.runtime.console import say
    from hgs_nerfstudio.scene.reader import read_layout

    found = footage_at(footage, options)
    if found is None:
        raise HgsError(f"{footage} has poses already, as {read_layout(footage).layout}. Train on it as it is.")
    import_footage(found, options, output, overwrite)
    say(f"{output} is a scene of {len(read_layout(output).frames)} frames.")
