"""A run's cost a frame, and how much its frames flicker."""

import time
from itertools import pairwise
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import tyro

from benchmarks.stages import median_seconds
from hgs_nerfstudio import Rig, RigCamera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.run import Run


def warping_errors(guides: list[np.ndarray], videos: dict[str, list[np.ndarray]]) -> dict[str, float]:
    """Mean absolute change between consecutive frames, in 8-bit levels, along the optical flow of `guides`."""
    estimator = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    errors: dict[str, list[float]] = {name: [] for name in videos}
    for index, (before, after) in enumerate(pairwise(cv2.cvtColor(guide, cv2.COLOR_RGB2GRAY) for guide in guides)):
        back, ahead = estimator.calc(after, before, None), estimator.calc(before, after, None)
        places = back + np.indices(after.shape, np.float32)[::-1].transpose(1, 2, 0)
        is_tracked = np.linalg.norm(back + cv2.remap(ahead, places, None, cv2.INTER_LINEAR), axis=-1) < 1
        for name, video in videos.items():
            carried = cv2.remap(video[index].astype(np.float32), places, None, cv2.INTER_CUBIC)
            errors[name].append(np.abs(carried - video[index + 1])[is_tracked].mean())
    return {name: float(np.mean(values)) for name, values in errors.items()}


def main(load_config: Path, frames: int = 32) -> None:
    """Time the Python API on the first targets of a run, and measure flicker along the flow of their photographs."""
    began = time.perf_counter()
    run = Run(load_config)
    print(f"opening the run: {time.perf_counter() - began:.2f} s")
    targets, street = run.frames()[:frames], run.street
    cameras, views = [frame.camera for frame in targets], [frame.camera for frame in street.recording.scene.targets]
    calls = {
        "bare render": lambda i: street.render(views[i]),
        "Run.render, no enhancer": lambda i: run.render(cameras[i], enhance=False),
        "bare render and enhancement": lambda i: street.enhance(views[i], street.render(views[i])),
        "Run.render": lambda i: run.render(cameras[i]),
    }
    for name, call in calls.items():
        street.references.forget()
        print(f"{name}: {1000 * median_seconds(call, len(cameras) - 1):.1f} ms")
    env = gymnasium.make("HybridGS/Street-v0", run=run, rig=Rig({"front": RigCamera()}))
    env.reset()
    print(f"a step of the environment: {1000 * median_seconds(lambda _: env.step(np.zeros(2)), frames):.1f} ms")
    renderings, photographs = list(map(run.render, cameras)), [frame.load().rgb for frame in targets]
    videos = {
        "splats": [images.to_bytes(r.rgb_raw) for r in renderings],
        "enhanced": [images.to_bytes(r.rgb) for r in renderings],
    }
    for name, error in warping_errors(photographs, videos | {"photographs": photographs}).items():
        print(f"warping error of the {name}: {error:.2f}")


if __name__ == "__main__":
    tyro.cli(main)
