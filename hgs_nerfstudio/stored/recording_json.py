"""A Recording as JSON, so that a street keeps the frames that it was trained on, however its scene is read later."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.vehicle import Vehicle
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.scene.frame import Frame, Mask
from hgs_nerfstudio.scene.generated_masks import is_generated
from hgs_nerfstudio.scene.lens import Lens
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.street.corrections import Adjustment
from hgs_nerfstudio.street.recording import Recording

SPLITS = ("train", "targets", "spare")


def encode_recording(recording: Recording) -> str:
    """Files are named from the scene's folder, and generated masks from theirs, so that both may move."""
    scene = recording.scene

    def path_text(path: Path) -> str:
        return (path.relative_to(scene.root) if path.is_relative_to(scene.root) else path).as_posix()

    def mask_fields(mask: Mask | None) -> dict | None:
        if mask is None:
            return None
        path = mask.path.name if is_generated(mask) else path_text(mask.path)
        return {"path": path, "bright_hides": mask.bright_hides, "is_generated": is_generated(mask)}

    def frame_fields(frame: Frame) -> dict:
        files = {"path": path_text(frame.path), "mask": mask_fields(frame.mask), "sky": mask_fields(frame.sky)}
        return vars(frame) | files | {"camera": frame.camera.to_dict()}

    fields = {
        "layout": scene.layout,
        "name": scene.name,
        "from_dataset": vars(recording.from_dataset),
        "nerfstudio_unit": recording.nerfstudio_unit,
        "adjustment": recording.adjustment._asdict(),
    }
    splits = {split: list(map(frame_fields, getattr(scene, split))) for split in SPLITS}
    return json.dumps(fields | splits, default=lambda values: values.tolist())


def decode_recording(text: str | bytes, root: Path, generated_masks: Path) -> Recording:
    """`root` is where the scene's folder is now."""
    stored = json.loads(text)

    def mask(fields: dict | None) -> Mask | None:
        if fields is None:
            return None
        return Mask((generated_masks if fields["is_generated"] else root) / fields["path"], fields["bright_hides"])

    def frame(fields: dict[str, Any]) -> Frame:
        (*lens, params), (vehicle_pose, travelled) = fields["lens"], fields["vehicle"]
        return replace(
            Frame(**fields),
            camera=Camera(**fields["camera"]),
            lens=Lens._make([*lens, tuple(params)]),
            path=root / fields["path"],
            mask=mask(fields["mask"]),
            sky=mask(fields["sky"]),
            vehicle=Vehicle(np.array(vehicle_pose), travelled),
        )

    train, targets, spare = (list(map(frame, stored[split])) for split in SPLITS)
    change = stored["from_dataset"]
    return Recording(
        Scene(root, stored["layout"], train, targets, spare, metres_per_unit=1.0, name=stored.get("name", "")),
        Similarity(np.array(change["rotation"]), np.array(change["origin"]), change["scale"]),
        stored["nerfstudio_unit"],
        Adjustment(**stored["adjustment"]),
    )
