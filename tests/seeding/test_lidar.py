import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.scene.frame import Mask
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.scene.sweeps import FloatRows
from hgs_nerfstudio.seeding import seed as seeding
from hgs_nerfstudio.seeding.config import SeedConfig
from hgs_nerfstudio.seeding.lidar import Lidar
from hgs_nerfstudio.seeding.lidar_maps import joined, lidar_map
from hgs_nerfstudio.seeding.scan_matching import matched_to_sweeps
from hgs_nerfstudio.survey.courses import courses_of
from hgs_nerfstudio.survey.ground_search import find_ground
from hgs_nerfstudio.survey.survey import keyframes_of
from hgs_nerfstudio.synthetic.terrain import place
from tests.support import datasets
from tests.support.drive import TRUTH, drive, solids_with
from tests.support.layouts import save

CPU, CONFIG = torch.device("cpu"), SeedConfig(max_features=800)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """In nuScenes' layout, whose world is the street's own."""
    return datasets.nuscenes(tmp_path_factory.mktemp("drive"), {"scene-1": drive()})


@pytest.fixture(scope="module")
def scene(folder):
    return read_scene(folder, ["CAM_FRONT"], ["CAM_FRONT"])


def true_inverse_depth(instant):
    """By the ray caster, with the moving van taken away."""
    truth = TRUTH.sample(instant.cameras[0], solids_with({"parked": instant.boxes["parked"]})).depth
    with np.errstate(divide="ignore"):
        return (1 / truth).reshape(108, 2, 192, 2).mean((1, 3))


def depth_errors(inverse_depth, instant):
    return np.abs(inverse_depth.float().numpy() / true_inverse_depth(instant) - 1)


@pytest.mark.parametrize("marked_by", ["tracks", "masks"])
def test_a_lidar_map_is_the_street_without_what_moves(scene, tmp_path, marked_by):
    frame, instant, lidar = scene.train[2], drive()[2], Lidar.of(scene)
    assert np.isfinite(lidar_map(frame, replace(lidar, tracks=[])).inverse_depth.numpy()[instant.moving]).mean() > 0.5
    if marked_by == "masks":
        save(tmp_path / "mask.png", instant.moving)
        frame, lidar = replace(frame, mask=Mask(tmp_path / "mask.png", True)), replace(lidar, tracks=[])
    errors = depth_errors(lidar_map(frame, lidar).inverse_depth, instant)
    assert np.isfinite(errors).mean() > 0.35
    assert np.nanmedian(errors) < 0.002
    assert not (errors[instant.moving] > 0.1).any()


def test_a_frame_with_no_sweep_has_an_empty_map(scene):
    found = lidar_map(scene.targets[0], Lidar.of(scene))
    assert (found.inverse_depth.isnan().all(), found.nearest.isnan().all(), len(found.points)) == (True, True, 0)


def test_what_other_sweeps_pass_through_is_dropped(scene):
    """The last frame has no sweep, and its stereo is true but for a wall in the lane."""
    frames, instant, wall = [*scene.train, *scene.targets], drive()[4], np.s_[52:62, 90:104]
    scanned = [lidar_map(frame, Lidar.of(scene)) for frame in frames]
    true = true_inverse_depth(instant)
    stereo = [torch.from_numpy(np.where(np.isfinite(true), true, np.nan)).half() for _ in frames]
    is_real = stereo[-1].isfinite()
    stereo[-1][wall], is_real[wall] = 1 / 7, False
    is_kept = joined([frame.camera for frame in frames], stereo, scanned, CPU)[-1].isfinite()
    assert not is_kept[wall].any()
    assert is_kept[is_real].float().mean() > 0.99


def drifted(scene, drift):
    """As a GPS that gains so many metres a second would place the frames and the sweeps."""

    def shifted(pose, time):
        return pose_from(pose[:3, :3], pose[:3, 3] + np.array(drift) * (time - scene.train[0].timestamp))

    frames = [frame.seen_by(frame.camera.at(shifted(frame.camera.pose, frame.timestamp))) for frame in scene.train]
    return frames, [replace(sweep, pose=shifted(sweep.pose, sweep.timestamp)) for sweep in scene.training_sweeps]


def path_error(frames, truth):
    return np.std([a.camera.position - b.camera.position for a, b in zip(frames, truth, strict=True)], axis=0).max()


@settings(max_examples=3)
@given(drift=st.tuples(st.sampled_from([-1.0, 0.7]), st.floats(-0.6, 0.6), st.floats(-0.6, 0.6)))
def test_matching_sweeps_undoes_drift(scene, drift):
    frames, sweeps = drifted(scene, drift)
    assert path_error(frames, scene.train) > 0.2
    assert path_error(matched_to_sweeps(frames, Lidar(sweeps, scene.tracks)), scene.train) < 0.03


def test_good_poses_are_kept(scene):
    assert matched_to_sweeps(scene.train, Lidar.of(scene)) == scene.train


def test_a_bare_road_corrects_height_alone(scene, tmp_path):
    """Each sweep of it looks the same, which must not be taken for standing still."""
    frames, sweeps = drifted(scene, [0, 0, 0.8])
    around = np.mgrid[-15:15:0.3, -15:15:0.3].reshape(2, -1).T
    for index, (sweep, true) in enumerate(zip(sweeps, scene.training_sweeps, strict=True)):
        road = np.c_[around, np.full(len(around), -true.position[2])]
        (road @ sweep.pose[:3, :3]).astype("<f4").tofile(tmp_path / f"{index}.bin")
        sweeps[index] = replace(sweep, returns=FloatRows(tmp_path / f"{index}.bin", 3))
    assert path_error(matched_to_sweeps(frames, Lidar(sweeps, [])), scene.train) < 0.01


def test_lidar_betters_stereo_and_the_ground(scene):
    def errors(config):
        seed = seeding.seed_points(scene, config, CPU, own_cloud=None)
        road = np.array([place(TRUTH.terrain, along, left, 0) for along in range(8, 24) for left in (-2, 0, 2)])
        heights = find_ground(keyframes_of(scene.train, seed), seed, courses_of(scene.train)).height_above(
            torch.from_numpy(road).float()
        )
        return depth_errors(seed.inverse_depths[2], drive()[2]), heights.abs().max()

    (both, ground), (stereo, _) = errors(CONFIG), errors(replace(CONFIG, lidar=False))
    assert np.nanmedian(both) < 0.3 * np.nanmedian(stereo)
    assert np.isfinite(both[:25]).sum() > 0.8 * np.isfinite(stereo[:25]).sum() > 100, "stereo stays above the beams"
    assert ground < 0.03


def test_the_cache_follows_the_sweeps_that_train_and_no_others(folder, tmp_path):
    folder = shutil.copytree(folder, tmp_path / "copy")

    def key(**changes):
        scene = replace(read_scene(folder, ["CAM_FRONT"], ["CAM_FRONT"]), **changes)
        return seeding._cache_key(scene.train, CONFIG, CPU, Lidar.of(scene))

    files, first = sorted(folder.glob("samples/LIDAR_TOP/*")), key()
    files[4].write_bytes(b"held out")
    assert key() == first
    others = [key(tracks=[]), key(sweeps=[])]
    files[3].write_bytes(b"")
    assert len({first, *others, key()}) == 4
