import torch
import torch.nn.functional as F

from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.seeding import stereo
from hgs_nerfstudio.seeding.matching_cost import MARGIN, Matcher, StereoView


def test_the_kernels_costs_are_torchs_at_an_odd_size_with_masks(street):
    frames = [frame.seen_by(frame.camera.resized(131, 75)) for frame in read_scene(street).train[3:7]]
    reference, *sources = (StereoView.of(frame.camera, frame.load(), torch.device("cpu")) for frame in frames)
    assert reference.grey.isnan().any()
    matcher = Matcher(reference, sources)
    maps = 0.3 * torch.rand(3, 75, 131, generator=torch.Generator().manual_seed(0))
    expected = matcher.costs_in_torch(F.pad(maps, [MARGIN] * 4, mode="replicate"))
    assert expected.std() > 0.05
    assert ((matcher.costs(maps) - expected).abs() < 0.01).float().mean() > 0.999


def test_the_kernels_scanline_costs_are_torchs():
    costs = torch.rand(9, 7, stereo.PLANES, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(stereo.scanline_costs(costs), stereo.scanline_costs_in_torch(costs))


def test_the_lowest_cost_lies_at_a_parabolas_vertex():
    vertices = torch.tensor([[1.25, 2.0, 2.6]])
    best, index = stereo.lowest((torch.arange(5.0)[:, None, None] - vertices) ** 2)
    torch.testing.assert_close(index, vertices)
    torch.testing.assert_close(best, (vertices - vertices.round()) ** 2)
