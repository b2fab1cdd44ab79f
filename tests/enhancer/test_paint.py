import torch

from hgs_nerfstudio.enhancer.paint import with_paint_kept


def test_an_erased_line_comes_back_and_all_else_stays_as_enhanced():
    render, heights = torch.full((6, 100, 3), 0.4), torch.zeros(6, 100)
    # A line, a wide bright patch, a post that stands on the road, and a line that the enhancer made brighter.
    render[:, 10:14] = render[:, 25:55] = render[:, 70:73] = render[:, 85:88] = 0.8
    heights[:, 70:73] = 1.0
    enhanced = torch.full_like(render, 0.45)
    enhanced[:, 85:88] = 0.9
    expected = enhanced.clone()
    expected[:, 10:14] = 0.8
    torch.testing.assert_close(with_paint_kept(enhanced, render, heights, 200.0), expected)
