"""Migrating checkpoints of format 1.

They are in nerfstudio's frame and not in metres, and they hold the training poses in place of a recording. So the
frames are found again in the scene, by those poses: today's readers may split, turn or leave out what was trained on.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera, flip_axes
from hgs_nerfstudio.geometry.world import Similarity, normalising, scaling
from hgs_nerfstudio.scene import generated_masks
from hgs_nerfstudio.scene.frame import Frame, cameras_of
from hgs_nerfstudio.scene.photo_sizes import at_file_sizes, read_headers
from hgs_nerfstudio.scene.reader import read_layout
from hgs_nerfstudio.scene.rigs import with_vehicles
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.scene.sensors import with_sensors
from hgs_nerfstudio.scene.splits import choose_splits
from hgs_nerfstudio.stored.checkpoints import FORMAT_VERSION, GAUSSIANS, MODEL_EXTRAS, PIPELINE_EXTRAS
from hgs_nerfstudio.stored.scene_files import other_cameras
from hgs_nerfstudio.street.corrections import PoseCorrections
from hgs_nerfstudio.street.exposure import sensor_numbers
from hgs_nerfstudio.street.recording import Recording
from hgs_nerfstudio.street.street import Look

# Stored poses are float32, in a world of unit size.
SAME_POSE = 3e-5
State = Mapping[str, Any]


def street_data_scene(data: Path, options: Any) -> Scene:
    """What street-data gives with these options, but with no frame turned or left out."""
    scene = read_layout(data)
    # Today's lists may hold out every frame that was trained on. The stored poses say which those are.
    with suppress(HgsError):
        scene = choose_splits(scene, options.train, options.target)
    return scene


def _to_nerfstudio(run: Path, scene: Scene) -> Similarity:
    path = run / "dataparser_transforms.json"
    if not path.is_file():
        return normalising(cameras_of(scene.train))
    stored = json.loads(path.read_text(encoding="utf-8-sig"))
    return Similarity.from_matrix(np.array(stored["transform"]), stored["scale"])


def _trained_frames(pool: Sequence[Frame], state: State, to_nerfstudio: Similarity, data: Path) -> list[Frame]:
    tree = KDTree([flip_axes(to_nerfstudio.pose(frame.camera.pose))[:3].ravel() for frame in pool])
    taken: dict[int, Frame] = {}
    for matches in tree.query_ball_point(state[PIPELINE_EXTRAS]["training_poses"].flatten(1).numpy(), SAME_POSE):
        # A standing car repeats its pose, and then the order decides.
        index = min((index for index in matches if index not in taken), default=None)
        if index is None:
            raise other_cameras(data)
        taken[index] = pool[index]
    return list(taken.values())


def _in_metres(poses: Iterable[np.ndarray], state: State) -> np.ndarray:
    change = scaling(state[MODEL_EXTRAS]["survey"]["metres_per_unit"])
    return np.stack([change.pose(pose) for pose in poses])


def migrated_recording(state: State, scene: Scene, run: Path, shrinkage: float) -> Recording:
    """`state` is the pipeline's, and `scene` is as its files give it."""
    to_nerfstudio, survey = _to_nerfstudio(run, scene), state[MODEL_EXTRAS]["survey"]
    pool = [*scene.train, *scene.targets, *scene.spare, *scene.left_out]
    train = _trained_frames(pool, state, to_nerfstudio, scene.root)
    # If it trained on one of COLMAP's smaller models, the other frames are in another frame of reference.
    unused = set() if set(train) & set(scene.left_out) else set(pool) - set(train)
    targets, spare = ([frame for frame in split if frame in unused] for split in (scene.targets, scene.spare))
    scene = replace(scene, train=train, targets=targets, spare=spare, left_out=())
    resizable = train if scene.fixes_target_sizes else scene.frames
    scene = scene.updated(at_file_sizes(resizable, read_headers(resizable)))
    metres_per_unit = survey["metres_per_unit"] * to_nerfstudio.scale
    frames = with_vehicles(with_sensors(scene.frames, metres_per_unit), metres_per_unit)
    # A run gets its own copy of the generated masks when it is first continued.
    kept = run / generated_masks.FOLDER
    frames = generated_masks.with_generated_masks(frames, kept if kept.is_dir() else None)
    scene = scene.updated(frame.shrunk(shrinkage) for frame in frames)
    recording = Recording.of(scene, to_nerfstudio, survey["metres_per_unit"])
    return recording.adjusted(survey["keyframes"], _in_metres(survey["poses"].numpy(), state))


def _pseudo_views(state: State, recording: Recording) -> dict:
    """Their cameras were corrected each time that they were drawn. Now they are once."""
    survey, stored = state[MODEL_EXTRAS]["survey"], state[PIPELINE_EXTRAS]["pseudo_views"]
    given = _in_metres(map(flip_axes, state[PIPELINE_EXTRAS]["training_poses"][survey["keyframes"]]), state)
    keyframes = [recording.scene.train[0].camera.at(pose) for pose in given]
    corrections, views = PoseCorrections(keyframes, given, _in_metres(survey["poses"].numpy(), state)), []
    for view in stored["views"]:
        camera = scaling(survey["metres_per_unit"]).camera(Camera(**view["camera"]))
        camera = corrections.corrected(camera) if corrections.is_on_board(camera.pose) else camera
        views.append(view | {"camera": camera.to_dict()})
    return stored | {"views": views}


def migrated_pipeline(state: State, recording: Recording, model_options: Any) -> dict:
    """The pipeline's state in today's format, but for the recording, which the caller has."""
    extras = state[MODEL_EXTRAS]
    survey, metres = extras["survey"], extras["survey"]["metres_per_unit"]
    ground = survey["ground"]
    model_extras = {
        "step": extras["step"],
        "total_steps": extras["total_steps"],
        "ledger": extras["ledger"] | {"reach": extras["ledger"]["reach"] * metres},
        "ground": ground and ground | {"origin": ground["origin"] * metres, "cell": ground["cell"] * metres},
        "inverse_depths": {index: (x.float() / metres).half() for index, x in survey["inverse_depths"].items()},
        "look": Look.of(model_options, extras["step"], extras["total_steps"])._asdict(),
        # Each of the scene's own camera labels had a shading of its own.
        "sensor_of": sensor_numbers([frame.label for frame in recording.scene.train]),
    }
    return dict(state) | {
        f"{GAUSSIANS}means": state[f"{GAUSSIANS}means"] * metres,
        f"{GAUSSIANS}scales": state[f"{GAUSSIANS}scales"] + math.log(metres),
        MODEL_EXTRAS: model_extras,
        PIPELINE_EXTRAS: {"format_version": FORMAT_VERSION, "pseudo_views": _pseudo_views(state, recording)},
    }


def migrated_optimizers(optimizers: dict, recording: Recording) -> dict:
    """Gradients by position shrink as positions grow."""
    for moments in optimizers["means"]["state"].values():
        moments["exp_avg"] /= recording.nerfstudio_unit
        moments["exp_avg_sq"] /= recording.nerfstudio_unit**2
    return optimizers
