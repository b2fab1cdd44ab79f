"""Pair lists: writing a fitted scene's pairs, and reading them back. Paths in a list are relative to its folder."""

import json
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.enhancer.compact import REFERENCE_OFFSETS
from hgs_nerfstudio.enhancer.interface import PROMPT, View
from hgs_nerfstudio.enhancer.references import choose_references
from hgs_nerfstudio.errors import HgsError, check_format, reading
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.street.street import Street

FORMAT_VERSION = 1
LIST_NAME = "pairs.json"
CACHED_PIXELS = 400_000_000


class Pair(NamedTuple):
    render: View
    references: list[View]
    truth: Tensor
    keep: Tensor | None
    """[H, W, 1]"""


def write_pairs(street: Street, root: Path, name: str, every: int) -> dict[str, dict]:
    """Write the targets' pairs below root/name, and return their entries."""

    def written(frame: Frame) -> dict:
        view, (rgb, keep) = street.view(frame.camera), frame.load()
        assert view.camera is not None and view.depth is not None
        paths = {key: f"{name}/{key}/{frame.stem}.png" for key in ("image", "target_image", "mask")}
        paths["depth"] = f"{name}/depth/{frame.stem}.npy"
        images.write_image(root / paths["image"], images.to_bytes(view.rgb))
        images.write_image(root / paths["target_image"], rgb)
        images.write_image(root / paths["mask"], np.ones(rgb.shape[:2], bool) if keep is None else keep)
        with storage.atomic(root / paths["depth"]) as draft:
            np.save(draft, view.depth.cpu().numpy())
        return paths | {"camera": view.camera.to_dict()}

    @cache
    def reference(index: int) -> dict:
        frame, finest = street.recording.scene.train[index], street.photo(index).rgb
        if finest.shape[1] == frame.camera.width:
            return written(frame)
        images.write_image(root / (path := f"{name}/detail/{frame.stem}.png"), finest)
        return written(frame) | {"detail": path}

    targets, entries = [frame for frame in street.recording.scene.targets if frame.path.is_file()], {}
    for frame in progress(targets[::every], "Writing pairs"):
        references = list(
            map(reference, choose_references(street.recording.pose_index, frame.camera, REFERENCE_OFFSETS))
        )
        extra = {"ref_image": references[0]["target_image"], "prompt": PROMPT, "references": references}
        entries[f"{name}/{frame.stem}"] = written(frame) | extra
    return entries


def pair_list(train: dict[str, dict], test: dict[str, dict]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, "train": train, "test": test})


def _read_file(path: Path, kind: str) -> np.ndarray:
    if kind != "depth":
        return images.read_bright(path) if kind == "mask" else images.read_rgb(path)
    with reading(path, "Run hgs curate again."):
        return np.load(path, allow_pickle=False)


class PairList:
    """Reads ours, and Difix's own lists, which have no masks or geometry."""

    def __init__(self, path: Path) -> None:
        self.path = path / LIST_NAME if path.is_dir() else path
        with reading(self.path, "Give --pairs the output of hgs curate.", AttributeError):
            stored = json.loads(self.path.read_text(encoding="utf-8-sig"))
            check_format(self.path, stored.get("format_version", 1), FORMAT_VERSION)
            self.train, self.test = list(stored["train"].values()), list(stored.get("test", {}).values())
            files = [
                self.path.parent / entry[key] for entry in self.train + self.test for key in ("image", "target_image")
            ]
        if not self.train:
            raise HgsError(f"{self.path} has no training pairs. Curate more scenes.")
        if missing := next((file for file in files if not file.is_file()), None):
            raise HgsError(f"{self.path} names {missing}, which is missing. Run hgs curate again.")
        with images.opened(files[0]) as first:
            self._file = lru_cache(CACHED_PIXELS // (first.width * first.height))(_read_file)

    def _tensor(self, entry: dict, key: str, device: torch.device) -> Tensor | None:
        if key not in entry:
            return None
        values = self._file(self.path.parent / entry[key], key)
        return images.to_tensor(values, device) if values.dtype == np.uint8 else torch.from_numpy(values).to(device)

    def load(self, entry: dict, with_geometry: bool, device: torch.device) -> Pair:
        def photograph(source: dict) -> View:
            rgb, *others = (
                self._tensor(source, k, device) for k in ("target_image", "depth", "mask", "image", "detail")
            )
            assert rgb is not None
            return View(rgb, Camera(**source["camera"]) if "camera" in source else None, *others)

        real = photograph(entry)
        assert real.render is not None
        if real.render.shape != real.rgb.shape:
            raise HgsError(f"{entry['image']} and {entry['target_image']} of {self.path} differ in size. Resize one.")
        plain = [{"target_image": entry["ref_image"]}] if "ref_image" in entry else []
        references = [photograph(source) for source in (entry.get("references", []) if with_geometry else plain)]
        keep = None if real.keep is None else real.keep[..., None].float()
        return Pair(View(real.render, real.camera, real.depth), references, real.rgb, keep)
