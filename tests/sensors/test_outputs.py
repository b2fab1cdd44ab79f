"""Classes, the lidar, confidence and the ground's mesh, against the generated street."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from plyfile import PlyData

from hgs_nerfstudio import Lidar, Mount, Offset, PixelClass, RigCamera, Run
from hgs_nerfstudio.scene.frame import Photo
from hgs_nerfstudio.synthetic.terrain import ROAD_HALF_WIDTH, centre_line, ground_height
from tests.support.busy import truth_of
from tests.support.helpers import hgs
from tests.support.truth import TRUTH, cast_along


def test_classes_are_the_ray_casters(run):
    camera = run.frames("train")[4].camera
    classes, depth = run.render(camera, False).classes, TRUTH.render(camera).depth
    x, y, z = np.moveaxis(camera.rays().numpy() * depth[..., None] + camera.position, -1, 0)
    heights = z - np.vectorize(ground_height, excluded=[0])(TRUTH.terrain, x, y)
    is_near = (depth > 0) & (depth < 30)
    truths = {
        PixelClass.SKY: depth == 0,
        PixelClass.ROAD: is_near & (heights < 0.02) & (np.abs(y - centre_line(TRUTH.terrain, x)) < ROAD_HALF_WIDTH),
        PixelClass.STATIC: is_near & (heights > 0.3),
    }
    shares = {kind: (classes[truth] == kind).mean() for kind, truth in truths.items()}
    assert min(shares.values()) > 0.75, shares


def test_an_actor_has_its_class_in_pictures_and_sweeps(busy):
    frame = busy.frames("train")[4]
    is_van = truth_of(busy, frame.camera, frame.time).moving
    assert (busy.render(frame, False).classes[is_van] == PixelClass.ACTOR).mean() > 0.9
    scan = busy.scan(frame, Lidar(beams=16, columns=512))
    points = (scan.directions * scan.ranges[..., None])[scan.classes == PixelClass.ACTOR]
    box = busy.actors[0].box_at(frame.time).with_margin(0.15)
    assert len(points) > 20 and box.contains(points @ scan.pose[:3, :3].T + scan.pose[:3, 3]).mean() > 0.9


def test_a_sweep_has_the_ray_casters_ranges(run):
    scan = run.scan(run.frames("train")[7], Lidar(Mount(height=0.3, yaw=20), elevations=(-20, 0, -10, -5), columns=360))
    np.testing.assert_allclose(np.degrees(np.arcsin(scan.directions[:, 0, 2])), [0, -5, -10, -20], atol=1e-6)
    np.testing.assert_allclose(scan.directions[0, [0, 90, 180]], [[-1, 0, 0], [0, 1, 0], [1, 0, 0]], atol=1e-6)
    truth = cast_along(scan.pose[:3, 3], scan.directions @ scan.pose[:3, :3].T)[1]
    is_scored = (truth > 0) & (truth < 40) & (scan.confidence > 0.1)
    assert is_scored.sum() > 200 and np.median(np.abs(scan.ranges - truth)[is_scored]) < 0.25


def test_render_writes_sweeps_as_kitti_does_or_as_ply(busy, tmp_path):
    (tmp_path / "rig.yaml").write_text("lidars: {nose: {beams: 2, lowest: -12, highest: -10, columns: 16}}")
    command = "render", "--load-config", busy.file.parents[1], "--no-enhance", "--rig", tmp_path / "rig.yaml"
    hgs(*command, "--output", tmp_path / "out")
    frame = busy.frames()[3]
    expected = busy.scan(frame, Lidar(beams=2, lowest=-12, highest=-10, columns=16)).points()
    written = np.fromfile(tmp_path / f"out/lidar/nose/{frame.stem}.bin", np.float32).reshape(-1, 4)
    np.testing.assert_allclose(written, expected, atol=1e-4)
    assert np.median(written[:, 2]) == pytest.approx(-1.65, abs=0.2)
    hgs(*command, "--output", tmp_path / "out", "--lidar", "ply")
    vertices = PlyData.read(tmp_path / f"out/lidar/nose/{frame.stem}.ply")["vertex"]
    assert np.array_equal(vertices["x"], written[:, 0]) and PixelClass.ROAD in vertices["class"]


def test_the_grounds_mesh_lies_on_the_true_road_and_faces_up(packed, tmp_path):
    hgs("export", "--load-config", packed, "--output", tmp_path / "ground.obj")
    mesh = trimesh.load(tmp_path / "ground.obj")
    on_road = [p for p in mesh.vertices if 3 < p[0] < 18 and abs(p[1] - centre_line(TRUTH.terrain, p[0])) < 4.5]
    assert len(on_road) > 20 and max(abs(z - ground_height(TRUTH.terrain, x, y)) for x, y, z in on_road) < 0.12
    assert (mesh.face_normals[:, 2] > 0.8).all()


def test_nothing_is_trusted_from_beneath_the_road_or_inside_a_van(busy):
    frame = busy.frames("train")[0]
    places = {"beneath": Offset(height=-2.5, pitch=10), "moving": Offset(lateral=2.9, forward=9.9, height=-0.4)}
    places["parked"] = Offset(lateral=-3.7, forward=22.9, height=-0.4)
    for name, offset in places.items():
        assert busy.render(busy.moved([frame], offset)[0], False).confidence.max() < 0.1, name


@pytest.mark.parametrize("fault", ["masked", "contradicted"])
def test_what_the_photographs_do_not_vouch_for_is_not_trusted(packed, fault):
    run = Run(packed)
    camera, photo = run.frames("train")[5].camera, run.street.photo
    before = run.render(camera, False).confidence

    def spoilt(index):
        rgb = photo(index).rgb
        return Photo(rgb, np.zeros(rgb.shape[:2], bool)) if fault == "masked" else Photo(rgb + np.uint8(128), None)

    run.street = replace(run.street, photo=spoilt)
    assert np.median(run.render(camera, False).confidence) < 0.1 < 0.5 < before.mean()


def test_the_road_does_not_veil_a_low_wide_camera(run):
    (frame,) = run.rigged(run.frames("train")[6:7], {"low": RigCamera(Mount(height=-1.2), (64, 64), fov=100)})
    view, truth = run.render(frame, False), TRUTH.render(frame.camera)
    assert (view.depth[truth.depth == 0] == 0).mean() > 0.7
    assert np.median(np.abs(view.rgb - truth.rgb)[:20]) < 0.06
