import os
import runpy
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from examples import keep_lane
from hgs_nerfstudio import Edit, HgsError, Lidar, Mount, Rig, RigCamera
from hgs_nerfstudio.synthetic.terrain import centre_line, ground_height
from tests.support.drive import VAN
from tests.support.helpers import ROOT, psnr
from tests.support.truth import TRUTH

NAME = "hgs_nerfstudio:HybridGS/Street-v0"
TINY = Rig({"front": RigCamera(size=(48, 27))})


def episode(env, action=(0, 0), steps=60, **start):
    infos = [env.reset(seed=0, options=start)[1]]
    while not infos[-1]["ending"] and len(infos) < steps:
        _, reward, is_ended, is_cut_short, info = env.step(np.float32(action))
        assert (is_ended, is_cut_short) == (info["ending"] not in ("", "untrusted"), info["ending"] == "untrusted")
        infos.append(info | {"reward": reward})
    return infos


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_it_passes_gymnasiums_checker(busy):
    eye = RigCamera(Mount(yaw=40), (32, 24), "fisheye", fov=120)
    rig = Rig({**TINY.cameras, "eye": eye}, {"roof": Lidar(beams=2, lowest=-11, highest=-10, columns=8)})
    check_env(gymnasium.make(NAME, run=busy, rig=rig, random_start=True).unwrapped)


def test_it_starts_as_the_recording_did_and_follows_the_ground_to_the_end(packed, run):
    env = gymnasium.make(NAME, run=packed)
    observation, info = env.reset()
    assert info["speed"] == pytest.approx(12, abs=0.2) and info["route_completion"] < 0.01
    assert psnr(observation["front"]["rgb"] / 255, run.render(run.frames("train")[0], False).rgb) > 24
    infos = episode(env)
    assert infos[-1]["ending"] == "arrived" and infos[-1]["route_completion"] == 1
    assert sum(info["reward"] for info in infos[1:]) == pytest.approx(13.2, abs=1.3)
    for pose in (info["pose"] for info in infos[3:]):
        x, y, z = pose[:3, 3]
        assert abs(z - ground_height(TRUTH.terrain, x, y)) < 0.08
        # The road climbs by 2%, and this lane falls to the left by 1.5%.
        np.testing.assert_allclose(pose[2, :2], [0.02, -0.015], atol=0.014)


def test_steering_off_the_road_ends_the_episode(run):
    last = episode(gymnasium.make(NAME, run=run, rig=TINY, min_confidence=0), (0.6, 0))[-1]
    x, y, _ = last["pose"][:3, 3]
    assert last["ending"] in ("off_road", "hit_street") and 3.5 < y - centre_line(TRUTH.terrain, x) < 7
    assert last["reward"] < -8


def test_a_parked_van_is_an_obstacle(busy):
    env = gymnasium.make(NAME, run=busy, rig=TINY, min_confidence=0, step_seconds=0.05).unwrapped
    env.reset(options={"left": 3.4})
    # It stands beyond the route's end.
    endings = [env.step(np.zeros(2))[-1] for _ in range(36)]
    first = next(info for info in endings if info["ending"] == "hit_street")
    # Its tail is 20.6 m on from the first camera, and the car's nose is 2.2 m ahead of that camera.
    assert 12 * first["time"] == pytest.approx(18.4, abs=1.5)


def test_it_is_cut_short_where_its_camera_sees_what_was_never_recorded(run):
    backwards = Rig({"rear": RigCamera(Mount(yaw=180), (48, 27))})
    assert [info["ending"] for info in episode(gymnasium.make(NAME, run=run, rig=backwards))] == ["", "untrusted"]


def test_it_ends_on_hitting_an_actor_whose_box_it_reported(busy):
    standing = [Edit(1, waypoints=[[0, 10, 0], [60, 10.1, 0]])]
    infos = episode(gymnasium.make(NAME, run=busy, rig=TINY, scenario=standing, min_confidence=0))
    np.testing.assert_allclose(infos[0]["actors"][0]["box"], [10, 0, VAN[2] / 2, *VAN, 0], atol=0.25)
    assert infos[-1]["ending"] == "hit_actor" and infos[-1]["time"] == pytest.approx(5.5 / 12, abs=0.08)


def test_actors_queue_behind_a_car_that_stops_and_others_replay(busy):
    followers = [Edit(1, copy=True, waypoints=[[0, start, 0], [6, start + 72, 0]]) for start in (-10, -22)]
    env = gymnasium.make(NAME, run=busy, rig=TINY, scenario=followers, step_seconds=0.25)
    infos = episode(env, (0, -8), steps=28)
    assert not infos[-1]["ending"] and infos[-1]["speed"] == 0
    near, far = infos[-1]["actors"]
    assert -9 < near["box"][0] < -4.5 and -9 < far["box"][0] - near["box"][0] < -4.6
    assert np.abs([near["velocity"], far["velocity"]]).max() < 0.5
    assert infos[2]["actors"][0]["velocity"][0] == pytest.approx(9, abs=0.6)


def test_bad_input_is_refused(run):
    env = gymnasium.make(NAME, run=run, rig=TINY).unwrapped
    for options in ({"along": 500}, {"lateral": 1}, {"left": np.nan}):
        with pytest.raises(HgsError, match="along, from 0 to 13"):
            env.reset(options=options)
    env.reset()
    with pytest.raises(HgsError, match="two finite numbers"):
        env.step([np.nan, 0])


VECTORS = f"""
import sys, gymnasium, numpy as np
def pictures(mode):
    envs = gymnasium.make_vec({NAME!r}, 2, mode, run=sys.argv[1], random_start=True)
    envs.reset(seed=[1, 2])
    observed, *_, info = envs.step(np.zeros((2, 2), np.float32))
    envs.close()
    assert info["route_completion"][0] != info["route_completion"][1]
    return observed["front"]["rgb"].astype(int)
assert np.abs(pictures("async") - pictures("sync")).max() <= 1
"""


def test_vector_environments_agree_in_a_fresh_process(packed):
    subprocess.run(
        [sys.executable, "-c", VECTORS, packed], check=True, timeout=120, env=os.environ | {"OMP_NUM_THREADS": "2"}
    )


def test_the_example_steers_back_into_its_lane_and_writes_a_video(run, packed, tmp_path, monkeypatch, capsys):
    infos = [info for _, info in keep_lane.drive(run, left=-0.7)]
    x, y, _ = infos[-1]["pose"][:3, 3]
    assert infos[-1]["ending"] == "arrived" and abs(y - centre_line(TRUTH.terrain, x) - 3.2) < 0.35
    monkeypatch.setattr(sys, "argv", ["keep_lane.py", str(packed), str(tmp_path / "drive.mp4")])
    runpy.run_path(str(ROOT / "examples/keep_lane.py"), run_name="__main__")
    assert "arrived, 100%" in capsys.readouterr().out and (tmp_path / "drive.mp4").stat().st_size > 5000
