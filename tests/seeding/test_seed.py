from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.bundle import Observations
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.runtime.colmap import pycolmap
from hgs_nerfstudio.scene.clouds import read_cloud, write_ply
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.seeding import seed as seeding
from hgs_nerfstudio.seeding import sparse
from hgs_nerfstudio.seeding.adjustment import adjust_poses
from hgs_nerfstudio.seeding.config import SeedConfig
from hgs_nerfstudio.synthetic.capture import build_street
from tests.support.helpers import SMALL_STREET, hgs
from tests.support.layouts import save
from tests.support.pretend_gpu import pretend_gpu
from tests.support.real_gpu import CUDA

CONFIG, CPU = SeedConfig(max_features=800), torch.device("cpu")


@pytest.fixture(scope="module")
def frames(street):
    return read_scene(street).train


@pytest.fixture(scope="module")
def seed(frames):
    return seeding.reconstruct(frames, CONFIG, CPU)


@pytest.fixture(scope="module")
def true_depths(frames):
    return [build_street(SMALL_STREET).render(frame.camera).depth for frame in frames]


@pytest.mark.parametrize("device", ["cpu", CUDA], indirect=True)
def test_depth_maps_and_sky_match_the_ray_caster(frames, true_depths, device):
    seed = seeding.reconstruct(
        frames, replace(CONFIG, max_features=CONFIG.max_features + (device == "cuda")), torch.device(device)
    )
    found, truth = np.stack([values.float() for values in seed.inverse_depths.values()]), np.stack(true_depths)
    is_near = (truth > 0) & (truth < 40)
    is_solid = is_near & (found > 0)
    assert np.median(np.abs(1 / found[is_solid] / truth[is_solid] - 1)) < 0.03
    assert is_solid.sum() > 0.25 * is_near.sum()
    assert (truth[found == 0] == 0).mean() > 0.9
    assert (found[truth == 0] == 0).mean() > 0.5


def test_masked_traffic_gets_no_depth(frames, seed):
    hidden = [seed.inverse_depths[index][~frame.load().keep] for index, frame in enumerate(frames)]
    assert torch.cat(hidden).isnan().all()


def test_normals_on_the_road_point_up(seed):
    points, _, normals = seed.cloud
    on_road = (points[:, 1].abs() < 4) & (points[:, 2] < 0.6) & normals.any(1)
    assert normals[on_road, 2].median() > 0.8


def test_seeding_repeats_exactly_and_two_runs_share_a_cache(frames, seed, tmp_path, monkeypatch):
    monkeypatch.setenv("HGS_CACHE", str(tmp_path))
    with ThreadPoolExecutor(2) as pool:
        for again in pool.map(lambda _: seeding.reconstruct(frames, CONFIG, CPU), range(2)):
            assert torch.equal(again.cloud.points, seed.cloud.points)
    assert len(list(tmp_path.rglob("*.safetensors"))) == 1


def test_the_cache_follows_content_and_options_but_not_place_or_targets(frames, street_copy):
    def key(config=CONFIG):
        return seeding._cache_key(read_scene(street_copy).train, config, CPU)

    keys, scene = [key()], read_scene(street_copy)
    scene.targets[0].path.unlink()
    assert key() == keys[0] == seeding._cache_key(frames, CONFIG, CPU)
    keys.append(key(replace(CONFIG, points="sparse")))
    for path in (scene.train[1].path, scene.train[1].mask.path):
        save(path, np.zeros((108, 192), np.uint8))
        keys.append(key())
    model = street_copy / "clip_0/sparse/0/images.txt"
    model.write_text(model.read_text().replace("1 0.", "1 0.0", 1))
    assert len({*keys, key()}) == 5


def test_patchmatch_runs_on_our_pretend_card_alone_and_keeps_its_progress(frames, true_depths, seed, monkeypatch):
    """The CUDA call itself is stood in for by exact depths, written where and how COLMAP writes them."""
    made, cards, match = [], [], sparse.match

    def patch_match_stereo(workspace, options):
        cards.append(pycolmap.PatchMatchOptions(options).gpu_index)
        for name in (workspace / "stereo/fusion.cfg").read_text().split():
            depth, path = (
                true_depths[int(name.partition(".")[0])],
                workspace / f"stereo/depth_maps/{name}.geometric.bin",
            )
            content = f"{depth.shape[1]}&{depth.shape[0]}&1&".encode() + depth.astype("<f4").tobytes()
            if not path.exists():
                made.append(name)
                path.write_bytes(content[:500] if len(made) == 5 else content)
                if len(made) == 5:
                    raise KeyboardInterrupt

    monkeypatch.setattr(pycolmap, "has_cuda", True)
    monkeypatch.setattr(pycolmap, "patch_match_stereo", patch_match_stereo)
    monkeypatch.setattr(sparse, "match", lambda *args: cards.append(args[-1]) or match(*args[:-1], None))
    assert torch.equal(seeding.reconstruct(frames, CONFIG, CPU).cloud.points, seed.cloud.points)
    with pretend_gpu():
        with pytest.raises(KeyboardInterrupt):
            seeding.reconstruct(frames, CONFIG, torch.device("cuda:1"))
        found = seeding.reconstruct(frames, CONFIG, torch.device("cuda:1")).inverse_depths[5].float().numpy()
    assert cards == ["1"] * 4
    assert (len(made), len(set(made))) == (13, 12)
    assert (found > 0).mean() > 0.4
    np.testing.assert_allclose(1 / found[found > 0], true_depths[5][found > 0], rtol=2e-3)


def test_an_empty_fusion_names_the_way_out(frames, monkeypatch):
    monkeypatch.setattr("hgs_nerfstudio.seeding.fusion.TOLERANCE", 0)
    with pytest.raises(HgsError, match=r"agree on only 0 points.*sparse"):
        seeding.reconstruct(frames[:5], CONFIG, CPU)


def test_hgs_seed_writes_each_kind_in_the_datasets_frame(street_copy, tmp_path):
    own = np.random.default_rng(0).uniform(0, 30, (100, 3))
    for kind, name in (("given", "visual_points.ply"), ("lidar", "merged_lidar_pcd.ply")):
        write_ply(street_copy / "clip_0/sparse/0" / name, {"x y z": own + len(kind + name)})
        hgs("seed", "--data", street_copy, "--points", kind, "--output", tmp_path / f"{kind}.ply")
        np.testing.assert_allclose(read_cloud(tmp_path / f"{kind}.ply")[0], own + len(kind + name), atol=1e-4)
    hgs("seed", "--data", street_copy, "--points", "sparse", "--lite", "--output", tmp_path / "sparse.ply")
    points = torch.from_numpy(read_cloud(tmp_path / "sparse.ply")[0])
    camera = read_scene(street_copy).train[6].camera
    truth, depth, inside = camera.look_up(torch.from_numpy(build_street(SMALL_STREET).render(camera).depth), points)
    assert (depth / truth - 1)[inside].abs().median() < 0.1


def test_adjustment_removes_jitter_and_leaves_good_poses_alone(frames):
    rng, cameras = np.random.default_rng(0), [frame.camera.resized(960, 540) for frame in frames]
    points = rng.uniform([18, -8, 0], [45, 14, 5], (300, 3))
    pixels = np.concatenate([camera.project(torch.from_numpy(points))[0] for camera in cameras])
    seen = Observations(
        np.arange(12).repeat(300), np.tile(np.arange(300), 12), pixels + rng.normal(0, 0.2, pixels.shape)
    )
    assert adjust_poses(cameras, points, seen) is None
    jitters = [
        pose_from(Rotation.from_rotvec(rng.normal(0, 1e-3, 3)).as_matrix(), rng.normal(0, 0.05, 3)) for _ in cameras
    ]
    shaken = [camera.at(camera.pose @ jitter) for camera, jitter in zip(cameras, jitters, strict=True)]
    truth = np.stack([camera.position for camera in cameras])
    before, after = (
        np.diff([c.position for c in x] - truth, axis=0).std() for x in (shaken, adjust_poses(shaken, points, seen))
    )
    assert after < 0.2 * before
