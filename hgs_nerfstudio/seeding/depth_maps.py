"""An inverse-depth map for each frame: by COLMAP's PatchMatch where pycolmap has CUDA, by our own stereo elsewhere."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.runtime.colmap import uses_gpu
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.runtime.tensor_files import read_tensors, save_tensors
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.seeding.matching_cost import StereoView
from hgs_nerfstudio.seeding.neighbours import nearest_frames, stereo_sources
from hgs_nerfstudio.seeding.patch_match import patch_match_maps
from hgs_nerfstudio.seeding.sparse import SparseCloud
from hgs_nerfstudio.seeding.stereo import estimate_inverse_depth

# A frame needs this many sparse points to have a range of depths to search.
MIN_SPARSE_POINTS = 5
# Stereo chooses its sources among this many of the nearest frames, and this many decoded frames are kept.
CANDIDATES, CACHED_VIEWS = 24, 32
# The road just ahead is nearer than any feature, having none of its own. So the search comes as near as this share of
# the nearest features' depth, or this share of the median's, whichever is less.
SHARE_OF_NEAREST, SHARE_OF_MEDIAN = 0.7, 0.15
# The features at this percentile of depth count as the nearest, since those before them may be false.
NEAREST_PERCENTILE = 2


def _nearest_depth(camera: Camera, points: np.ndarray) -> float:
    depths = (points - camera.position) @ camera.rotation[:, 2]
    return float(min(SHARE_OF_NEAREST * np.percentile(depths, NEAREST_PERCENTILE), SHARE_OF_MEDIAN * np.median(depths)))


def stereo_maps(frames: Sequence[Frame], sparse: SparseCloud, device: torch.device, first: int) -> Iterator[Tensor]:
    @lru_cache(maxsize=CACHED_VIEWS)
    def view(index: int) -> StereoView:
        return StereoView.of(frames[index].camera, frames[index].load(), device)

    cameras = [frame.camera for frame in frames]
    for index, others in enumerate(progress(nearest_frames(cameras, CANDIDATES)[first:], "Depth maps"), first):
        camera, points = cameras[index], sparse.seen_by(index)
        is_anchored = len(points) >= MIN_SPARSE_POINTS
        sources = stereo_sources(camera, [cameras[other] for other in others], points) if is_anchored else []
        if not sources:
            yield torch.full((camera.height, camera.width), torch.nan)
            continue
        source_views = [view(others[source]) for source in sources]
        yield estimate_inverse_depth(view(index), source_views, _nearest_depth(camera, points)).cpu()


def depth_maps(frames: Sequence[Frame], sparse: SparseCloud, workspace: Path, device: torch.device) -> list[Tensor]:
    """In float16. Each is kept in `workspace` as it is made, and those already there are not made again."""
    paths = [workspace / "maps" / f"{index}.safetensors" for index in range(len(frames))]
    maps = [read_tensors(path, f"Delete {workspace}.")["map"] for path in takewhile(Path.is_file, paths)]
    if done := len(maps):
        say(f"Continuing from depth map {done} of {len(frames)}")
    found = (
        patch_match_maps(frames, workspace, device, done)
        if uses_gpu(device)
        else stereo_maps(frames, sparse, device, done)
    )
    for values, path in zip(found, paths[done:], strict=True):
        maps.append(values.half())
        save_tensors(path, {"map": maps[-1]})
    return maps
