"""hgs import, against the generated street's own cameras."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.importing import scale
from hgs_nerfstudio.importing.footage import Video
from hgs_nerfstudio.importing.optics import Optics
from hgs_nerfstudio.importing.steps import Steps
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.scene.layouts.transforms_lens import lens_of
from hgs_nerfstudio.scene.options import VideoOptions
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.scene.rigs import with_vehicles
from hgs_nerfstudio.scene.road_plane import RoadPlane
from hgs_nerfstudio.synthetic.terrain import LANE_WIDTH
from tests.support import footage
from tests.support.footage import dash_camera_pictures, drive, write_footage
from tests.support.helpers import SMALL_OPTIONS, files_below, flags, hgs, ns_train, refusal, snapshot


def compared(folder, shot_at=lambda seconds: round(seconds * footage.FPS)):
    """The path's error in metres after the best similarity, its scale as a share of the true one, and the scene."""
    scene = read_scene(folder)
    found = np.stack([frame.camera.position for frame in scene.train]) * scene.metres_per_unit
    truth = np.stack([drive()[shot_at(frame.timestamp)].camera.position for frame in scene.train])
    found, truth = found - found.mean(0), truth - truth.mean(0)
    found = Rotation.align_vectors(truth, found)[0].apply(found)
    stretch = (found * truth).sum() / (found**2).sum()
    return np.linalg.norm(stretch * found - truth, axis=1).max(), 1 / stretch, scene


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_footage(tmp_path_factory.mktemp("video") / "drive.mp4", dash_camera_pictures())


@pytest.fixture(scope="module")
def imported(video):
    hgs("import", video, "--output", video.parent / "scene")
    return video.parent / "scene"


def test_unaided_the_path_the_lens_and_the_lane_are_found(imported):
    error, size, scene = compared(imported)
    assert error < 0.1 and size == pytest.approx(1, abs=0.15)
    assert scene.train[0].camera.fx == pytest.approx(footage.FOCAL, rel=0.08)
    lens, metres = json.loads((imported / "transforms.json").read_text())["assumptions"]
    lane, height = map(float, re.findall(r"\d\.\d\d", metres)[:2])
    assert lane / height == pytest.approx(LANE_WIDTH / footage.CAMERA_HEIGHT, rel=0.04)
    assert "--fov" in lens and "usual lane" in metres
    assert scene.train[0].camera.position == pytest.approx([0, 0, height], abs=0.05)


def test_its_masks_hide_the_bonnet_the_caption_and_the_traffic_and_leave_the_parked_car(imported):
    frames = read_scene(imported).train
    hidden, shots = (
        [~frame.load().keep for frame in frames],
        [drive()[round(f.timestamp * footage.FPS)] for f in frames],
    )

    def share(kind):
        return np.concatenate([mask[getattr(shot, kind)] for mask, shot in zip(hidden, shots, strict=True)]).mean()

    assert [np.mean(hidden, axis=0)[place].min() for place in footage.bonnet_and_caption()] == [1, 1]
    assert share("traffic") > 0.95 and share("parked") < 0.05
    truly = np.mean([shot.traffic | np.logical_or(*footage.bonnet_and_caption()) for shot in shots])
    assert np.mean(hidden) < 2 * truly


def test_what_is_given_sets_the_scale_through_a_trembling_stop_with_traffic_crossing(tmp_path):
    order = [*range(20), *[19] * 12, *range(20, 40)]
    pictures = [drive()[index].rgb.copy() for index in order]
    bus = cv2.resize(np.random.default_rng(0).integers(0, 255, (12, 24, 3), np.uint8), (150, 90), None, 0, 0, 0)
    for step, picture in enumerate(pictures[20:30]):
        picture[70:160, 60 + 6 * step : 210 + 6 * step] = bus
    for index in range(20, 32):
        tremor = np.c_[np.eye(2), np.random.default_rng(index).normal(0, 0.6, 2)]
        pictures[index] = cv2.warpAffine(pictures[index], tremor, (384, 216), borderMode=cv2.BORDER_REFLECT)
    video = write_footage(tmp_path / "drive.mkv", pictures)
    hgs("import", video, "--output", tmp_path / "scene", "--fov", footage.FOV, "--camera-height", 1.4, "--start", 0.45)
    error, size, scene = compared(tmp_path / "scene", lambda seconds: order[round(seconds * footage.FPS)])
    assert error < 0.1 and size == pytest.approx(1, abs=0.04)
    times = np.array([frame.timestamp for frame in scene.train])
    assert times[0] == pytest.approx(0.5) and ((times > 1.85) & (times < 3.15)).sum() <= 1


def _panning(pictures):
    turns = Rotation.from_euler("y", np.linspace(-8, 8, 30)[:, None], degrees=True).as_matrix()
    matrix, zoomed = drive()[0].camera.matrix, np.diag([0.7, 0.7, 1])
    warps = matrix @ turns @ zoomed @ np.linalg.inv(matrix)
    return [cv2.warpPerspective(pictures[0], warp, (384, 216), flags=cv2.WARP_INVERSE_MAP | 1) for warp in warps]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda pictures: pictures[:1] * 20, r"at 0.00 s: the camera hardly moves from there to 1.90 s"),
        (_panning, r"at 0.00 s: .*only turning"),
        (lambda pictures: pictures[:15] + [picture[:, ::-1] for picture in pictures[15:]], r"at 1.50 s: .*a cut"),
        (lambda pictures: pictures[:15] + pictures[24:], r"at 1.[45]0 s: .*a cut"),
        (lambda pictures: [np.roll(pictures[7 * n % 40], 131 * n, 1) for n in range(12)], r"at 0.[12]0 s: .*timelapse"),
        (lambda pictures: pictures[:12] + [picture // 40 for picture in pictures[12:]], r"at 1.20 s: it is too dark"),
        (
            lambda pictures: pictures[:12] + [picture // 40 + 200 for picture in pictures[12:]],
            r"1.20 s: .*little detail",
        ),
    ],
    ids=["parked", "panning", "cut", "gap", "timelapse", "darkness", "fog"],
)
def test_what_cannot_be_posed_gets_the_time_and_the_cause(tmp_path, spoil, message):
    video = write_footage(tmp_path / "drive.mp4", spoil([shot.rgb for shot in drive()]))
    assert re.search(message, refusal("import", video, "--output", tmp_path / "scene"))
    assert not (tmp_path / "scene").exists()


def test_a_scene_is_replaced_only_when_asked_and_then_wholly(imported, video, street, tmp_path):
    folder = shutil.copytree(imported, tmp_path / "scene")
    (folder / "images/notes.txt").write_text("mine")
    before, shorter = snapshot(folder), ("import", video, "--output", folder, "--end", 2, "--fov", footage.FOV)
    hgs("import", video, "--output", folder)
    assert "made from something else" in refusal(*shorter)
    assert snapshot(folder) == before
    hgs(*shorter, "--overwrite")
    assert len(files_below(folder)) == 2 * len(read_scene(folder).train) + 2 < len(files_below(imported))
    assert "has poses already" in refusal("import", street, "--output", tmp_path / "other")
    assert "are for a video" in refusal("check", street, "--fov", 70)


def test_a_run_of_a_video_outlasts_the_video_and_the_cache(video, tmp_path, monkeypatch):
    monkeypatch.setenv("HGS_CACHE", str(tmp_path / "cache"))
    copy, run = shutil.copy(video, tmp_path), tmp_path / "drive/hybrid-gs-lite/run"
    options = SMALL_OPTIONS | {"data": copy, "output-dir": tmp_path, "vis": "tensorboard", "timestamp": "run"}
    ns_train(
        *flags(options), "--max-num-iterations", 4, "street-data", "--end", 2, "--fov", 70, "--downscale-factor", 2
    )
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / video.name).unlink()
    ns_train("--load-dir", run, "--max-num-iterations", 6)
    opened = Run(shutil.move(run, tmp_path / "moved"))
    frame = opened.frames("train")[-1]
    assert frame.timestamp <= 2 and not frame.load().keep[-1].any()
    assert np.abs(opened.render(frame.camera).rgb - frame.load().rgb / 255)[frame.load().keep].mean() < 0.15


def test_a_scale_that_drifts_is_measured_from_the_road(tmp_path, monkeypatch):
    monkeypatch.setattr(scale, "POOLED", 3)
    frames = read_scene(footage.write_shots(tmp_path, drive())).train
    steps, excess = (
        Steps.between(*(np.stack([getattr(f.camera, x) for f in frames]) for x in ("rotation", "position"))),
        np.geomspace(0.88, 1.14, 39),
    )
    assert (scale.drift(frames, RoadPlane(footage.CAMERA_HEIGHT)) == 1).all()
    poses = zip(*steps._replace(shifts=steps.shifts * excess[:, None]).poses(), strict=True)
    drifting = [f.seen_by(f.camera.at(pose_from(*pose))) for f, pose in zip(frames, poses, strict=True)]
    found = scale.drift(with_vehicles(drifting, None), RoadPlane(footage.CAMERA_HEIGHT))
    assert np.ptp(np.log(found / excess)) < 0.4 * np.ptp(np.log(excess))


def test_hgs_run_leaves_a_street_and_then_has_nothing_to_do(video, imported, tmp_path, capsys):
    shutil.copytree(imported, tmp_path / "scene")
    words = "run", video, "--output", tmp_path, "--downscale-factor", 3, "--steps"
    hgs(*words, 8)
    assert {"preview.mp4", "next-lane.mp4", "report.html", "street.hgs", "scene/transforms.json"} <= set(
        files_below(tmp_path)
    )
    frames, shown = (
        Run(tmp_path / "street.hgs").frames("train"),
        list(Video(tmp_path / "next-lane.mp4", 0, 99).pictures()),
    )
    assert shown[-1].seconds == pytest.approx(frames[-1].timestamp, abs=0.1)
    # The bonnet is red, and the road is grey.
    assert max(np.ptp(picture.rgb[-6:].mean((0, 1))) for picture in shown) < 15
    before = capsys.readouterr() and snapshot(tmp_path / "runs")
    hgs(*words, 8)
    assert "Training" not in capsys.readouterr().err and snapshot(tmp_path / "runs") == before
    assert "street.hgs exists, and was made from something else" in refusal(*words, 9)
    assert snapshot(tmp_path / "runs") == before


@given(st.floats(400, 1500), st.floats(-0.1, 0.55), st.integers(0, 99))
def test_the_written_lens_puts_rays_where_the_fitted_one_does(focal, barrel, seed):
    optics = Optics((640, 360), focal, barrel)
    pixels = np.random.default_rng(seed).uniform(0, 1, (50, 2)) * optics.size
    rays = np.c_[optics.tangents(pixels), np.ones(50)]
    assert np.abs(lens_of({}, optics.as_transforms(), optics.size).project(rays) - pixels).max() < 0.25


def test_a_height_that_is_given_comes_first_and_a_missing_lane_is_said():
    assert scale.camera_height(2.0, VideoOptions(camera_height=1.2, lane_width=3))[0] == 1.2
    assert scale.camera_height(2.0, VideoOptions(lane_width=3))[0] == 1.5
    height, note = scale.camera_height(None, VideoOptions(lane_width=3))
    assert height == scale.USUAL_HEIGHT.metres and "--lane-width is not used" in note
