"""Depth maps by COLMAP's PatchMatch, which needs a pycolmap that was built with CUDA."""

import shutil
from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime.colmap import gpu_index, pycolmap
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.seeding.sparse import image_name

SOURCES, MIN_DEGREES = 8, 1.0
# Written once COLMAP has laid out its dense workspace.
PREPARED = "prepared"
HEADER_BYTES = 32


def _is_whole(path: Path) -> bool:
    """A map's file is its width, height and channels, each with an ampersand, and then its floats."""
    with path.open("rb") as file:
        sizes = file.read(HEADER_BYTES).split(b"&")[:3]
    is_header = len(sizes) == 3 and all(size.isdigit() for size in sizes)
    return is_header and path.stat().st_size == sum(map(len, sizes)) + 3 + 4 * prod(map(int, sizes))


def _prepare(workspace: Path, dense: Path) -> None:
    """COLMAP skips the maps that are there, and would take a half-written one for finished."""
    if not (dense / PREPARED).exists():
        shutil.rmtree(dense, ignore_errors=True)
        pycolmap.undistort_images(dense, workspace / "sparse", workspace / "images", num_patch_match_src_images=SOURCES)
        (dense / PREPARED).touch()
    for path in dense.glob("stereo/*_maps/*.bin"):
        if not _is_whole(path):
            path.unlink()


def _read_inverse_depth(path: Path, frame: Frame) -> Tensor:
    # COLMAP skips a frame that shares no points with any other, and marks a pixel without depth by 0.
    depth = np.zeros((1, 1), np.float32)
    if path.is_file():
        depth_map = pycolmap.DepthMap()
        depth_map.read(path)
        depth = depth_map.to_array()
    depth = images.resize(np.where(depth > 0, depth, np.nan).astype(np.float32), frame.camera.size)
    keep = frame.load().keep
    return torch.from_numpy(1 / (depth if keep is None else np.where(keep, depth, np.nan)))


def patch_match_maps(frames: Sequence[Frame], workspace: Path, device: torch.device, first: int) -> Iterator[Tensor]:
    """Those from index `first` on. `workspace` is the project that triangulation left."""
    dense = workspace / "dense"
    _prepare(workspace, dense)
    # It makes a photometric map of each frame, and then a geometric one.
    say(
        f"Running COLMAP's PatchMatch, from map {len(list(dense.glob('stereo/depth_maps/*.bin')))} of {2 * len(frames)}"
    )
    options = {
        "max_image_size": max(max(frame.camera.size) for frame in frames),
        "filter_min_triangulation_angle": MIN_DEGREES,
        "gpu_index": gpu_index(device),
    }
    pycolmap.patch_match_stereo(dense, options=options)
    for index, frame in enumerate(frames[first:], first):
        yield _read_inverse_depth(dense / f"stereo/depth_maps/{image_name(index)}.geometric.bin", frame)
