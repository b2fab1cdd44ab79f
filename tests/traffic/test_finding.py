"""Tracks from masks alone, against the generated street's truth."""

import numpy as np

from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.synthetic import furniture
from hgs_nerfstudio.synthetic.capture import ensure_capture
from hgs_nerfstudio.synthetic.config import CaptureConfig
from hgs_nerfstudio.traffic.clock import with_times
from hgs_nerfstudio.traffic.finding import found_candidates
from tests.support.truth import true_ground

SOLIDS_OF_A_CAR = 6


def test_cars_within_30_metres_are_placed_by_their_outlines(tmp_path, monkeypatch):
    drawn, traffic = [], furniture.traffic
    monkeypatch.setattr(furniture, "traffic", lambda *place: drawn.append(traffic(*place)) or drawn[-1])
    ensure_capture(CaptureConfig(seed=2, routes=("middle",), frames=16), tmp_path / "street")
    frames = with_times(SceneOptions(tmp_path / "street").read()).train
    tracks = [candidate.trajectory for candidate in found_candidates(frames, true_ground())[0]]
    errors = [
        min(np.linalg.norm(track.pose_at(frame.time)[:2, 3] - car[:2]) for track in tracks)
        for frame in frames
        for car in drawn[round(10 * frame.time)][::SOLIDS_OF_A_CAR]
        if np.linalg.norm(car[:3] - frame.camera.position) < 30
    ]
    assert len(errors) > 10 and np.median(errors) < 0.5 and max(errors) < 0.65
