from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.batch import training
from hgs_nerfstudio.batch.whole_drive import preview_frames
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.plugin.long_drive import Drive
from hgs_nerfstudio.plugin.scene_source import FreshScene
from hgs_nerfstudio.reports.top_view import top_view
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.stretches.cutting import Road, count_views
from tests.support.cameras import LENS, as_frames


def driven(marks, radius=1e5, lane=0.0):
    """Cameras so many metres along a circle."""
    turns = Rotation.from_rotvec(np.outer(marks, [0, 1 / radius, 0])).as_matrix()
    return [LENS.at(pose_from(turn, turn @ [lane - radius, 0, 0])) for turn in turns]


def scene_of(*drives):
    cameras = [camera for drive in drives for camera in drive]
    traversals = [str(number) for number, drive in enumerate(drives) for _ in drive]
    frames = as_frames(cameras, traversal=traversals, sensor=["front"] * len(cameras))
    return Scene(Path("drive"), "", frames, (), metres_per_unit=1.0)


@settings(max_examples=8)
@given(st.floats(400, 1200), st.floats(250, 5000), st.floats(1.5, 4))
def test_stretches_share_out_the_frames_and_overlap(length, radius, step):
    scene = scene_of(driven(np.arange(0, length, step), radius))
    road = Road(scene, 1.0)
    assert road.length == pytest.approx(length, abs=12)
    stretches = road.stretches(road.count_stretches(180))
    assert sorted(name for stretch in stretches for name in stretch.own) == sorted(f.name for f in scene.train)
    for number, (part, own) in enumerate(stretches):
        marks = np.array([frame.vehicle.travelled for frame in part.train])
        own_marks = marks[[frame.name in own for frame in part.train]]
        assert np.diff(marks).max() < 1.01 * step
        assert 120 < np.ptp(own_marks) < 240
        assert number == 0 or 20 - step <= own_marks[0] - marks[0] <= 20.1
        assert marks[-1] - own_marks[-1] <= 6.1


def test_other_lanes_and_stops_add_no_road():
    marks = np.arange(0, 500, 2.0)
    scene = scene_of(driven(np.sort(np.r_[marks, [100.0] * 200])), driven(marks, lane=3.5))
    road = Road(scene, 1.0)
    assert road.length == pytest.approx(500, abs=15)
    assert count_views(scene.train, 1.0) == pytest.approx(500)
    for stretch in road.stretches(3):
        assert {frame.traversal for frame in stretch.scene.train} == {"0", "1"}


def test_the_preview_passes_over_a_wait_at_the_start():
    frames = preview_frames(scene_of(driven(np.r_[[0.0] * 150, 1:300])))
    assert [frame.vehicle.travelled for frame in frames] == pytest.approx(range(100), abs=0.01)


def test_a_long_drives_map_has_room_for_its_key_and_its_numbers():
    scene = scene_of(driven(np.arange(0, 2000, 10.0)))
    assert top_view(np.zeros((0, 3)), np.zeros((0, 3), np.uint8), scene).shape[0] > 120


def test_a_drive_past_the_limit_is_refused():
    with pytest.raises(HgsError, match="limit of 20 km"):
        Road(scene_of(driven(np.arange(0, 21_000, 40.0))), 1.0)


def test_budgets_follow_the_drive_unless_they_are_given():
    def budgets(metres, named=(), **options):
        config = training.method_config("hybrid-gs-lite", options).settled(set(named))
        drive = Drive(FreshScene(scene_of(driven(np.arange(0.0, metres))), None, None), config)
        return drive.stretch_count, list(drive.budgets(config).values())

    assert budgets(100) == (1, [1500, 400_000, 500_000])
    assert budgets(250) == (1, [3000, 800_000, 1_000_000])
    assert budgets(250, max_num_iterations=1500) == (1, [800_000, 1_000_000])
    assert budgets(250, ["pipeline.model.max-gaussians"]) == (1, [3000, 1_000_000])
    assert budgets(750) == (4, [2250, 600_000, 750_000])
