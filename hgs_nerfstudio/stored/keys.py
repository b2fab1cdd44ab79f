"""What a fit depends on, as a key."""

from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.seeding.lidar import Lidar


def _frames_key(frames: list[Frame]) -> str:
    def facts(frame: Frame) -> tuple:
        return frame.name, frame.lens, frame.camera.to_dict(), frame.traversal, frame.sensor, frame.timestamp

    masks = [mask for frame in frames for mask in (frame.mask, frame.sky)]
    files = [frame.path for frame in frames] + [mask.path for mask in masks if mask]
    return storage.digest(
        list(map(facts, frames)), [mask and mask.bright_hides for mask in masks], storage.files_digest(files)
    )


def scene_key(scene: Scene) -> str:
    clouds = {kind: storage.files_digest(scene.cloud_files(kind)) for kind in scene.clouds}
    frames = _frames_key([*scene.train]), _frames_key([*scene.targets])
    return storage.digest(*frames, scene.metres_per_unit, clouds, Lidar(scene.training_sweeps, scene.tracks).digest())
