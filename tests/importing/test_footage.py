import numpy as np
import pytest
from PIL import Image

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.importing import footage
from hgs_nerfstudio.importing.source import footage_at
from hgs_nerfstudio.scene.options import VideoOptions
from tests.support.footage import write_footage

# Each has its own brightness, and a white corner at its top left.
PICTURES = [
    np.pad(np.full((16, 16, 3), 255, np.uint8), ((0, 32), (0, 48), (0, 0)), constant_values=2 * n) for n in range(100)
]


def read(path, **options):
    return list(footage_at(path, VideoOptions(**options)).pictures())


@pytest.mark.parametrize("quarters", range(4))
def test_a_rotation_tag_stands_the_pictures_upright(tmp_path, quarters):
    stored = [np.rot90(picture, -quarters) for picture in PICTURES[:3]]
    found = read(write_footage(tmp_path / "a.mp4", stored, rotation=90 * quarters))
    assert np.abs(found[2].rgb.astype(int) - PICTURES[2]).mean() < 3


@pytest.mark.parametrize("name", ["a.mp4", "a.MOV", "a.mkv", "a.ts", "http: a%d.mp4"])
def test_uneven_times_are_kept_from_the_start_of_the_video_not_of_the_part(tmp_path, name):
    times = np.r_[0, np.random.default_rng(0).choice([0.1, 0.2, 0.4], 99).cumsum()]
    found = read(write_footage(tmp_path / name, PICTURES, times + 2 * (name == "a.ts")), start=9.05, end=15.05)
    wanted = np.flatnonzero((times > 9.05) & (times < 15.05))
    assert [picture.seconds for picture in found] == pytest.approx(times[wanted], abs=1e-3)
    assert [picture.rgb[30:].mean() for picture in found] == pytest.approx(2 * wanted, abs=1.5)


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
def test_a_cut_off_file_is_refused_and_its_whole_part_reads(tmp_path, name, options):
    noisy = np.random.default_rng(0).integers(0, 255, (100, 48, 64, 3), np.uint8)
    path = write_footage(tmp_path / name, noisy, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(HgsError, match=rf"{name} is damaged or cut off after [45]\.\d+ s.*--end") as caught:
        read(path)
    assert len(read(path, end=float(str(caught.value).split()[-1].rstrip(".")))) > 40


def test_damage_in_the_middle_is_not_painted_over(tmp_path):
    path = write_footage(tmp_path / "a.mp4", np.random.default_rng(0).integers(0, 255, (40, 48, 64, 3), np.uint8))
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 6000] = bytes(6000)
    path.write_bytes(content)
    with pytest.raises(HgsError, match=r"damaged or cut off after [12]\."):
        read(path)


@pytest.mark.parametrize("content", [b"", b"hello" * 99, b"ffconcat version 1.0\nfile other.mp4\n"])
def test_what_is_no_video_is_refused_and_leads_to_no_other_file(tmp_path, content, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_footage(tmp_path / "other.mp4", PICTURES[:3])
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(HgsError, match=r"Cannot read .*a.mp4"):
        read(tmp_path / "a.mp4")


def test_a_long_video_is_refused_by_its_header_and_a_part_of_it_reads(tmp_path):
    path = write_footage(tmp_path / "a.mp4", PICTURES, 4.0 * np.arange(100))
    with pytest.raises(HgsError, match=f"limit of {footage.MAX_SECONDS} s"):
        footage_at(path, VideoOptions())
    with pytest.raises(HgsError, match="is only 39"):
        footage_at(path, VideoOptions(start=500))
    assert len(read(path, start=199)) == 50


def test_a_folder_is_read_by_number_upright_and_through_a_wrapper(tmp_path):
    (tmp_path / "frames").mkdir()
    exif = Image.Exif()
    exif[274] = 6
    for number in (8, 9, 10, 12):
        Image.fromarray(np.rot90(PICTURES[number])).save(tmp_path / f"frames/f{number}.png", exif=exif)
    (tmp_path / "frames/._f8.png").write_text("left by macOS")
    found = read(tmp_path)
    assert [picture.seconds for picture in found] == pytest.approx([0, 0.1, 0.2, 0.4])
    assert np.array_equal([picture.rgb for picture in found], [PICTURES[number] for number in (8, 9, 10, 12)])


@pytest.mark.parametrize(
    "options", [{"fov": 1.2}, {"camera_height": 140}, {"lane_width": np.nan}, {"start": 3, "end": 2}]
)
def test_options_out_of_range_are_named(tmp_path, options):
    with pytest.raises(HgsError, match=f"--{next(iter(options)).replace('_', '-')}"):
        footage_at(tmp_path, VideoOptions(**options))
