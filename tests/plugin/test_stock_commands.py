"""nerfstudio's own commands and dataparsers, on our runs."""

import json
import shutil
import sys
from ctypes.util import find_library

import av
import numpy as np
import pytest
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
from nerfstudio.scripts.eval import ComputePSNR
from nerfstudio.scripts.render import DatasetRender, RenderCameraPath, RenderInterpolated

from hgs_nerfstudio.imaging import images, perceptual
from hgs_nerfstudio.raster import Settings, rasterize
from hgs_nerfstudio.run import Run
from tests.support.gaussians import read_splat_ply
from tests.support.helpers import call, files_below, hgs, needs_program, ns_train, psnr, small_config
from tests.support.trainers import prepared


def test_ns_train_lists_our_options():
    assert "street-data" in call("ns-train", "hybrid-gs-lite", "--help").stdout


def test_ns_render_dataset_enhances_targets_that_have_no_photograph(trained, run, street, street_copy, tmp_path):
    shutil.rmtree(street_copy / "clip_2")
    shutil.rmtree(street_copy / "clip_1/images")
    DatasetRender(trained, tmp_path, image_format="png", data=street_copy).main()
    frame = run.frames()[4]
    rendering, name = run.render(frame.camera), frame.path.relative_to(street).with_suffix(".png")
    assert np.abs(rendering.rgb - rendering.rgb_raw).mean() > 0.002
    for output, expected in (("rgb", rendering.rgb), ("rgb_raw", rendering.rgb_raw)):
        assert psnr(images.read_rgb(tmp_path / "test" / output / name) / 255, expected) > 45


@needs_program("ffmpeg")
def test_ns_render_follows_our_saved_path_and_interpolates(trained, tmp_path):
    path = tmp_path / "path.json"
    hgs(
        "render",
        "--load-config",
        trained,
        "--split",
        "train",
        "--lateral",
        2,
        "--output",
        tmp_path / "ours",
        "--camera-path",
        path,
    )
    RenderCameraPath(
        trained, tmp_path / "stock", camera_path_filename=path, output_format="images", image_format="png"
    ).main()
    ours, stock = (tmp_path / name / files_below(tmp_path / name)[7] for name in ("ours", "stock"))
    assert psnr(images.read_rgb(ours) / 255, images.read_rgb(stock) / 255) > 45
    RenderInterpolated(trained, tmp_path / "a.mp4", pose_source="train", interpolation_steps=2).main()
    with av.open(str(tmp_path / "a.mp4")) as video:
        assert video.streams.video[0].frames == 22


def test_ns_eval_masks_and_does_without_lpips(trained, run, tmp_path, monkeypatch, capsys):
    def offline(network):
        raise ConnectionError("no network")

    monkeypatch.setattr(perceptual, "_imagenet_weights", offline)
    ComputePSNR(trained, tmp_path / "scores.json").main()
    results = json.loads((tmp_path / "scores.json").read_text())["results"]
    assert "LPIPS is left out" in capsys.readouterr().err
    assert not any("lpips" in name for name in results)
    expected = [psnr(run.render(f.camera).rgb, f.load().rgb / 255, f.load().keep) for f in run.frames()]
    assert results["psnr"] == pytest.approx(np.mean(expected), abs=0.01)


@pytest.mark.skipif(
    sys.platform == "linux" and not all(map(find_library, ["GL", "EGL", "usb-1.0"])), reason="needs open3d's libraries"
)
def test_ns_export_writes_a_standard_ply_with_the_road_and_sky(trained, run, tmp_path):
    call("ns-export", "gaussian-splat", "--load-config", trained, "--output-dir", tmp_path)
    frame = run.frames()[15]
    # As most viewers draw it, without antialiasing.
    stored = json.loads(trained.with_name("dataparser_transforms.json").read_text())
    pose = np.vstack([stored["transform"], [0, 0, 0, 1]]) @ frame.camera.pose
    pose[:3, 3] *= stored["scale"]
    raster = rasterize(read_splat_ply(tmp_path / "splat.ply"), frame.camera.at(pose), Settings(1))
    assert raster.alpha.min() > 0.9
    assert psnr(raster.rgb.clamp(0, 1), run.render(frame.camera).rgb_raw) > 22


def test_a_stock_dataparser_with_distortion_and_mixed_sizes(run, street, tmp_path):
    frames = []
    for index, frame in enumerate(run.frames("train")):
        camera = frame.camera.shrunk(1 + index % 2 / 3)
        images.write_image(tmp_path / f"images/{index:02d}.png", frame.seen_by(camera).load().rgb)
        lens = {
            "fl_x": camera.fx,
            "fl_y": camera.fy,
            "cx": camera.cx,
            "cy": camera.cy,
            "w": camera.width,
            "h": camera.height,
        }
        frames.append(
            {"file_path": f"images/{index:02d}.png", "transform_matrix": (camera.pose * [1, -1, -1, 1]).tolist()} | lens
        )
    (tmp_path / "transforms.json").write_text(json.dumps({"k1": 1e-3, "frames": frames}))
    trainer = prepared(small_config(80), street, tmp_path / "out", NerfstudioDataParserConfig(data=tmp_path))
    trainer.train()
    stock = Run(trainer.base_dir)
    assert stock.metres_per_unit == pytest.approx(1, abs=0.1)
    (held_out,) = stock.frames()
    truth = run.frames("train")[int(held_out.stem)]
    np.testing.assert_allclose(held_out.camera.pose, truth.camera.pose, atol=1e-4)
    assert psnr(stock.render(truth.camera).rgb, truth.load().rgb / 255, truth.load().keep) > 18
    DatasetRender(
        trainer.base_dir / "config.yml", tmp_path / "stock", split="train", rendered_output_names=["rgb"]
    ).main()
    assert len(files_below(tmp_path / "stock")) == 11
    ns_train("--load-dir", trainer.base_dir, "--max-num-iterations", 82)
    assert Run(trainer.base_dir).file.name == "step-000000081.ckpt"


def test_ns_render_shrinks_and_does_not_look_for_the_step_that_a_run_was_branched_from(trained, tmp_path):
    ns_train("--load-dir", trained.parent, "--load-step", 299, "--max-num-iterations", 301, "--output-dir", tmp_path)
    (config,) = tmp_path.rglob("config.yml")
    DatasetRender(config, tmp_path / "out", rendered_output_names=["rgb_raw"], downscale_factor=2).main()
    assert images.read_rgb(next((tmp_path / "out").rglob("*.jpg"))).shape == (54, 96, 3)
