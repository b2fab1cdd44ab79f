"""What each step trains on. It depends on the seed and the sample's number alone, so that resuming is exact."""

from collections.abc import Sequence

import numpy as np
import torch

from hgs_nerfstudio.enhancer.interface import Enhancer, View
from hgs_nerfstudio.finetuning.config import FinetuneConfig
from hgs_nerfstudio.finetuning.pairs import Pair, PairList
from hgs_nerfstudio.imaging.filters import resample


def at_working_size(pair: Pair, enhancer: Enhancer) -> Pair:
    size = enhancer.working_size(pair.truth.shape[1], pair.truth.shape[0])
    if size == (pair.truth.shape[1], pair.truth.shape[0]):
        return pair
    keep = None if pair.keep is None else (resample(pair.keep, size) > 0.999).float()
    return Pair(View(resample(pair.render.rgb, size)), pair.references, resample(pair.truth, size), keep)


def _cropped(pair: Pair, side: int, rng: np.random.Generator) -> Pair:
    height, width = (min(side, length) for length in pair.truth.shape[:2])
    top, left = (int(rng.integers(length - min(side, length) + 1)) for length in pair.truth.shape[:2])
    window, (rgb, camera, depth, *_) = (slice(top, top + height), slice(left, left + width)), pair.render
    camera = camera and camera.window(left, top, width, height)
    render = View(rgb[window], camera, None if depth is None else depth[window])
    return Pair(render, pair.references, pair.truth[window], None if pair.keep is None else pair.keep[window])


def _stretched(pair: Pair, factor: float, pivot: float) -> Pair:
    def stretch(rgb: torch.Tensor) -> torch.Tensor:
        return (pivot + factor * (rgb - pivot)).clamp_(0, 1)

    def stretch_any(rgb: torch.Tensor | None) -> torch.Tensor | None:
        return None if rgb is None else stretch(rgb)

    render, *references = (
        view._replace(rgb=stretch(view.rgb), render=stretch_any(view.render), detail=stretch_any(view.detail))
        for view in (pair.render, *pair.references)
    )
    return Pair(render, references, stretch(pair.truth), pair.keep)


def draw_sample(
    lists: Sequence[PairList],
    weights: Sequence[float],
    number: int,
    enhancer: Enhancer,
    config: FinetuneConfig,
    device: torch.device,
) -> Pair:
    rng = np.random.default_rng([config.seed, number])
    source = lists[rng.choice(len(lists), p=np.divide(weights, sum(weights)))]
    pair = source.load(source.train[rng.integers(len(source.train))], enhancer.uses_geometry, device)
    if pair.references and rng.random() < config.reference_dropout:
        pair = pair._replace(references=pair.references[: rng.integers(len(pair.references))])
    if config.max_contrast > 1:
        pair = _stretched(pair, config.max_contrast ** rng.random(), rng.uniform(0.3, 0.6))
    pair = at_working_size(pair, enhancer)
    return _cropped(pair, config.crop, rng) if config.crop else pair
