"""A generated drive that is fitted in two real stretches."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import gymnasium
import numpy as np
import psutil
import pytest
import torch

from hgs_nerfstudio import Offset, PixelClass, Rig, RigCamera, Run
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.synthetic.capture import build_street, ensure_capture
from hgs_nerfstudio.synthetic.terrain import place
from tests.support.helpers import SMALL_OPTIONS, SMALL_STREET, flags, in_process, ns_train, psnr, wait_until
from tests.support.pretend_gpu import pretend_gpu

DRIVE = replace(SMALL_STREET, routes=("left",), frames=50, width=128, height=72, curve=0.0)
STEPS = 60


def kill_the_worker_on(folder):
    """Once it has begun to train."""
    wait_until(lambda: any(folder.rglob("nerfstudio_models/*.ckpt")), 400)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if str(folder / ".lock") in (file.path for file in process.open_files()):
                process.kill()
                return process.pid
    return None


def assert_shows_the_street_without_a_seam(run):
    truth, frames = build_street(DRIVE), run.moved(run.frames("train")[5:45], Offset(lateral=1))
    views = [run.render(frame, enhance=False) for frame in frames]
    stretches = [Run(path) for path in run.file.parents[1].glob("stretches/*/*/*/config.yml")]
    assert len(stretches) == 2
    for frame, view in list(zip(frames, views, strict=True))[::2]:
        real = truth.render(frame.camera).rgb
        assert psnr(view.rgb, real) > max(psnr(own.render(frame, False).rgb, real) for own in stretches) - 0.2
    too_bright = [(view.rgb - truth.render(f.camera).rgb)[-24:].mean() for f, view in zip(frames, views, strict=True)]
    assert np.abs(np.diff(too_bright)).max() < 0.02
    assert all((view.classes[-8:, 55:75] == PixelClass.ROAD).mean() > 0.9 for view in views)
    road = np.array([place(truth.terrain, along, 2.0) for along in range(8, 58, 2)])
    heights = run.street.ground.height_above(torch.from_numpy(run.street.recording.from_dataset.points(road)).float())
    assert heights.abs().max() < 0.15 and heights.diff().abs().max() < 0.05
    assert int((run.street.parts == Part.SKY).sum()) == 12_000


def assert_can_be_driven_to_its_end(run):
    env = gymnasium.make("HybridGS/Street-v0", run=run, rig=Rig({"front": RigCamera(size=(64, 36))}), step_seconds=0.5)
    env.reset()
    assert next(ending for _ in range(20) if (ending := env.step(np.zeros(2))[-1]["ending"])) == "arrived"


def test_stretches_on_ray_survive_a_killed_worker_and_open_as_one_street(cluster, tmp_path, capfd):
    ensure_capture(DRIVE, tmp_path / "scene")
    folder = tmp_path / "runs/scene/hybrid-gs-lite/run"
    options = SMALL_OPTIONS | {"data": tmp_path / "scene", "output-dir": tmp_path / "runs", "timestamp": "run"}
    options |= {"stretch-metres": 30, "max-num-iterations": STEPS, "steps-per-save": 5, "ray-address": cluster}
    with ThreadPoolExecutor(1) as pool:
        killed = pool.submit(kill_the_worker_on, folder / "stretches/2")
        ns_train(*flags(options))
    assert killed.result() is not None
    run = Run(folder)
    assert run.street.steps == STEPS
    assert [frame.time for frame in run.frames("train")] == pytest.approx(0.1 * np.arange(50), abs=1e-4)
    assert_shows_the_street_without_a_seam(run)
    assert_can_be_driven_to_its_end(run)

    capfd.readouterr()
    ns_train("--load-dir", folder)
    assert "2 of 2 jobs are finished already" in capfd.readouterr().err
    shutil.rmtree(folder / "stretches")
    frame = run.frames("train")[22]
    expected = run.render(frame, enhance=False).rgb
    assert np.array_equal(Run(folder).render(frame, enhance=False).rgb, expected)
    run.pack(tmp_path / "street.hgs")
    assert psnr(Run(tmp_path / "street.hgs").render(frame, enhance=False).rgb, expected) > 40
    with pretend_gpu():
        assert psnr(Run(folder).render(frame, enhance=False).rgb, expected) > 35

    stock = "--output-path", tmp_path / "stock", "--rendered-output-names", "rgb_raw", "--image-format", "png"
    in_process("ns-render", "dataset", "--load-config", folder / "config.yml", "--split", "train", *stock)
    assert psnr(images.read_rgb(sorted((tmp_path / "stock").rglob("*.png"))[22]) / 255, expected) > 35
