import numpy as np
import torch

from hgs_nerfstudio.enhancer.compact import Compact
from hgs_nerfstudio.enhancer.evidence import evidence_in_torch, evidence_of
from hgs_nerfstudio.enhancer.interface import View
from hgs_nerfstudio.enhancer.warping import warp_views
from hgs_nerfstudio.enhancer.weights import SHIPPED, read_enhancer
from hgs_nerfstudio.finetuning.pairs import PairList
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.filters import resample
from hgs_nerfstudio.imaging.perceptual import Perceptual
from hgs_nerfstudio.synthetic.capture import build_street
from tests.support.helpers import SMALL_STREET, psnr

CPU = torch.device("cpu")


def test_warping_through_true_depth_reproduces_the_true_view(run):
    def view(camera):
        rgb, depth, _ = build_street(SMALL_STREET).render(camera)
        return View(torch.from_numpy(rgb), camera, torch.from_numpy(np.where(depth > 0, depth, 1e4)))

    target, source = view(run.frames()[4].camera), view(run.frames("train")[3].camera)
    (warped,) = warp_views(target, [source])
    is_shared = ((warped.is_seen > 0) & (warped.mismatch.abs() < 0.05))[0].numpy()
    assert is_shared.mean() > 0.5
    assert psnr(warped.colours.permute(1, 2, 0), target.rgb.numpy(), is_shared) > 24


def test_the_compact_network_starts_as_the_identity(pairs):
    source = PairList(pairs)
    pair = source.load(source.train[0], True, CPU)
    assert len(pair.references) == 5
    assert torch.equal(Compact().enhance(pair.render, pair.references), pair.render.rgb)


def test_the_shipped_weights_are_small_and_help_on_a_street_they_never_saw(run):
    assert (SHIPPED / "weights.safetensors").stat().st_size < 10e6
    # A stored fine-tuning of `compact` or `new` has these shapes. Changing them needs a migration.
    assert read_enhancer("compact").settings["widths"] == Compact().settings["widths"] == [48, 80, 128]
    vgg, gains = Perceptual("vgg"), []
    for frame in run.frames()[::6]:
        rendering, truth = run.render(frame.camera), images.to_tensor(frame.load().rgb)
        gains.append(vgg(torch.from_numpy(rendering.rgb_raw), truth) - vgg(torch.from_numpy(rendering.rgb), truth))
    assert np.mean(gains) > 0.01


def test_the_kernels_evidence_is_torchs_at_an_odd_size(run):
    street = run.street
    render = street.view(street.recording.scene.targets[4].camera.resized(101, 59))
    references = [street.references.view(index, True) for index in (1, 4, 7)]
    references[0] = references[0]._replace(detail=resample(references[0].rgb.square(), (300, 170)))
    found, expected = (each(render, references, (0, 3, 0, 5)) for each in (evidence_of, evidence_in_torch))
    assert 0.3 < expected[:, 9].mean() < 0.95
    assert ((found - expected).abs() < 0.01).all(1).float().mean() > 0.998
