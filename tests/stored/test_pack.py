"""A packed street stands alone."""

import io
import json
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hgs_nerfstudio import HgsError, Offset, Run
from hgs_nerfstudio.stored import quantising
from tests.support.helpers import call, files_below, hgs, refusal

FIRST_FRAME = """
import sys
from hgs_nerfstudio import Run
run = Run(sys.argv[1])
run.render(run.frames()[0].camera)
print(*sys.modules)
"""


def test_it_renders_as_its_run_did_with_the_run_and_the_scene_gone(trained, run, street_copy, tmp_path):
    copy = shutil.copytree(trained.parent, tmp_path / "run")
    hgs("pack", "--load-config", copy / "config.yml", "--data", street_copy, "--output", tmp_path / "a.hgs")
    shutil.rmtree(copy)
    shutil.rmtree(street_copy)
    assert str(tmp_path).encode() not in zipfile.ZipFile(tmp_path / "a.hgs").read("recording.json")
    packed = Run(tmp_path / "a.hgs")
    for split in ("train", "test"):
        ours, theirs = (x.moved(x.frames(split), Offset(lateral=0.5))[7] for x in (packed, run))
        assert (ours.name, ours.timestamp) == (theirs.name, theirs.timestamp)
        np.testing.assert_allclose(ours.camera.pose, theirs.camera.pose, atol=1e-9)
        got, expected = packed.render(ours.camera), run.render(theirs.camera)
        assert 255 * np.abs(got.rgb_raw - expected.rgb_raw).mean() < 0.3
        assert 255 * np.abs(got.rgb - expected.rgb).mean() < 0.6 < 255 * np.abs(got.rgb - got.rgb_raw).mean()
        assert np.median(np.abs(got.depth - expected.depth)) < 0.01
        assert np.abs(got.confidence - expected.confidence).mean() < 0.01


def test_a_run_without_its_scene_renders_splats_and_names_what_enhancing_lacks(trained, street, tmp_path):
    copy = shutil.copytree(trained.parent, tmp_path / "run")
    (copy / "config.yml").write_text(trained.read_text().replace(f"- {street.parent.name}\n", "- gone\n"))
    run = Run(copy)
    assert run.render(run.frames()[0].camera, enhance=False).rgb.std() > 0.1
    with pytest.raises(HgsError, match=r"gone.*is missing.*--data"):
        run.render(run.frames()[0].camera)


@pytest.mark.parametrize("kind", ["packed", "trained"])
def test_the_first_frame_imports_nothing_slow(kind, request):
    modules = set(call("python", "-c", FIRST_FRAME, request.getfixturevalue(kind)).stdout.split())
    assert "hgs_nerfstudio.enhancer.compact" in modules
    assert not modules & {"nerfstudio", "diffusers", "gsplat", "torch._dynamo"}


def test_every_command_that_only_renders_takes_it(packed, street, difix_folder, tmp_path):
    source, quick = ("--load-config", packed), ("--lpips", "none", "--every", 12)
    assert "--data" in refusal("score", *source, *quick)
    hgs("score", *source, *quick, "--data", street, "--output", tmp_path / "scores.json")
    assert json.loads((tmp_path / "scores.json").read_text())["summary"]["training views"]["masked"]["psnr"] > 22
    hgs("report", *source, *quick, "--data", street, "--output", tmp_path / "report.html")
    hgs("export", *source, "--output", tmp_path / "a.ply")
    hgs("render", *source, "--split", "train", "--output", tmp_path / "out")
    assert len(files_below(tmp_path / "out")) == 12
    enhancer = shutil.copytree(difix_folder, tmp_path / "difix")
    hgs("pack", *source, "--enhancer", enhancer, "--output", tmp_path / "difix.hgs")
    camera = Run(packed).frames()[0].camera
    expected = Run(packed, enhancer=enhancer).render(camera).rgb
    shutil.rmtree(enhancer)
    assert np.abs(Run(tmp_path / "difix.hgs").render(camera).rgb - expected).mean() < 0.1 * expected.std()
    assert "made from something else" in refusal("pack", *source, "--output", tmp_path / "difix.hgs")


def rewritten(content, name, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return file.getvalue()


def array_file(values):
    file = io.BytesIO()
    np.save(file, values, allow_pickle=True)
    return file.getvalue()


FAULTS = {
    "empty": (lambda _: b"", "cut short"),
    "cut short": (lambda content: content[: len(content) // 2], "cut short"),
    "flipped bit": (lambda content: content[:90_000] + bytes([content[90_000] ^ 1]) + content[90_001:], "damaged"),
    "text": (lambda _: b"ply\nformat ascii 1.0", "not a packed street"),
    "another zip": (lambda content: content.replace(b"street.json", b"others.json"), "not a packed street"),
    "newer": (
        lambda content: rewritten(content, "street.json", lambda text: text.replace(b'version": 1', b'version": 2', 1)),
        "format 2.*Upgrade",
    ),
    "pickle": (lambda content: rewritten(content, "gaussians/parts.npy", lambda _: array_file([{}])), "damaged"),
    "too few rows": (
        lambda content: rewritten(content, "gaussians/quats.npy", lambda _: array_file(np.zeros((2, 4, 9), "u1"))),
        "quats.*damaged",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_file_gets_one_clear_message(packed, tmp_path, fault):
    damage, words = FAULTS[fault]
    (tmp_path / "bad.hgs").write_bytes(damage(packed.read_bytes()))
    with pytest.raises(HgsError, match=rf"bad\.hgs.*{words}"):
        Run(tmp_path / "bad.hgs")


@given(
    arrays(
        np.float32, st.tuples(st.integers(0, 9), st.integers(0, 3), st.just(3)), elements=st.floats(-200, 200, width=32)
    )
)
def test_planes_round_to_their_step_or_not_at_all(values):
    assert np.array_equal(quantising.from_planes(quantising.to_planes(values, None), None), values)
    np.testing.assert_allclose(quantising.from_planes(quantising.to_planes(values, 0.01), 0.01), values, atol=0.0051)


def test_depth_codes_keep_the_sky_the_unknown_and_two_per_cent():
    values = np.array([0, np.nan, *(1 / np.geomspace(0.3, 2000, 500))], np.float16)
    np.testing.assert_allclose(quantising.from_depth_codes(quantising.to_depth_codes(values)), values, rtol=0.021)
