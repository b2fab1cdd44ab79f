import numpy as np
import pytest
import torch

from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.street.blocks import Blocks
from hgs_nerfstudio.stretches.cast import shared_cast
from hgs_nerfstudio.traffic.actor import Actor
from hgs_nerfstudio.traffic.trajectory import Trajectory, even_times, poses_from


def balls(means, sizes):
    count = len(means)
    scales = sizes.log()[:, None].repeat(1, 3)
    return Gaussians(means, scales, torch.ones(count, 4), torch.zeros(count, 1), means, torch.zeros(count, 0, 3))


def test_blocks_give_all_that_is_near_and_a_sample_of_the_rest_that_covers_as_much():
    random = torch.rand(400_000, 4, generator=torch.Generator().manual_seed(0))
    every = balls(random[:, :3] * torch.tensor([1200, 20, 5]), 0.02 + 0.2 * random[:, 3] ** 4)
    parts = torch.zeros(len(random), dtype=torch.uint8)
    blocks, order = Blocks.sorting(every, parts)
    drawn, _ = blocks.seen_from((0.0, 0.0), 340, every.select(order), parts)

    def between(gaussians, first, last):
        rows = (gaussians.means[:, 0] >= first) & (gaussians.means[:, 0] < last)
        return int(rows.sum()), float((2 * gaussians.scales[rows, 0]).exp().sum())

    assert between(drawn, 0, 60) == pytest.approx(between(every, 0, 60))
    for first, last in ((100, 300), (300, 1200)):
        assert between(drawn, first, last)[1] == pytest.approx(between(every, first, last)[1], rel=0.06)
    assert between(drawn, 300, 1200)[0] < 0.03 * between(every, 300, 1200)[0]


def car(start, end, left, track=None, detail=4):
    """At 10 m/s."""
    times = even_times(start, end)
    poses = poses_from(np.eye(3), np.outer(times, [10, 0, 0]) + np.array([0, left, 0]))
    body = balls(torch.zeros(detail, 3), torch.ones(detail))
    return Actor(
        1, None, track, np.array([4.4, 1.8, 1.5]), Trajectory(times, poses), np.ones((len(times), 3)), body, np.eye(3)
    )


def test_a_car_that_drives_through_three_stretches_is_one_actor_that_never_jumps():
    casts = [[car(0, 5, 0.0), car(1, 5, 3.5)], [car(3, 9, 0.4, detail=9)], [car(8, 12, 0.0), car(8.5, 12, 3.5)]]
    through, early, late = shared_cast(casts)
    assert [actor.number for actor in (through, early, late)] == [1, 2, 3]
    assert (*through.trajectory.times[[0, -1]], len(through.gaussians.means)) == (0, 12, 9)
    np.testing.assert_allclose(through.trajectory.positions[:, 0], 10 * through.trajectory.times)
    assert np.abs(np.diff(through.trajectory.positions[:, 1])).max() < 0.05


def test_tracks_say_which_actors_are_one():
    casts = [[car(0, 4, 0.0, "a")], [car(3, 8, 0.0, "b"), car(6, 9, 0.0, "a")]]
    assert [(actor.track, *actor.trajectory.times[[0, -1]]) for actor in shared_cast(casts)] == [
        ("a", 0, 9),
        ("b", 3, 8),
    ]
