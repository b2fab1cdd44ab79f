import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from hgs_nerfstudio.imaging import filters, losses
from hgs_nerfstudio.imaging.metrics import challenge_score, measure
from hgs_nerfstudio.imaging.perceptual import Perceptual


def pictures(seed=0, size=(40, 52)):
    draw = torch.Generator().manual_seed(seed)
    truth = torch.rand(*size, 3, generator=draw)
    keep = torch.ones(*size, 1)
    keep[10:25, 20:45] = 0
    return (truth + 0.2 * torch.randn(*size, 3, generator=draw)).clamp(0, 1), truth, keep


@pytest.fixture(scope="module")
def vgg():
    return Perceptual("vgg")


@given(st.integers(0, 1000), st.integers(12, 40), st.integers(12, 40))
def test_psnr_and_ssim_are_scikit_images(seed, height, width):
    image, truth, _ = pictures(seed, (height, width))
    a, b, figures = image.numpy(), truth.numpy(), measure(image, truth, None, None)
    ssim = structural_similarity(a, b, data_range=1, channel_axis=2, gaussian_weights=True, use_sample_covariance=False)
    assert figures == pytest.approx({"psnr": peak_signal_noise_ratio(b, a, data_range=1), "ssim": ssim}, abs=1e-4)


def test_both_convolutions_agree():
    image, taps = pictures()[0], filters.gaussian_taps(1.5, 5)
    torch.testing.assert_close(filters.blur(image, taps), filters.convolve_with_torch(image, taps))


@pytest.mark.parametrize("zero_padded", [False, True])
def test_ssims_written_gradient_is_the_numerical_one(zero_padded):
    image, truth, _ = (x.double() for x in pictures(size=(7, 8)))
    keep = (truth[..., :1] > 0.2).double()
    assert torch.autograd.gradcheck(
        lambda x: losses.ssim_map(x, truth, keep, zero_padded), image.requires_grad_(), fast_mode=True
    )


def test_masked_pixels_neither_count_nor_get_a_gradient():
    image, truth, keep = pictures()
    loss = losses.photometric_loss(image.requires_grad_(), truth, keep, 0.2)
    loss.backward()
    hidden = keep[..., 0] == 0
    assert not image.grad[hidden].any()
    assert image.grad[~hidden].all()
    assert losses.photometric_loss(image * keep, truth + 5 * (1 - keep), keep, 0.2).item() == pytest.approx(loss.item())
    assert losses.photometric_loss(image, truth, keep, 0).item() == pytest.approx(
        (image - truth)[~hidden].abs().mean().item()
    )


def test_a_wholly_masked_frame_teaches_nothing():
    image, truth, keep = pictures()
    loss = losses.photometric_loss(image.requires_grad_(), truth, 0 * keep, 0.2)
    loss.backward()
    assert loss == 0
    assert not image.grad.any()


def test_lpips_is_the_librarys_and_figures_name_their_network(vgg):
    image, truth, _ = pictures()
    expected = vgg._model(*(x.permute(2, 0, 1)[None] for x in (image, truth)), normalize=True).item()
    figures = measure(image, truth, None, vgg)
    assert figures["lpips_vgg"] == pytest.approx(expected, abs=1e-5)
    a, b = image.numpy(), truth.numpy()
    ssim = structural_similarity(a, b, data_range=1, channel_axis=2, gaussian_weights=True, use_sample_covariance=False)
    score = 0.004 * peak_signal_noise_ratio(b, a, data_range=1) + 0.3 * ssim + 0.3 * (1 - expected)
    assert figures["score_vgg"] == pytest.approx(score, abs=1e-4)
    assert challenge_score(18.228, 0.514, 0.288) == pytest.approx(0.441, abs=5e-4)


def test_alexnets_weights_load_by_torchvisions_names(monkeypatch):
    import torchvision

    alexnet = torchvision.models.alexnet()
    monkeypatch.setattr(torchvision.models.AlexNet_Weights, "get_state_dict", lambda *_, **__: alexnet.state_dict())
    image = torch.rand(1, 3, 64, 64)
    torch.testing.assert_close(Perceptual("alex")._model.net(image)[-1], alexnet.features[:12](image))


def test_the_euvs_protocol_blacks_out_and_does_not_rescale(vgg):
    image, truth, keep = pictures()
    x, y = ((value * keep).permute(2, 0, 1)[None] for value in (image, truth))
    taps = torch.exp(-((torch.arange(11) - 5) ** 2) / 4.5)
    window = (torch.outer(taps, taps) / taps.sum() ** 2).expand(3, 1, 11, 11)
    mx, my, xx, yy, xy = (F.conv2d(v, window, padding=5, groups=3) for v in (x, y, x * x, y * y, x * y))
    ssim = (
        (2 * mx * my + 1e-4) * (2 * (xy - mx * my) + 9e-4) / (mx**2 + my**2 + 1e-4) / (xx + yy - mx**2 - my**2 + 9e-4)
    )
    figures = measure(image, truth, keep, vgg, "euvs")
    assert figures["ssim"] == pytest.approx(ssim.mean().item(), abs=1e-5)
    assert figures["lpips_vgg"] == pytest.approx(vgg._model(x, y).item(), abs=1e-5)
    kept = keep[..., 0].numpy() > 0
    assert figures["psnr"] == pytest.approx(-10 * np.log10(((image - truth).numpy()[kept] ** 2).mean()), abs=1e-4)
