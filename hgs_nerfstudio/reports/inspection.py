"""What hgs check says of a scene and of this machine."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache

from hgs_nerfstudio.enhancer.weights import DIFIX_REVISIONS
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.evaluation.levels import LEVEL_NAMES, remoteness
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.perceptual import VGG_WEIGHTS
from hgs_nerfstudio.masking.config import MaskConfig
from hgs_nerfstudio.raster import cuda
from hgs_nerfstudio.reports.top_view import top_view
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.scene.coverage import check_training_frames
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.seeding.config import lite_seed
from hgs_nerfstudio.seeding.seed import small_keyframes, sparse_cloud
from hgs_nerfstudio.survey import road


def describe_scene(scene: Scene, picture: Path) -> Iterator[str]:
    yield f"Layout: {scene.layout}, at {scene.root}"
    for title, frames in (("Training", scene.train), ("Targets", scene.targets)):
        yield f"{title}: {len(frames)} frames, {sum(frame.path.is_file() for frame in frames)} with a photograph"
        kinds = Counter((f.traversal, f.sensor, f"{f.camera.width}×{f.camera.height}", f.lens.model) for f in frames)
        for kind, count in kinds.most_common(12):
            yield f"  {count} of {' '.join(filter(None, kind))}"
    kept = check_training_frames(scene.train)
    masked = sum(bool(frame.mask) for frame in scene.train)
    yield f"Masks: on {masked} training frames; {1 - kept:.1%} of pixels are hidden"
    world, to_world = scene.normalised()
    frames = list(small_keyframes(world.train, lite_seed()).values())
    with storage.writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory(prefix="hgs-colmap-") as workspace:
        cloud = sparse_cloud(frames, lite_seed(), Path(workspace))
    cameras = [frame.camera for frame in frames]
    jitters = any(not np.array_equal(pose, camera.pose) for pose, camera in zip(cloud.poses, cameras, strict=True))
    yield f"Poses: they agree with the images{', once adjusted' * jitters}; {len(cloud.points):,} points triangulate"
    height = road.camera_height(cameras, cloud.points)
    metres = world.metres_per_unit or road.estimate_scale(cameras, cloud.points, height)
    yield f"Scale: {metres * to_world.scale:.4g} m a unit, {'given' if world.metres_per_unit else 'estimated'}"
    yield f"Road: {height * metres:.2f} m below the cameras" if height else "Road: none among the sparse points"
    gaps = defaultdict(list)
    for frame, gap in zip(world.targets, remoteness(world.train, world.targets, metres), strict=True):
        gaps[LEVEL_NAMES[gap.level]].append(f"  {frame.name}: {gap.metres:.1f} m, {gap.degrees:.0f}°")
    for level, lines in sorted(gaps.items()):
        yield "\n".join([f"Distance from the recording, {level}:", *lines])
    view = top_view(cloud.points, cloud.colours, cameras, [frame.camera for frame in world.targets], metres)
    images.write_image(picture, view, stamp="top view")
    yield f"Top view: {picture}"


def describe_machine() -> Iterator[str]:
    if torch.cuda.is_available():
        yield f"Device: {torch.cuda.get_device_name()}"
        try:
            cuda.require_toolkit()
            yield "nvcc: ready"
        except HgsError as error:
            yield f"nvcc: NOT READY. {error}"
    else:
        yield f"Device: the CPU, {torch.get_num_threads()} threads; nvcc is not needed"
    yield "Weights for hybrid-gs-lite: ready, since they ship with it"
    wanted = (
        ("hybrid-gs", "nvidia/difix_ref", "unet/diffusion_pytorch_model.safetensors"),
        ("hgs masks", MaskConfig.detector, "model.safetensors"),
        ("hgs masks", MaskConfig.segmenter, "model.safetensors"),
        ("--lpips vgg", VGG_WEIGHTS, "model.safetensors"),
    )
    for user, model, file in wanted:
        is_here = isinstance(try_to_load_from_cache(model, file, revision=DIFIX_REVISIONS.get(model)), str)
        yield f"Weights for {user}: {model} {'is ready' if is_here else 'is not here yet, and downloads on first use'}"
    yield f"Cache: {storage.cache_folder()}"
