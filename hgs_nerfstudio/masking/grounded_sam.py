"""Text to boxes by Grounding DINO, and boxes to pixels by SAM 2."""

import json
from collections.abc import Sequence
from dataclasses import astuple
from functools import reduce
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from transformers import AutoProcessor, GroundingDinoForObjectDetection, Sam2Model, Sam2Processor

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.masking.automatic import motion_masks
from hgs_nerfstudio.masking.bodies import refined
from hgs_nerfstudio.masking.config import MaskConfig
from hgs_nerfstudio.masking.fixtures import MIN_FRAMES
from hgs_nerfstudio.runtime import hub, storage
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.runtime.outputs import Outputs
from hgs_nerfstudio.scene.frame import Frame, series_of
from hgs_nerfstudio.scene.generated_masks import cached_masks, mask_paths
from hgs_nerfstudio.scene.scene import Scene

BOXES_AT_ONCE = 16
# Object masks grow by this share of the image's width, to take in blurred outlines.
MARGIN = 0.003
# A detection moves if motion's own mask covers this share of its box.
MOVING_SHARE = 0.5
KINDS = {"--detector": ("Grounding DINO", ["grounding-dino"]), "--segmenter": ("SAM 2", ["sam2", "sam2_video"])}


def _folder_of(name: str, option: str) -> Path:
    """Of a model that is of the kind that the option takes."""
    folder, (title, kinds) = hub.model_folder(name, f"{option} takes either."), KINDS[option]
    with reading(folder, f"{option} needs a {title} checkpoint."):
        kind = json.loads((folder / "config.json").read_bytes())["model_type"]
    if kind not in kinds:
        raise HgsError(
            f"{name} is a {kind} model, and {option} needs {title}, such as {getattr(MaskConfig, option[2:])}."
        )
    return folder


def _load(name: str, option: str, model: Any, processor: Any, device: torch.device) -> tuple[Any, Any]:
    folder = _folder_of(name, option)
    with reading(folder, f"{option} needs a whole {model.__name__} checkpoint.", RuntimeError):
        network, report = model.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError(f"it lacks {min(report['missing_keys'])}")
        return network.eval().to(device), processor.from_pretrained(folder, trust_remote_code=False)


class Detector:
    def __init__(self, config: MaskConfig, device: torch.device) -> None:
        self._threshold = config.box_threshold
        self._model, self._processor = _load(
            config.detector, "--detector", GroundingDinoForObjectDetection, AutoProcessor, device
        )

    @torch.no_grad()
    def boxes(self, rgb: np.ndarray, prompts: Sequence[str]) -> Tensor:
        """[N, 4] x0, y0, x1, y1 in pixels."""
        if not prompts:
            return torch.zeros(0, 4)
        text = " ".join(f"{prompt.strip(' .').lower()}." for prompt in prompts)
        inputs = self._processor(images=rgb, text=text, return_tensors="pt").to(self._model.device)
        found = self._processor.post_process_grounded_object_detection(
            self._model(**inputs), inputs.input_ids, threshold=self._threshold, target_sizes=[rgb.shape[:2]]
        )
        return found[0]["boxes"].cpu()


class Segmenter:
    def __init__(self, config: MaskConfig, device: torch.device) -> None:
        self._model, self._processor = _load(config.segmenter, "--segmenter", Sam2Model, Sam2Processor, device)

    @torch.no_grad()
    def masks(self, rgb: np.ndarray, groups: Sequence[Tensor]) -> list[np.ndarray]:
        """For each group of boxes, the [H, W] union of what they hold. The image is encoded once."""
        unions, embeddings = [np.zeros(rgb.shape[:2], bool) for _ in groups], None
        for union, boxes in zip(unions, groups, strict=True):
            for some in boxes.split(BOXES_AT_ONCE) if len(boxes) else ():
                inputs = self._processor(images=rgb, input_boxes=[some.tolist()], return_tensors="pt").to(
                    self._model.device
                )
                embeddings = embeddings or self._model.get_image_embeddings(inputs.pixel_values)
                found = self._model(image_embeddings=embeddings, input_boxes=inputs.input_boxes, multimask_output=False)
                union |= (
                    self._processor.post_process_masks(found.pred_masks.cpu(), inputs.original_sizes)[0]
                    .any(0)[0]
                    .numpy()
                )
        return unions


def _moving_among(boxes: Tensor, motion: np.ndarray) -> Tensor:
    corners = torch.cat([boxes[:, :2].floor(), boxes[:, 2:].ceil()], 1).clamp(min=0).long().tolist()
    insides = (motion[top:bottom, left:right] for left, top, right, bottom in corners)
    return boxes[torch.tensor([inside.sum() > MOVING_SHARE * inside.size for inside in insides], dtype=torch.bool)]


class _Motion:
    """What motion alone has found in some frames."""

    def __init__(self, splits: Sequence[Sequence[Frame]], scene: Scene) -> None:
        self.paths: dict[Frame, Path] = {}
        self._fixed: dict[Frame, np.ndarray] = {}
        # Each split is judged by itself, so that no target shapes a training frame's mask.
        for frames in splits:
            self.paths |= {frame: mask.path for frame, mask in zip(frames, motion_masks(frames, scene), strict=True)}
            for series in series_of(frames).values():
                always = reduce(np.logical_and, (images.read_bright(self.paths[frame]) for frame in series))
                self._fixed |= dict.fromkeys(series, always & (len(series) >= MIN_FRAMES))

    def upright(self, frame: Frame, size: tuple[int, int]) -> list[np.ndarray]:
        """All that it masks, and of that what is fixed to the camera."""
        masks = images.read_bright(self.paths[frame]), self._fixed[frame]
        return [images.resize_mask(np.rot90(mask, frame.turns), size) for mask in masks]


def make_masks(scene: Scene, config: MaskConfig, device: torch.device) -> None:
    """Mask each photograph that has not yet been masked with these options."""
    folders = _folder_of(config.detector, "--detector"), _folder_of(config.segmenter, "--segmenter")
    # Targets' masks serve masked scores and curation.
    motion = _Motion([scene.train, [frame for frame in scene.targets if frame.path.is_file()]], scene)
    key = storage.digest(astuple(config), [hub.model_digest(folder) for folder in folders])
    paths = {frame: mask_paths(frame.path, cached_masks()) for frame in motion.paths}
    plan = {
        path: storage.digest(key, storage.file_digest(motion.paths[frame])) for frame in paths for path in paths[frame]
    }
    # The cache is ours alone.
    outputs = Outputs(cached_masks(), plan, overwrite=True)
    wanted = 2 if config.sky_prompts else 1
    todo = [frame for frame in paths if not all(map(outputs.is_current, paths[frame][:wanted]))]
    if len(todo) < len(paths):
        say(f"{len(paths) - len(todo)} of {len(paths)} frames are masked already; continuing with the rest.")
    if not todo:
        return
    detector, segmenter = Detector(config, device), Segmenter(config, device)
    for frame in progress(todo, "Masking"):
        moving_path, sky_path = paths[frame]
        # The models know upright pictures, and a mask lies as its photograph does.
        rgb = np.rot90(frame.pixels()[..., :3], frame.turns).copy()
        rough, fixed = motion.upright(frame, (rgb.shape[1], rgb.shape[0]))
        movable, skies = (detector.boxes(rgb, prompts) for prompts in (config.prompts, config.sky_prompts))
        outlines, sky = segmenter.masks(rgb, [movable if config.parked else _moving_among(movable, rough), skies])
        margin = 2 * round(MARGIN * rgb.shape[1]) + 1
        moving = fixed | refined(rough & ~fixed, cv2.dilate(np.uint8(outlines), np.ones((margin, margin))) > 0)
        if config.sky_prompts:
            outputs.write(sky_path, images.encoded(np.rot90(sky, -frame.turns).copy(), ".png"))
        else:
            sky_path.unlink(missing_ok=True)
        outputs.write(moving_path, images.encoded(np.rot90(moving, -frame.turns).copy(), ".png"))
