"""The dense start's depth against lidar."""

from pathlib import Path

import numpy as np
import torch
import tyro
from PIL import Image

from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.filters import pick_pixels
from hgs_nerfstudio.runtime.devices import best_device
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.seeding.config import SeedConfig, lite_seed
from hgs_nerfstudio.seeding.seed import reconstruct

MAX_METRES = 40


def main(scene: tyro.conf.OmitArgPrefixes[SceneOptions], lidar: Path, lite: bool = False) -> None:
    """Compare the depth maps, and the fused cloud as each given camera sees it, with lidar within 40 m.

    Args:
        lidar: 16-bit PNGs under the training frames' names: metres × 256, and 0 for none. Poses must be in metres.
        lite: Use hybrid-gs-lite's sizes.
    """
    world, to_world = scene.read().normalised()
    seed, scans = (
        reconstruct(world.train, lite_seed() if lite else SeedConfig(), best_device()),
        images.images_below(lidar),
    )
    errors: dict[str, list[torch.Tensor]] = {"depth maps": [], "fused cloud": []}
    for index, inverse_depth in seed.inverse_depths.items():
        if (frame := world.train[index]).stem not in scans:
            continue
        truth = torch.from_numpy(np.asarray(Image.open(scans[frame.stem])) / 256 * to_world.scale)
        camera = frame.camera.resized(*truth.shape[::-1])
        pixel, depth, inside = camera.look_up(torch.arange(truth.numel()).view_as(truth), seed.cloud.points)
        nearest = torch.full((truth.numel(),), torch.inf).scatter_reduce(0, pixel[inside], depth[inside], "amin")
        mapped = 1 / pick_pixels(inverse_depth.float(), camera.size)
        is_scored = (truth > 0) & (truth < MAX_METRES * to_world.scale)
        for name, found in (("depth maps", mapped), ("fused cloud", nearest.view_as(truth))):
            errors[name].append((found / truth - 1)[is_scored].abs())
    for name, parts in errors.items():
        error = torch.cat(parts)
        is_found = error.isfinite()
        print(f"{name}: median relative error {error[is_found].median():.1%}, coverage {is_found.float().mean():.0%}")


if __name__ == "__main__":
    tyro.cli(main)
