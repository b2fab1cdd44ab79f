"""There is one world: adjusted poses belong to frames, and every camera is drawn from exactly its own pose."""

import numpy as np
import pytest
import torch
from nerfstudio.scripts.render import DatasetRender

from hgs_nerfstudio import Offset, Run
from hgs_nerfstudio.batch import training
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.geometry.world import scaling
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.raster import Settings, rasterize
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.street.recording import Recording
from tests.support import layouts
from tests.support.cameras import as_frames, drive
from tests.support.gaussians import read_splat_ply
from tests.support.helpers import hgs, psnr, small_config


def test_adjustments_reach_the_frames_of_the_same_vehicle_and_no_others():
    train, beside, other_lane = (
        as_frames(drive(5, aside), [f"{aside}/{i}" for i in range(5)]) for aside in (0, 0.3, 3)
    )
    adjusted = np.stack([frame.camera.pose for frame in train])
    adjusted[2, 2, 3] += 0.1
    given = Recording.of(Scene(None, "", train, [beside[2], other_lane[2]]), scaling(1), 1)
    recording = given.adjusted(list(range(5)), adjusted)
    shifts = [frame.camera.position[2] - 2 for frame in (recording.scene.train[2], *recording.scene.targets)]
    assert shifts == pytest.approx([0.1, 0.1, 0], abs=0.003)
    assert "at most by 10.0 cm and 0.00°" in str(recording.adjustment)


def test_every_render_is_from_its_stated_pose(street, tmp_path, capsys):
    rng, true = np.random.default_rng(0), read_scene(street).train
    shaken = [
        f.seen_by(f.camera.at(pose_from(np.eye(3), rng.normal(0, [0.2, 0.02, 0.02])) @ f.camera.pose)) for f in true
    ]
    config = small_config(30, pipeline__enhancer__model="none", pipeline__model__street__exposure=False)
    with pytest.MonkeyPatch.context() as patch:
        # Pictures this small show too little jitter to be worth mending.
        patch.setattr("hgs_nerfstudio.seeding.adjustment.WORTHWHILE", 0)
        path = training.train(config, SceneOptions(layouts.write_frames(tmp_path / "scene", shaken)), tmp_path)
    run = Run(path)
    moves = [
        np.linalg.norm(a.camera.position - b.camera.position) for a, b in zip(run.frames("train"), shaken, strict=True)
    ]
    assert max(moves) > 0.05
    assert f"at most by {100 * max(moves):.1f} cm" in capsys.readouterr().err

    hgs("export", "--load-config", path, "--output", tmp_path / "a.ply")
    change = "--split", "train", "--lateral", 3, "--lane-change", 12
    hgs("render", "--load-config", path, *change, "--scene", "--output", tmp_path / "out")
    stated = read_scene(tmp_path / "out").train
    moved = run.moved(run.frames("train"), Offset(lateral=3, lane_change=12))
    np.testing.assert_allclose(*([frame.camera.pose for frame in x] for x in (stated, moved)), atol=1e-9)
    for frame in stated:
        raster = rasterize(read_splat_ply(tmp_path / "a.ply"), frame.camera, Settings(1, 0.2, antialiased=True))
        assert (
            psnr(torch.addcmul(raster.rgb, 1 - raster.alpha, torch.tensor(0.5)).clamp(0, 1), frame.load().rgb / 255)
            > 50
        )

    DatasetRender(path, tmp_path / "stock", split="train", image_format="png", rendered_output_names=["rgb"]).main()
    stock = images.read_rgb(tmp_path / f"stock/train/rgb/{np.argmax(moves):03d}.png")
    assert psnr(stock / 255, run.render(run.frames("train")[np.argmax(moves)].camera).rgb) > 45
