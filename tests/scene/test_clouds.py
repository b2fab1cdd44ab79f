import numpy as np
import pytest

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.scene.clouds import read_cloud, write_ply
from hgs_nerfstudio.scene.reader import read_scene
from tests.support import layouts


def test_a_cloud_that_claims_too_many_points_is_refused(tmp_path):
    (tmp_path / "a.ply").write_text(
        "ply\nformat ascii 1.0\nelement vertex 900000000000\nproperty float x\nend_header\n1\n"
    )
    with pytest.raises(HgsError, match=r"a\.ply"):
        read_cloud(tmp_path / "a.ply")


def test_clouds_in_each_format(tmp_path):
    for write in (layouts.euvs, layouts.challenge):
        points, colours = read_cloud(*read_scene(write(tmp_path / write.__name__)).cloud_files("given"))
        assert (points.tolist(), colours.tolist()) == ([[1, 2, 3]], [[4, 5, 6]])
    header = "ply\r\nformat ascii 1.0\r\nelement vertex 2\r\n" + "".join(
        f"property double {axis}\r\n" for axis in "xyz"
    )
    (tmp_path / "a.ply").write_bytes(f"{header}end_header\r\n500000.001 4000000.002 3\r\nnan 0 0".encode())
    points, colours = read_cloud(tmp_path / "a.ply")
    assert (points.tolist(), colours.tolist()) == ([[500000.001, 4000000.002, 3]], [[128] * 3])
    write_ply(tmp_path / "b.ply", {"x y z": points, "red green blue": colours})
    assert np.array_equal(read_cloud(tmp_path / "b.ply")[0], points)


def test_only_the_training_clips_clouds_are_offered(tmp_path):
    layouts.para_lane(tmp_path)
    for clip in ("clip_0", "clip_1"):
        (tmp_path / clip / "sparse/0/merged_lidar_pcd.ply").touch()
    assert read_scene(tmp_path, ["clip_1"]).cloud_files("lidar") == [tmp_path / "clip_1/sparse/0/merged_lidar_pcd.ply"]
