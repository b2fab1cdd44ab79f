"""hgs masks, with the real SAM 2, and Grounding DINO's real class over small random weights."""

import shutil

import numpy as np
import pytest
import torch

from hgs_nerfstudio.masking import grounded_sam
from hgs_nerfstudio.masking.config import MaskConfig
from hgs_nerfstudio.scene.coverage import check_training_frames
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.synthetic.capture import ensure_capture
from hgs_nerfstudio.synthetic.config import CaptureConfig
from tests.support.footage import drive, write_shots
from tests.support.helpers import files_below, hgs, refusal
from tests.support.tiny_detector import SAM


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.setenv("HGS_CACHE", str(tmp_path / "cache"))
    ensure_capture(CaptureConfig(seed=2, routes=("left",), frames=2), tmp_path / "scene")
    return tmp_path / "scene"


def test_sam_outlines_the_car_in_a_box(scene):
    import cv2

    rgb, keep = read_scene(scene).train[0].load()
    _, labels, stats, _ = cv2.connectedComponentsWithStats((~keep).astype(np.uint8))
    largest = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    x, y, width, height, _ = stats[largest].tolist()
    segmenter = grounded_sam.Segmenter(MaskConfig(segmenter=SAM), torch.device("cpu"))
    car, nothing = segmenter.masks(rgb, [torch.tensor([[x, y, x + width, y + height]]), torch.zeros(0, 4)])
    assert (car & (labels == largest)).sum() / (car | (labels == largest)).sum() > 0.7
    assert not nothing.any()


def test_training_finds_the_masks_and_a_stopped_run_continues(scene, detector, tmp_path, capsys):
    shutil.rmtree(scene / "clip_0/foreground_labels")
    check_training_frames(read_scene(scene).train)
    assert "has no masks" in capsys.readouterr().err
    before = files_below(scene)
    arguments = "masks", "--data", scene, "--detector", detector, "--segmenter", SAM, "--parked", "--prompts", "car"
    hgs(*arguments, "--box-threshold", 0)
    assert files_below(scene) == before
    first, second = read_scene(shutil.copytree(scene, tmp_path / "moved")).train
    keep = second.load().keep
    assert not keep.all()
    assert first.load_sky().shape == keep.shape
    second.mask.path.unlink()
    hgs(*arguments, "--box-threshold", 0)
    assert "1 of 2 frames are masked already" in capsys.readouterr().err
    assert np.array_equal(second.load().keep, keep)
    hgs(*arguments, "--box-threshold", 1, "--sky-prompts")
    assert [frame.sky for frame in read_scene(scene).train] == [None] * 2
    assert second.load().keep.mean() > 0.9 > keep.mean()


def test_a_folder_that_holds_no_model_is_refused(scene, tmp_path):
    assert "--detector needs" in refusal("masks", "--data", scene, "--detector", tmp_path, "--segmenter", SAM)


def test_a_model_of_the_wrong_kind_is_named(scene, detector):
    message = refusal("masks", "--data", scene, "--detector", SAM, "--segmenter", SAM)
    assert "is a sam2" in message and "--detector needs Grounding DINO" in message
    message = refusal("masks", "--data", scene, "--detector", detector, "--segmenter", detector)
    assert "is a grounding-dino model, and --segmenter needs SAM 2" in message


@pytest.mark.parametrize("parked", [False, True])
def test_only_detections_that_move_are_outlined(detector, tmp_path, monkeypatch, parked):
    """The two networks are given the true boxes and outlines, since it is the choice among them that is tested."""
    monkeypatch.setenv("HGS_CACHE", str(tmp_path / "cache"))
    shots = drive()[24:32]
    by_picture = {shot.rgb.tobytes(): (shot.traffic, shot.parked) for shot in shots}

    def boxes(_, rgb, prompts):
        corners = [np.argwhere(car)[:, ::-1] for car in by_picture[rgb.tobytes()] if prompts]
        return torch.tensor([[*car.min(0), *car.max(0) + 1] for car in corners]).view(-1, 4).float()

    def outlines(_, rgb, groups):
        inside = np.zeros(rgb.shape[:2], bool)
        for left, top, right, bottom in groups[0].long().tolist():
            inside[top:bottom, left:right] = True
        return [inside & np.logical_or(*by_picture[rgb.tobytes()]), inside]

    monkeypatch.setattr(grounded_sam.Detector, "boxes", boxes)
    monkeypatch.setattr(grounded_sam.Segmenter, "masks", outlines)
    folder = write_shots(tmp_path / "scene", shots)
    hgs("masks", "--data", folder, "--detector", detector, "--segmenter", SAM, *["--parked"] * parked, "--sky-prompts")
    hidden, shot = ~read_scene(folder).train[4].load().keep, shots[4]
    assert hidden[shot.traffic].all() and hidden[shot.parked].mean() == parked
    assert hidden.sum() < 1.4 * (shot.traffic.sum() + parked * shot.parked.sum())
