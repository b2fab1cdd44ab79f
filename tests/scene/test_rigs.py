"""Each frame's sensor, time and vehicle, however a rig's frames are named."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from hgs_nerfstudio import Offset
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.scene.frame import series_of
from hgs_nerfstudio.scene.pose_faults import kinks, wild_frames
from hgs_nerfstudio.synthetic.capture import EUVS_FRAME, shots
from hgs_nerfstudio.synthetic.terrain import Terrain
from tests.support.cameras import LENS, as_frames, drive
from tests.support.helpers import SMALL_STREET
from tests.support.truth import OFFSETS

YAWS, PLACES = (0.0, 80.0, 180.0, -80.0), ("front", "right", "back", "left")
NAMINGS = {
    "instant, then camera": lambda number, channel: f"{number:03d}_{channel}.jpg",
    "camera, then instant": lambda number, channel: f"{channel}_{number}.jpg",
    "a folder a camera": lambda number, channel: f"cam{channel}/{2 * number:06d}.png",
    "a folder an instant": lambda number, channel: f"{number}/{PLACES[channel]}.png",
    "microseconds": lambda number, channel: (
        f"n015-2018__CAM_{PLACES[channel]}__{1532402927612460 + 10**5 * number}.jpg"
    ),
    "numbered in turn": lambda number, channel: f"frame_{4 * number + channel + 1:05d}.jpg",
    "numbered camera by camera": lambda number, channel: f"frame_{8 * channel + number + 1:05d}.jpg",
}


def rig_shots(yaws, count=40, curve=0.0):
    return list(shots(replace(SMALL_STREET, routes=("left",), camera_yaws=yaws, frames=count), Terrain(curve=curve)))


def vehicle_at(metres, curve=0.02):
    """On a circle, with z up."""
    angle = curve * metres
    ahead, right = np.array([np.cos(angle), np.sin(angle), 0]), np.array([np.sin(angle), -np.cos(angle), 0])
    return pose_from(np.stack([right, [0, 0, -1], ahead], axis=1), right / curve)


def mount(yaw):
    turn = Rotation.from_euler("y", yaw, degrees=True).as_matrix()
    return pose_from(turn, turn[:, 2] - [0, 0, 1])


def expected_pose(vehicle, camera_pose, lateral, yaw):
    change = pose_from(Rotation.from_euler("y", yaw, degrees=True).as_matrix(), np.array([lateral, 0, 0]))
    return vehicle @ change @ np.linalg.inv(vehicle) @ camera_pose


@pytest.mark.parametrize("offset", OFFSETS)
def test_a_rig_moves_as_one_body_in_a_tilted_world_that_is_not_metric(offset):
    shift, turn = OFFSETS[offset]
    turn, taken = Rotation.from_rotvec(turn, degrees=True).as_matrix(), rig_shots((-60.0, 0.0, 60.0))
    names = [f"{shot.channel}_{shot.number}.png" for shot in taken]
    frames = as_frames([EUVS_FRAME.camera(shot.camera) for shot in taken], names, metres_per_unit=None)
    for frame, shot in list(zip(frames, taken, strict=True))[30:33]:
        pivot = np.array([12.0, 3.2, 1.7])
        expected = pose_from(turn @ shot.camera.rotation, pivot + shift + turn @ (shot.camera.position - pivot))
        moved = frame.transformed(EUVS_FRAME.inverse()).moved(offset)
        np.testing.assert_allclose(moved.camera.pose, expected, atol=1e-6)


@pytest.mark.parametrize("labels", ["none", "one for all", "one for each image"])
@pytest.mark.parametrize("naming", NAMINGS)
def test_a_rig_is_found_whatever_its_names(naming, labels):
    instants = [(number, channel) for number in range(8) for channel in range(4)]
    cameras = [LENS.at(vehicle_at(1.2 * number) @ mount(YAWS[channel])) for number, channel in instants]
    label = {"none": [""] * 32, "one for all": ["camera_1"] * 32, "one for each image": list(map(str, range(32)))}[
        labels
    ]
    frames = as_frames(cameras, [NAMINGS[naming](*instant) for instant in instants], label=label)
    assert sorted(map(len, series_of(frames).values())) == [8] * 4
    for frame, (number, _) in zip(frames, instants, strict=True):
        assert frame.timestamp - frames[0].timestamp == pytest.approx(0.1 * number, abs=1e-6)
        assert frame.vehicle.travelled == pytest.approx(1.2 * number, abs=0.01)
        expected = expected_pose(vehicle_at(1.2 * number), frame.camera.pose, 2, 20)
        np.testing.assert_allclose(frame.moved(Offset(lateral=2, yaw=20)).camera.pose, expected, atol=1e-6)


@given(st.floats(-14, 14).filter(lambda speed: abs(speed) > 2), st.floats(0, 0.015), st.booleans())
def test_cameras_that_fire_in_turn_are_one_body_whose_front_stays_its_front(speed, stagger, turns_back):
    instants = [(0.1 * number + stagger * channel, channel) for number in range(9) for channel in range(4)]

    def metres(time):
        return speed * (0.3 - abs(time - 0.3) if turns_back else time)

    cameras = [LENS.at(vehicle_at(metres(time)) @ mount(YAWS[channel])) for time, channel in instants]
    times, channels = zip(*instants, strict=True)
    for frame, time in zip(
        as_frames(cameras, timestamp=times, label=[PLACES[c] for c in channels]), times, strict=True
    ):
        assert frame.timestamp == time
        expected = expected_pose(vehicle_at(metres(time)), frame.camera.pose, 2, 20)
        np.testing.assert_allclose(frame.moved(Offset(lateral=2, yaw=20)).camera.pose, expected, atol=0.005)


def test_a_lone_camera_that_backs_up_further_than_it_drove_still_faces_ahead():
    there_and_back = [drive(20)[index] for index in (*range(10, 14), *range(14, 0, -1))]
    assert [frame.moved(Offset(lateral=1)).camera.position[0] for frame in as_frames(there_and_back)] == [1] * 18


def test_a_stereo_pair_numbered_in_turn_is_two_cameras():
    cameras = [camera for pair in zip(drive(9), drive(9, aside=0.54), strict=True) for camera in pair]
    frames = as_frames(cameras)
    assert [frame.timestamp for frame in frames] == pytest.approx(np.arange(9).repeat(2) / 10)
    assert np.array_equal(frames[6].vehicle.pose, frames[7].vehicle.pose)


def test_four_cameras_at_one_instant_move_one_way():
    frames = as_frames([LENS.at(vehicle_at(0) @ mount(yaw)) for yaw in YAWS], [f"{place}.png" for place in PLACES])
    shifts = [frame.moved(Offset(lateral=2)).camera.position - frame.camera.position for frame in frames]
    np.testing.assert_allclose(shifts, [[0, -2, 0]] * 4, atol=1e-9)


def test_two_drives_in_opposite_directions_are_two_vehicles():
    back = [camera.at(camera.pose * [-1, 1, -1, 1]) for camera in drive(10, aside=-3)[::-1]]
    frames = as_frames(drive(10) + back, [f"{name}/{index}.png" for name in ("out", "home") for index in range(10)])
    assert [frame.moved(Offset(lateral=1)).camera.position[0] for frame in frames] == [1] * 10 + [-4] * 10


def test_a_lane_change_is_smooth_and_the_car_points_along_it():
    frames, offset = (
        as_frames([shot.camera for shot in rig_shots((0.0,))]),
        Offset(3.2, lane_change=24, lane_change_start=6),
    )
    cameras = [frame.moved(offset).camera for frame in frames]
    left = np.array([camera.position[1] for camera in cameras])
    np.testing.assert_allclose(left[[0, 5, 15, 25, 39]], [3.2, 3.2, 1.6, 0, 0], atol=1e-9)
    np.testing.assert_allclose(
        [c.rotation[1, 2] / c.rotation[0, 2] for c in cameras], np.gradient(left, 1.2), atol=0.004
    )


def test_a_kink_is_found_where_a_turn_a_stop_and_jitter_are_not():
    bent = [LENS.at(pose_from(np.eye(3), np.array([0.7 * max(0, z - 6), 0, z]))) for z in range(12)]
    ((frame, degrees),) = kinks(as_frames(bent))
    assert (frame.name, degrees) == ("6.png", pytest.approx(35, abs=0.1))
    rng = np.random.default_rng(0)
    poses = [vehicle_at(metres, curve=0.15) for metres in (*range(10), *[10] * 10, *range(10, 5, -1))]
    assert kinks(as_frames([LENS.at(pose_from(np.eye(3), rng.normal(0, 0.02, 3)) @ pose) for pose in poses])) == []


@given(st.integers(0, 1000), st.floats(0, 0.12))
def test_one_noisy_camera_stays_one(seed, noise):
    rng = np.random.default_rng(seed)
    cameras = [camera.at(pose_from(np.eye(3), camera.position + rng.normal(0, noise, 3))) for camera in drive(30)]
    frames = as_frames(cameras)
    assert {frame.sensor for frame in frames} == {""}
    assert wild_frames(frames) == []
    assert frames[9].vehicle.heading[2] > 0.99
