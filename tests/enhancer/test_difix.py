import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from hgs_nerfstudio.enhancer.attention import sliced_attention
from hgs_nerfstudio.enhancer.config import EnhancerConfig
from hgs_nerfstudio.enhancer.difix_checkpoint import blank_difix, our_names
from hgs_nerfstudio.enhancer.interface import View
from hgs_nerfstudio.enhancer.weights import load_enhancer, read_enhancer, save_enhancer
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.imaging import images
from tests.support.helpers import files_below, hgs, refusal
from tests.support.tiny_difix import WEIGHTS, plain_difix

# A folder with outputs of Difix's own code (tiny/) and the real checkpoint's shapes (real_shapes/).
UPSTREAM = Path(os.environ.get("HGS_DIFIX_FIXTURES", "missing"))
needs_upstream = pytest.mark.skipif(not UPSTREAM.is_dir(), reason="HGS_DIFIX_FIXTURES is not set")


def load(folder, precision="fp32"):
    return load_enhancer(EnhancerConfig(str(folder), precision), torch.device("cpu"))


def noise(height, width, seed=0):
    return torch.rand(height, width, 3, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("reference_count", [0, 1])
def test_the_fast_path_equals_the_plain_computation(difix_folder, reference_count):
    render, *references = (noise(40, 56, seed) for seed in range(1 + reference_count))
    enhancer, expected = load(difix_folder), plain_difix(difix_folder, render, *references)
    # The second call takes the reference's latent from the cache.
    for _ in range(2):
        torch.testing.assert_close(
            enhancer.enhance(View(render), list(map(View, references))), expected, atol=2e-4, rtol=0
        )


@needs_upstream
def test_it_matches_upstreams_outputs():
    enhancer, folder = load(UPSTREAM / "tiny/checkpoint"), UPSTREAM / "tiny/cases"
    for case in json.loads((folder / "cases.json").read_text())["cases"]:
        names = filter(None, (case["input"], case["reference"]))
        render, *references = (View(images.to_tensor(images.read_rgb(folder / name))) for name in names)
        assert np.abs(enhancer.enhance(render, references).numpy() - np.load(folder / case["expected"])).max() < 2e-4


@needs_upstream
def test_the_real_checkpoint_fits_key_for_key():
    parts = {"unet": {}, "vae": {}}
    for line in (UPSTREAM / "real_shapes/tensors.tsv").read_text().splitlines()[1:]:
        part, key, shape = line.split("\t")
        parts[part][key] = torch.empty(*map(int, shape.split(",")), device="meta")
    expected = {key: value.shape for key, value in blank_difix(UPSTREAM / "real_shapes").state_dict().items()}
    assert expected.pop("prompt") == (1, 77, 1024)
    assert {key: value.shape for key, value in our_names(parts["unet"], parts["vae"]).items()} == expected


@pytest.mark.parametrize("size", [(1, 1), (37, 53), (9, 1500)])
def test_any_size_comes_back_as_it_went_in(difix_folder, size):
    result = load(difix_folder).enhance(View(noise(*size)), [View(noise(20, 30))])
    assert result.shape == (*size, 3)
    assert result.isfinite().all()


def test_it_works_at_no_more_than_720_by_1280(difix_folder):
    sizes = [load(difix_folder).working_size(*size) for size in ((1920, 1080), (1080, 1920), (1440, 928), (640, 360))]
    assert sizes == [(1280, 720), (720, 1280), (1117, 720), (640, 360)]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_stays_close(difix_folder, precision):
    exact, rough = (load(difix_folder, p).enhance(View(noise(32, 32)), []) for p in ("fp32", precision))
    assert 0 < (exact - rough).abs().mean() < 0.02


def test_sliced_attention_is_close_even_where_the_keys_share_a_large_part():
    queries, keys, values = torch.randn(3, 2, 3, 1500, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    inputs = queries, keys + 30, values
    exact = torch.nn.functional.scaled_dot_product_attention(*(x.double() for x in inputs))
    assert (sliced_attention(*inputs) - exact).norm() < 0.01 * exact.norm()


def test_a_one_view_checkpoint_ignores_references(difix_folder, tmp_path):
    folder = shutil.copytree(difix_folder, tmp_path / "one")
    (folder / "model_index.json").write_text('{"unet": ["diffusers", "UNet2DConditionModel"]}')
    result = load(folder).enhance(View(noise(32, 32)), [View(noise(32, 32, 1))])
    torch.testing.assert_close(result, plain_difix(folder, noise(32, 32)), atol=2e-4, rtol=0)


def test_our_own_format_gives_the_same_picture_and_refuses_newer_ones(difix_folder, tmp_path):
    save_enhancer(read_enhancer(str(difix_folder)), tmp_path)
    torch.testing.assert_close(*(load(folder).enhance(View(noise(32, 32)), []) for folder in (difix_folder, tmp_path)))
    path = tmp_path / "enhancer.json"
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(HgsError, match=r"format 2.*Upgrade"):
        load(tmp_path)


@pytest.mark.parametrize("damage", ["file", "tensor", "truncated"])
def test_an_incomplete_checkpoint_is_refused(difix_folder, tmp_path, damage):
    folder = shutil.copytree(difix_folder, tmp_path / "broken")
    path = folder / "vae" / WEIGHTS
    if damage == "file":
        (folder / "tokenizer/merges.txt").unlink()
    elif damage == "tensor":
        save_file({key: value.clone() for key, value in load_file(path).items() if "skip_conv_2" not in key}, path)
    else:
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(HgsError, match=r"(?s)broken.*incomplete"):
        load(folder)


def test_hgs_enhance_pairs_folders_by_name(difix_folder, tmp_path):
    for seed, name in enumerate(["in/a.png", "in/deep/b.png", "clean/a.png", "clean/deep/b.bmp"]):
        images.write_image(tmp_path / name, images.to_bytes(noise(24, 32, seed)))
    arguments = "enhance", "--input", tmp_path / "in", "--model", difix_folder, "--precision", "fp32"
    hgs(*arguments, "--reference", tmp_path / "clean", "--output", tmp_path / "out")
    assert files_below(tmp_path / "out") == ["a.png", "deep/b.png"]
    views = (images.to_tensor(images.read_rgb(tmp_path / name)) for name in ("in/deep/b.png", "clean/deep/b.bmp"))
    assert (
        np.abs(images.read_rgb(tmp_path / "out/deep/b.png") - 255 * plain_difix(difix_folder, *views).numpy()).max()
        < 0.6
    )
    assert "--overwrite" in refusal(*arguments, "--output", tmp_path / "in")
    assert "no image called a" in refusal(
        *arguments, "--reference", tmp_path / "clean/deep", "--output", tmp_path / "out"
    )
