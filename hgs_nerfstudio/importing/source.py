"""Whatever the user names as data, as a scene: footage is imported into the cache, and missing masks are found."""

from dataclasses import replace
from pathlib import Path

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.importing.footage import Footage, FrameFolder, Video
from hgs_nerfstudio.importing.scene_folder import import_footage, import_key
from hgs_nerfstudio.masking.automatic import with_masks
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.scene import imported
from hgs_nerfstudio.scene.files import subfolders
from hgs_nerfstudio.scene.options import SceneOptions, VideoOptions
from hgs_nerfstudio.scene.reader import MAX_WRAPPERS, find_scenes
from hgs_nerfstudio.scene.scene import Scene


def _folders_of_frames(folder: Path, depth: int = MAX_WRAPPERS) -> dict[Path, list[Path]]:
    """The outermost folders with more than one image, and their images."""
    files = [path for path in folder.iterdir() if images.is_image(path) and path.is_file()]
    if len(files) > 1:
        return {folder: files}
    inner = (_folders_of_frames(path, depth - 1) for path in subfolders(folder) if depth)
    return {path: files for found in inner for path, files in found.items()}


def footage_at(data: Path, options: VideoOptions) -> Footage | None:
    """None if the data is no video or folder of frames."""
    options.check()
    if data.is_file() and data.suffix.lower() != ".json":
        return Video(data, *options.span)
    folders = _folders_of_frames(data) if data.is_dir() and not any(find_scenes(data)) else {}
    if len(folders) > 1:
        raise HgsError(
            f"{data} has no camera poses, and {len(folders)} folders of pictures. To find the poses of one camera's "
            f"frames, give their folder, such as {next(iter(folders))}."
        )
    if not folders and data.exists() and options.video_values() != VideoOptions().video_values():
        raise HgsError(f"--fov, --camera-height, --lane-width, --start and --end are for a video, which {data} is not.")
    return next((FrameFolder(path, files, *options.span) for path, files in folders.items()), None)


def read_posed(options: SceneOptions, generated_masks: Path | None = None) -> Scene:
    footage = footage_at(options.data, options)
    if footage is None:
        return options.read(generated_masks)
    folder = storage.cache_folder() / "imports" / import_key(footage, options)
    # The cache is ours alone.
    import_footage(footage, options, folder, overwrite=True)
    scene = replace(replace(options, data=folder).read(generated_masks), layout=imported.LAYOUT)
    return scene if options.find_masks else scene.mapped(lambda frame: replace(frame, mask=None))


def read_for_training(options: SceneOptions, generated_masks: Path | None = None) -> Scene:
    scene = read_posed(options, generated_masks)
    return with_masks(scene) if options.find_masks else scene
