import shutil

import numpy as np
import pytest
import torch
from nuscenes.nuscenes import NuScenes
from nuscenes.utils.geometry_utils import view_points

from hgs_nerfstudio.batch.fits import read_dataset
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.scene.reader import read_scene
from tests.support import datasets
from tests.support.drive import assert_is_the_drive, drive

SENSORS = "CAM_FRONT", "CAM_FRONT_RIGHT"


@pytest.fixture
def instants():
    return drive(6, 48, 28)


@pytest.fixture
def dataset(tmp_path, instants):
    return datasets.nuscenes(tmp_path / "nuscenes", {"scene-0001": instants[:3], "scene-0002": instants[3:]}, 2)


def test_boxes_and_lidar_project_as_by_the_devkit(dataset):
    scene, devkit = read_scene(dataset, name="scene-0002"), NuScenes("v1.0-mini", str(dataset), verbose=False)
    frame, sample = scene.train[-1], devkit.sample[-1]

    def pixels(points):
        return frame.camera.project(torch.from_numpy(points))[0].numpy() - 0.5

    _, boxes, matrix = devkit.get_sample_data(sample["data"][frame.sensor])
    for track, box in zip(scene.tracks, boxes, strict=True):
        ours, theirs = pixels(track.box_at(frame.timestamp).corners()), view_points(box.corners(), matrix, True)[:2].T
        assert np.linalg.norm(ours[:, None] - theirs, axis=2).min(0).max() < 1e-6
    theirs = devkit.explorer.map_pointcloud_to_image(sample["data"]["LIDAR_TOP"], sample["data"][frame.sensor])[0][:2].T
    assert len(theirs) > 100
    assert np.linalg.norm(pixels(scene.sweeps[-1].points())[:, None] - theirs, axis=2).min(0).max() < 1e-3


def test_frames_between_labels_count_and_maps_are_not_needed(dataset, instants):
    shutil.rmtree(dataset / "maps")
    assert_is_the_drive(read_scene(dataset, name="scene-0002"), instants[3:], SENSORS)
    assert_is_the_drive(read_scene(dataset / "v1.0-mini", name="scene-0001"), instants[:3], SENSORS)


def test_the_key_frames_alone_serve(dataset, instants, capsys):
    shutil.rmtree(dataset / "sweeps")
    assert_is_the_drive(read_scene(dataset, name="scene-0001"), instants[:3:2], SENSORS)
    assert "2 of 6 pictures" in capsys.readouterr().err


def test_lyfts_folders_have_a_prefix(tmp_path, instants):
    datasets.nuscenes(tmp_path, {"host-a101": instants})
    (tmp_path / "v1.0-mini").rename(tmp_path / "train_data")
    (tmp_path / "samples").rename(tmp_path / "train_samples")
    scene = read_scene(tmp_path)
    assert_is_the_drive(scene, instants, SENSORS)
    assert all(frame.path.is_file() for frame in scene.train)


def test_many_scenes_are_listed(dataset):
    with pytest.raises(HgsError, match=r"holds 2 scenes: scene-0001, scene-0002\. Name one"):
        read_scene(dataset)
    with pytest.raises(HgsError, match=r"no scene called scene-3.* scene-0001, scene-0002"):
        read_scene(dataset, name="scene-3")
    found = {name: scene.train[0].traversal for name, _, scene in read_dataset(dataset, 1, {})}
    assert found == {"scene-0001": "scene-0001", "scene-0002": "scene-0002"}


def test_a_table_that_is_cut_off_is_named(dataset):
    read_scene(dataset, name="scene-0001")
    (dataset / "v1.0-mini/ego_pose.json").write_text('[{"token"')
    with pytest.raises(HgsError, match=r"ego_pose\.json .* Unpack"):
        read_scene(dataset, name="scene-0001")
