import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.scene.reader import read_scene
from tests.support import datasets
from tests.support.drive import START, assert_is_the_drive, drive, turned
from tests.support.helpers import snapshot

RAW, ODOMETRY = ("image_02", "image_03"), ("image_2", "image_3")
# Left as they were measured, returns would be 0.17 m out.
UNSKEWED = 0.025


@pytest.fixture
def instants():
    return drive(4, 48, 28)


@pytest.fixture
def raw(tmp_path, instants):
    return datasets.kitti_raw(tmp_path, instants)


@pytest.fixture
def sequence(tmp_path, instants):
    return datasets.kitti_odometry(tmp_path, instants)


def rewrite(path, change):
    path.write_bytes(change(path.read_text()).encode())


@settings(max_examples=8)
@given(latitude=st.floats(-60, 60), heading=st.floats(-180, 180))
def test_a_raw_drive_is_the_same_anywhere_on_earth(tmp_path_factory, latitude, heading):
    instants, turn = drive(4, 48, 28), turned([0, 0, 0], 0, 0, heading)
    elsewhere = [
        x._replace(
            vehicle=turn @ x.vehicle,
            points=x.points @ turn[:3, :3].T,
            boxes={name: turn @ pose for name, pose in x.boxes.items()},
        )
        for x in instants
    ]
    scene = read_scene(datasets.kitti_raw(tmp_path_factory.mktemp("kitti"), elsewhere, latitude))
    assert_is_the_drive(scene, instants, RAW, lidar_metres=UNSKEWED)
    np.testing.assert_allclose(
        scene.train[0].camera.rotation, turn[:3, :3] @ instants[0].cameras[0].rotation, atol=1e-6
    )


def test_a_raw_drive_as_users_keep_it(raw, instants, tmp_path):
    for path in raw.parent.glob("calib_*"):
        rewrite(path.rename(raw / path.name), lambda text: "\ufeff" + text.replace("\n", "\r\n"))
    for path in raw.glob("image_03/data/*.png"):
        Image.open(path).resize((96, 56)).save(path.with_suffix(".jpg"))
        path.unlink()
    for path in raw.glob("*/timestamps.txt"):
        rewrite(path, lambda text: text.replace("\n", "\n\n"))
    (raw / "image_03/timestamps.txt").unlink()
    (raw / "image_02/data/._0000000001.png").write_text("macOS")
    before = snapshot(tmp_path)
    scene = read_scene(tmp_path)
    assert scene.train[-1].camera.size == (96, 56)
    assert_is_the_drive(scene.mapped(lambda frame: frame.at_size((48, 28))), instants, RAW, lidar_metres=UNSKEWED)
    assert np.array_equal(scene.train[1].load().rgb, instants[1].pictures[0])
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("trims_times", [False, True])
def test_frames_keep_their_own_numbers_when_others_are_gone(raw, instants, trims_times):
    for path in raw.glob("*/data/0000000000.*"):
        path.unlink()
    for path in raw.glob("*/timestamps.txt") if trims_times else ():
        rewrite(path, lambda text: text.partition("\n")[2])
    assert_is_the_drive(read_scene(raw), instants[1:], RAW, lidar_metres=UNSKEWED)
    (raw / "velodyne_points/data/0000000002.bin").unlink()
    assert [round(sweep.timestamp - START, 3) for sweep in read_scene(raw).sweeps] == [0.1, 0.3]


def test_grey_cameras_train_only_without_colour(sequence):
    shutil.copytree(sequence / "image_2", sequence / "image_0")
    rewrite(sequence / "calib.txt", lambda text: text + "P0" + text.split("P2")[1].partition("\n")[0])
    assert {frame.sensor for frame in read_scene(sequence).train} == set(ODOMETRY)
    for sensor in ODOMETRY:
        shutil.rmtree(sequence / sensor)
    assert {frame.sensor for frame in read_scene(sequence).train} == {"image_0"}


def test_an_odometry_sequence_whose_text_files_cover_more(sequence, instants, tmp_path):
    for path in sequence.glob("*/000003.*"):
        path.unlink()
    (sequence.parent / "05").mkdir()
    shutil.copy(sequence / "calib.txt", sequence.parent / "05")
    assert_is_the_drive(read_scene(tmp_path), instants[:3], ODOMETRY, start=0, has_tracks=False)


def test_missing_parts_of_a_sequence_are_named(sequence, capsys):
    (sequence / "times.txt").unlink()
    rewrite(sequence / "calib.txt", lambda text: text.partition("Tr")[0])
    (sequence / "../../poses/04.txt").rename(sequence / "poses.txt")
    scene, said = read_scene(sequence), capsys.readouterr().err
    assert (len(scene.train), scene.train[2].timestamp, scene.sweeps) == (8, pytest.approx(0.2), [])
    assert "times.txt is missing" in said
    assert "calib.txt has no Tr" in said


def test_one_of_several_drives_is_chosen_by_name(raw, tmp_path):
    other = shutil.copytree(raw, raw.with_name("2011_09_26_drive_0002_sync"))
    with pytest.raises(HgsError, match=f"holds 2 scenes: {raw.name}, {other.name}.*--scene-name"):
        read_scene(tmp_path)
    assert read_scene(tmp_path, name=other.name).root == other


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def shrink(folder):
    for path in folder.iterdir():
        Image.open(path).resize((24, 14)).save(path)


@pytest.mark.parametrize(
    ("layout", "name", "harm", "message"),
    [
        ("raw", "../calib_imu_to_velo.txt", remove, "calib_imu_to_velo.txt is missing. Download the calibration"),
        ("raw", "../calib_cam_to_cam.txt", cut, "calib_cam_to_cam.txt .* is not .* finite numbers"),
        ("raw", "oxts", remove, "oxts/data holds no GPS fixes"),
        ("raw", "oxts/data/0000000001.txt", cut, "0000000001.txt .* not 30 finite numbers"),
        ("raw", "image_02/timestamps.txt", cut, "image_02/timestamps.txt"),
        ("raw", "tracklet_labels.xml", cut, "tracklet_labels.xml .* delete it"),
        ("raw", "velodyne_points/data/0000000000.bin", cut, "0000000000.bin .* not whole rows"),
        ("sequence", "../../poses", remove, "poses/04.txt is missing.* a download of their own"),
        ("sequence", "../../poses/04.txt", cut, "poses/04.txt .*line 3 is not 12"),
        ("sequence", "calib.txt", remove, "calib.txt is missing"),
        ("sequence", "times.txt", lambda path: path.write_text("0\n"), "times.txt .* frames 0 to 3"),
        ("sequence", "image_2", shrink, "000000.png is 24×14.* at their own size"),
    ],
)
def test_a_fault_names_its_file(request, layout, name, harm, message):
    root = request.getfixturevalue(layout)
    harm(root / name)
    with pytest.raises(HgsError, match=message):
        read_scene(root).sweeps[0].points()
