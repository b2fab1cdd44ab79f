import numpy as np
import pytest

from hgs_nerfstudio import Edit
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.synthetic.terrain import ground_height
from hgs_nerfstudio.traffic.scenario import read_scenario
from tests.support.busy import to_truth
from tests.support.drive import VAN, drive, van_poses
from tests.support.helpers import ROOT, hgs
from tests.support.truth import TRUTH


def true_place(run, number, time):
    (actor,) = (actor for actor in run.actors if actor.number == number)
    return (to_truth(run) @ actor.box_at(time).pose)[:3, 3]


def assert_on_its_wheels(run, actor, times):
    for time in times:
        corners = np.c_[actor.box_at(time).corners(), np.ones(8)][::2] @ to_truth(run).T
        assert max(abs(z - ground_height(TRUTH.terrain, x, y)) for x, y, z, _ in corners) < 0.15


def test_removing_and_delaying_leave_the_run_as_it_was(busy):
    frame = busy.frames("train")[5]
    np.testing.assert_array_equal(
        busy.with_scenario([Edit(1, remove=True)]).render(frame, False).rgb, busy.render(frame.camera, False).rgb
    )
    late = busy.with_scenario([Edit(1, delay=5)])
    assert not late.render(frame, False).labels and late.fingerprint(False) != busy.fingerprint(False)
    np.testing.assert_allclose(true_place(late, 1, 5.5), true_place(busy, 1, 0.5), atol=1e-6)


def test_a_cut_in_steers_into_the_next_lane(busy):
    run = busy.with_scenario([Edit(1, lateral=-3.2, lateral_at=0.1, lateral_seconds=0.7)])
    aside = [true_place(run, 1, time)[1] - van_poses(time)["moving"][1, 3] for time in (0, 0.45, 0.9)]
    np.testing.assert_allclose(aside, [0, 1.6, 3.2], atol=0.2)
    actor = run.actors[0]
    heading, velocity = actor.box_at(0.45).pose[:3, 0], actor.trajectory.velocity_at(0.45)
    assert heading @ velocity > 0.99 * np.linalg.norm(velocity)
    assert_on_its_wheels(run, actor, (0, 0.45, 0.9))


def test_a_hard_stop_takes_its_braking_distance_and_then_stands(busy):
    run = busy.with_scenario(ROOT / "examples/hard_stop.yaml")
    assert [actor.number for actor in run.actors] == [1, 2]
    start = drive()[0].cameras[0].position[0]
    along = [true_place(run, 2, time)[0] - start for time in (0, 2, 3.25, 500)]
    np.testing.assert_allclose(along, [25, 45, 45 + 10**2 / 16, 45 + 10**2 / 16], atol=0.5)
    assert_on_its_wheels(run, run.actors[1], [0])
    assert not run.actors[1].trajectory.velocity_at(4).any()


def test_a_nearer_copy_hides_the_one_behind_it(busy):
    run = busy.with_scenario([Edit(1, copy=True, waypoints=[[0, 7, 0.6], [1, 7.1, 0.6]])])
    hidden, near = run.render(run.frames("train")[0], False).labels
    assert hidden.visibility < 0.8 < 0.9 < near.visibility


def test_an_actor_comes_in_from_another_street(busy, run, tmp_path, capsys):
    busy.pack(tmp_path / "other.hgs")
    scenario = tmp_path / "guest.yaml"
    scenario.write_text("- actor: 1\n  source: other.hgs\n  waypoints: [[0, 12, 3.2], [2, 20, 3.2]]\n")
    frame = run.frames("train")[0]
    view = run.with_scenario(scenario).render(frame, False)
    (label,) = view.labels
    ahead, left, _ = label.box.centre - frame.camera.position
    np.testing.assert_allclose([ahead, left, *label.box.size], [12, -3.2, *VAN], atol=0.3)
    red, green, _ = np.median(view.rgb[view.instances == 1], 0)
    assert red > 2 * green
    hgs("actors", "--load-config", run.file.parents[1], "--scenario", scenario)
    assert capsys.readouterr().out.split()[-8:] == ["1", "Van", "4.6×1.9×2.1", "0.0", "2.0", "12.0", "3.2", "4.0"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("actor: 1", "line 1: A scenario is a list"),
        ("- actor: 1\n  dealy: 2", "line 2: an edit has no dealy. Is it delay?"),
        ("- actor: 1\n\n  delay: soon", "line 3: delay is 'soon'"),
        ("- actor: 1\n  delay: .nan", "line 2: delay is nan"),
        ("- actor: 1\n  delay: 1\n  actor: 2", "line 3: actor is given twice"),
        ("- actor: 1\n- delay: 1", "line 2: the edit names no actor"),
        ("- actor: 1\n  waypoints: [[1, 0, 0], [0, 5, 0]]", "line 2: waypoints"),
        ("- actor: 1\n  lateral: [1", "line 2"),
        ("# Nobody\n- actor: 7", "line 2: the street has no actor 7. Its actors are 1"),
        ("- actor: 1\n  stop_at: 30", "line 2: actor 1 is in the street from 0.0 to 0.9 s"),
        ("- actor: 1\n  source: gone.hgs\n  waypoints: [[0, 0, 0], [1, 5, 0]]", "line 2: .*gone.hgs"),
        ("- actor: !!python/object/apply:print [1]", "line 1"),
    ],
)
def test_a_bad_scenario_names_its_line(busy, tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(HgsError, match=f"(?s)bad.yaml.*{message}"):
        busy.with_scenario(tmp_path / "bad.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_scenario_reads_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes("# à gauche\r\n- actor: 1\r\n  stop-at: 2\r\n".encode(encoding))
    assert read_scenario(tmp_path / "a.yaml") == [Edit(1, stop_at=2)]
