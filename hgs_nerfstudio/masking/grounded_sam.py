"""Text to boxes by Grounding DINO, and boxes to pixels by SAM 2."""

from collections.abc import Sequence
from dataclasses import astuple
from itertools import chain
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from transformers import AutoProcessor, GroundingDinoForObjectDetection, Sam2Model, Sam2Processor

from hgs_nerfstudio.errors import reading
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.masking.config import MaskConfig
from hgs_nerfstudio.runtime import hub, storage
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.runtime.outputs import Outputs
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.generated_masks import cached_masks, mask_paths

BOXES_AT_ONCE = 16
# Object masks grow by this share of the image's width, to take in blurred outlines.
MARGIN = 0.003


def _load(name: str, option: str, model: Any, processor: Any, device: torch.device) -> tuple[Any, Any]:
    folder = hub.model_folder(name, f"{option} takes either.")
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


def make_masks(frames: Sequence[Frame], config: MaskConfig, device: torch.device) -> None:
    """Mask each photograph that has not yet been masked with these options."""
    folders = (
        hub.model_folder(name, "--detector and --segmenter take either.")
        for name in (config.detector, config.segmenter)
    )
    key = storage.digest(astuple(config), [hub.model_digest(folder) for folder in folders])
    paths = {frame: mask_paths(frame.path, cached_masks()) for frame in frames}
    # The cache is ours alone.
    outputs = Outputs(cached_masks(), dict.fromkeys(chain(*paths.values()), key), overwrite=True)
    wanted = 2 if config.sky_prompts else 1
    todo = [frame for frame in frames if not all(map(outputs.is_current, paths[frame][:wanted]))]
    if len(todo) < len(frames):
        say(f"{len(frames) - len(todo)} of {len(frames)} frames are masked already; continuing with the rest.")
    if not todo:
        return
    detector, segmenter = Detector(config, device), Segmenter(config, device)
    for frame in progress(todo, "Masking"):
        moving_path, sky_path = paths[frame]
        # The models know upright pictures, and a mask lies as its photograph does.
        rgb = np.rot90(frame.pixels()[..., :3], frame.turns).copy()
        boxes = [detector.boxes(rgb, prompts) for prompts in (config.prompts, config.sky_prompts)]
        moving, sky = (np.rot90(mask, -frame.turns).copy() for mask in segmenter.masks(rgb, boxes))
        margin = 2 * round(MARGIN * rgb.shape[1]) + 1
        if config.sky_prompts:
            outputs.write(sky_path, images.encoded(sky, ".png"))
        else:
            sky_path.unlink(missing_ok=True)
        grown = cv2.dilate(moving.astype(np.uint8), np.ones((margin, margin))) > 0
        outputs.write(moving_path, images.encoded(grown, ".png"))
