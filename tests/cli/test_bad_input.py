"""Each fault gets one message that names the file and the remedy."""

import json
import resource
import shutil
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image

from hgs_nerfstudio.scene import reader
from tests.support import layouts
from tests.support.helpers import command, refusal
from tests.support.layouts import MOVING, NAMES, POSES, picture, save


def cut(path, keep):
    path.write_bytes(path.read_bytes()[:keep])


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def upside_down(path):
    exif = Image.Exif()
    exif[0x0112] = 3
    save(path, picture(0), exif=exif)


def mirror(path):
    meta = json.loads(path.read_text())
    meta["frames"][0]["transform_matrix"] = np.diag([1, 1, -1, 1]).tolist()
    path.write_text(json.dumps(meta))


def transpose(meta):
    meta["frames"][1]["transform_matrix"] = np.transpose(meta["frames"][1]["transform_matrix"]).tolist()


FIRST = f"images/{NAMES[0]}"
FAULTS = {
    "no images": (layouts.euvs, lambda root: shutil.rmtree(root / "images"), ["images is missing", "nuPlan"]),
    "missing image": (layouts.euvs, lambda root: (root / FIRST).unlink(), [FIRST, "Restore"]),
    "truncated image": (layouts.euvs, lambda root: cut(root / FIRST, 900), [FIRST, "Replace"]),
    "truncated model": (layouts.euvs, lambda root: cut(root / "sparse/0/images.bin", 150), ["images.bin", "export"]),
    "truncated name": (layouts.euvs, lambda root: cut(root / "sparse/0/images.bin", 80), ["images.bin", "export"]),
    "foreign list": (layouts.euvs, lambda root: (root / "test_set.txt").write_text("x.png"), ["test_set.txt", "x.png"]),
    "empty list": (layouts.euvs, lambda root: cut(root / "test_set.txt", 0), ["test_set.txt", "is empty"]),
    "no training": (layouts.euvs, lambda root: (root / "test_set.txt").write_text("\n".join(NAMES)), ["no training"]),
    "turned image": (
        layouts.colmap_project,
        lambda root: save(root / FIRST, np.rot90(picture(0))),
        [FIRST, "24×40", "40×24"],
    ),
    "ambiguous exif": (layouts.colmap_project, lambda root: upside_down(root / FIRST), [FIRST, "EXIF orientation 3"]),
    "nan pose": (
        layouts.colmap_project,
        lambda root: (root / "sparse/0/images.txt").write_text("1 nan 0 0 0 0 0 0 1 a.png"),
        ["images.txt", "a.png", "not valid"],
    ),
    "short line": (
        layouts.colmap_project,
        lambda root: (root / "sparse/0/images.txt").write_text("1 1 0 0 0 0 0 0 1 a.png\n\n2 1 0 0 0 0.5"),
        ["images.txt", "line 3"],
    ),
    "escaping name": (
        layouts.colmap_project,
        lambda root: edit(root / "sparse/0/images.txt", NAMES[0], "../../a.png"),
        ["images.txt", "outside"],
    ),
    "unknown lens": (
        layouts.colmap_project,
        lambda root: edit(root / "sparse/0/cameras.txt", "PINHOLE", "ODD"),
        ["cameras.txt", "ODD"],
    ),
    "huge camera": (
        layouts.colmap_project,
        lambda root: edit(root / "sparse/0/cameras.txt", " 40 24 ", " 90000 90000 "),
        ["cameras.txt", "limit"],
    ),
    "standing still": (
        layouts.colmap_project,
        lambda root: layouts.write_model(root / "sparse/0", dict.fromkeys(NAMES[:3], POSES[0])),
        ["does not move"],
    ),
    "inverted masks": (
        layouts.para_lane,
        lambda root: [save(path, ~MOVING) for path in root.glob("*/foreground_labels/*/*")],
        ["foreground_labels", "90%", "must be bright"],
    ),
    "mirrored pose": (
        layouts.transforms,
        lambda root: mirror(root / "transforms.json"),
        ["transforms.json", "mirrored"],
    ),
    "transposed pose": (
        layouts.transforms,
        lambda root: layouts.edit_json(root / "transforms.json", transpose),
        ["transforms.json", "transposed"],
    ),
    "list of strangers": (
        layouts.transforms,
        lambda root: edit(root / "transforms.json", '"images/trav_1', '"images/trav_9'),
        ["test_filenames", "transforms.json", "names none"],
    ),
    "cropped image": (
        layouts.colmap_project,
        lambda root: save(root / FIRST, picture(0)[:20]),
        [FIRST, "40×20", "shape"],
    ),
    "truncated json": (
        layouts.transforms,
        lambda root: cut(root / "transforms.json", 200),
        ["transforms.json", "frames"],
    ),
    "no poses": (
        layouts.colmap_project,
        lambda root: shutil.rmtree(root / "sparse"),
        ["has no camera poses", "give their folder"],
    ),
    "unrelated images": (layouts.colmap_project, lambda root: None, ["0 inlier matches", "overlap"]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_scenes(fault, tmp_path):
    write, damage, words = FAULTS[fault]
    damage(write(tmp_path))
    message = refusal("seed", "--data", tmp_path)
    assert all(word in message for word in words), message


def test_wrong_options(street, tmp_path):
    assert "Choose from CAMERA_FRONT, clip_0, clip_1, clip_2" in refusal("seed", "--data", street, "--train", "clip_7")
    assert "no lidar point cloud" in refusal("seed", "--data", street, "--points", "lidar")
    assert "does not exist" in refusal("seed", "--data", tmp_path / "nowhere")
    (tmp_path / "file").touch()
    assert "Cannot write" in refusal("seed", "--data", street, "--output", tmp_path / "file/seed.ply")
    for name in "ab":
        layouts.euvs(tmp_path / name)
    assert "holds 2 scenes" in refusal("seed", "--data", tmp_path)


def test_too_many_frames_are_refused(street, monkeypatch):
    monkeypatch.setattr(reader, "MAX_FRAMES", 30)
    assert "36 posed frames" in refusal("seed", "--data", street)


def test_a_huge_image_is_refused_under_a_memory_cap_with_no_traceback(tmp_path):
    path = layouts.colmap_project(tmp_path) / FIRST
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    original = path.read_bytes()
    path.write_bytes(original[:12] + header + struct.pack(">I", zlib.crc32(header)) + original[33:])
    done = subprocess.run(
        command("hgs", "seed", "--data", tmp_path),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2),
    )
    assert done.returncode == 1
    assert FIRST in done.stderr
    assert "limit" in done.stderr
    assert "Traceback" not in done.stderr
