"""The timed work. Each function runs in a fresh process, as ours or as the baseline, and returns seconds and a note."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks import baselines
from hgs_nerfstudio.batch import training
from hgs_nerfstudio.enhancer.config import Precision
from hgs_nerfstudio.enhancer.interface import View
from hgs_nerfstudio.geometry.cloud import Cloud
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.metrics import measure
from hgs_nerfstudio.imaging.perceptual import Perceptual
from hgs_nerfstudio.plugin.cameras import to_nerfstudio_cameras
from hgs_nerfstudio.plugin.dataparser import StreetDataParserConfig
from hgs_nerfstudio.raster import Gaussians, Settings, rasterize
from hgs_nerfstudio.raster.gsplat_build import load_kernels
from hgs_nerfstudio.runtime.devices import best_device, compute_dtype
from hgs_nerfstudio.scene.frame import Frame, cameras_of
from hgs_nerfstudio.scene.layouts.transforms import describe
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.seeding.config import SeedConfig, lite_seed
from hgs_nerfstudio.seeding.seed import reconstruct, scene_cloud
from hgs_nerfstudio.splats import start
from hgs_nerfstudio.splats.export import transformed
from hgs_nerfstudio.splats.growth import Growth
from hgs_nerfstudio.traffic.fitting import TrafficFit

Timing = tuple[float, str]
SEED = SeedConfig(max_features=2048, adjust_poses=False)


class Bench(NamedTuple):
    scene: Path
    folder: Path
    rasterizer: Path | None
    is_baseline: bool

    def downscale(self, width: int) -> float:
        return max(1, read_scene(self.scene).train[0].camera.width / width)

    def empty_the_cache(self) -> None:
        """But for the GPU's kernels, whose one build is no part of a run's time."""
        if best_device().type == "cuda":
            load_kernels()
        os.environ["HGS_CACHE"] = str(self.folder / "cache")

    def frames(self, width: int) -> list[Frame]:
        return list(read_scene(self.scene, downscale_factor=self.downscale(width)).normalised()[0].train)

    def resized_copy(self, width: int) -> Path:
        """The training frames as files of that width, since splatfacto cannot shrink them."""
        frames = [replace(frame, name=f"{frame.stem}.png") for frame in self.frames(width)]
        for frame in frames:
            images.write_image(self.folder / "frames" / frame.name, frame.load().rgb)
        (self.folder / "frames/transforms.json").write_text(describe(frames, 1.0, [{}] * len(frames)))
        return self.folder / "frames"

    def cloud(self, width: int, count: int) -> Cloud:
        return reconstruct(self.frames(width), SEED, best_device()).cloud.thinned(count)

    def gaussians(self, width: int, count: int) -> Gaussians:
        layer = start.object_layer(self.cloud(width, count), [frame.camera for frame in self.frames(width)])
        return Gaussians(*(values.to(best_device()) for values in start.assemble([layer], 3)[0]))


def median_seconds(work: Callable[[int], Any], repeats: int) -> float:
    """After one call that warms up."""
    times = []
    for index in range(repeats + 1):
        began = time.perf_counter()
        work(index)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def _our_trainer(bench: Bench, width: int, method: str, options: dict[str, Any]) -> Any:
    config = training.method_config(
        method, options | {"pipeline.enhancer.model": "none", "pipeline.model.street.traffic": False}
    )
    config.pipeline.datamanager.dataparser = StreetDataParserConfig(
        data=bench.scene, downscale_factor=bench.downscale(width)
    )
    return baselines.set_up(config, bench.folder)


def training_step(bench: Bench, width: int, count: int, repeats: int) -> Timing:
    """At full resolution, with every SH band, while statistics for growth are gathered."""
    gaussians = bench.gaussians(width, count)
    if bench.is_baseline:
        cloud = bench.cloud(width, count)
        trainer = baselines.stock_trainer(bench.resized_copy(width), bench.folder, 30_000, cloud, bench.rasterizer)
        for name, values in gaussians._asdict().items():
            trainer.pipeline.model.gauss_params[name].data.copy_(values)
    else:
        options = {f"pipeline.seed.{name}": value for name, value in vars(SEED).items()}
        trainer = _our_trainer(bench, width, "hybrid-gs", options | {"pipeline.model.street.road": False})
        model = trainer.pipeline.model
        recording = model.street.recording
        in_metres = transformed(gaussians, recording.to_nerfstudio.inverse())
        model.street.gaussians = in_metres._replace(means=in_metres.means.float())
        reach = start.distance_to_cameras(in_metres.means, cameras_of(recording.scene.train))
        ledger = Growth.initialize_state(torch.zeros_like(reach).byte(), reach, in_metres.features_dc)
        model.adopt(model.street, ledger, TrafficFit([]))
        for name, optimizer in trainer.optimizers.optimizers.items():
            optimizer.param_groups[0]["params"] = trainer.pipeline.get_param_groups()[name]
        model.config.rasterize_mode = "classic"
        for index in range(len(recording.scene.train)):
            trainer.pipeline.datamanager.train_dataset.photo(index)
    before, after = trainer.callbacks[-2:]

    def step(index: int) -> None:
        before.run_callback(10_001 + index)
        trainer.train_iteration(10_001 + index)
        after.run_callback(10_001 + index)

    return median_seconds(step, repeats), f"{len(gaussians.means):,} Gaussians"


@torch.no_grad()
def rendering(bench: Bench, width: int, count: int, repeats: int) -> Timing:
    gaussians, cameras = bench.gaussians(width, count), [frame.camera for frame in bench.frames(width)]
    theirs = baselines.baseline_rasterizer(bench.rasterizer)
    means, scales, quats, opacities, dc, rest = gaussians
    activated = means, quats, scales.exp(), opacities.sigmoid()[:, 0], torch.cat([dc[:, None], rest], dim=1)

    def render(index: int) -> None:
        camera = cameras[index * len(cameras) // (repeats + 1)]
        if bench.is_baseline:
            matrices = (means.new_tensor(matrix)[None] for matrix in (np.linalg.inv(camera.pose), camera.matrix))
            theirs(*activated, *matrices, *camera.size, sh_degree=3, packed=False)
        else:
            rasterize(gaussians, camera, Settings(3))

    return median_seconds(render, repeats), f"{len(means):,} Gaussians"


def time_to_quality(bench: Bench, width: int, method: str, steps: int, baseline_steps: int) -> Timing:
    """Ours counts seeding from an empty cache. The baseline's points are free: the scene's own, or else ours."""
    scene, to_world = read_scene(bench.scene, downscale_factor=bench.downscale(width)).normalised()
    if bench.is_baseline:
        is_given = method == "hybrid-gs-lite" and scene.cloud_files("given")
        cloud = scene_cloud(scene, to_world, "given") if is_given else bench.cloud(width, SEED.max_points)
        trainer = baselines.stock_trainer(
            bench.resized_copy(width), bench.folder, baseline_steps, cloud, bench.rasterizer
        )
        began = time.perf_counter()
    else:
        bench.empty_the_cache()
        began = time.perf_counter()
        trainer = _our_trainer(bench, width, method, {"max-num-iterations": steps})
    trainer.train()
    seconds, model, vgg = time.perf_counter() - began, trainer.pipeline.model.eval(), Perceptual("vgg", best_device())
    scores = []
    for frame in scene.targets[::8]:
        image = model.get_outputs_for_camera(to_nerfstudio_cameras([frame.camera]))["rgb"]
        scores.append(measure(image, images.to_tensor(frame.load().rgb, image.device), None, vgg)["score_vgg"])
    return seconds, f"scores {np.mean(scores):.3f}"


def difix(bench: Bench, width: int, height: int, precision: Precision, repeats: int) -> Timing:
    """Consecutive targets share a reference, so ours has its latent cached."""
    device = best_device()
    network, (render, reference) = (
        baselines.full_size_difix().to(device),
        torch.rand(2, height, width, 3, device=device),
    )
    if bench.is_baseline:
        return median_seconds(lambda _: baselines.plain_difix(network.eval(), render, reference), repeats), "float32"
    dtype = compute_dtype(precision, device)
    enhancer = network.for_inference(device, dtype)
    return median_seconds(lambda _: enhancer.enhance(View(render), [View(reference)]), repeats), str(dtype)[6:]


def help_text(bench: Bench, repeats: int) -> Timing:
    hide = "import importlib.metadata as m; real = m.entry_points; "
    hide += "m.entry_points = lambda **k: real(group='') if 'nerfstudio' in k.get('group', '') else real(**k); "
    program = hide * bench.is_baseline + "from nerfstudio.scripts.train import entrypoint; entrypoint()"
    command = [sys.executable, "-c", program, "--help"]
    return median_seconds(lambda _: subprocess.run(command, capture_output=True, check=True), repeats), ""


def seeding(bench: Bench, width: int, lite: bool) -> Timing:
    frames = bench.frames(width)
    bench.empty_the_cache()
    began = time.perf_counter()
    reconstruct(frames, lite_seed() if lite else SeedConfig(), best_device())
    return time.perf_counter() - began, f"{len(frames)} frames"
