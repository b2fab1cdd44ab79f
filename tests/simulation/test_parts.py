import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from shapely import Polygon

from hgs_nerfstudio.simulation.bicycle import Bicycle
from hgs_nerfstudio.simulation.footprints import Footprints

rectangles = st.tuples(st.floats(-4, 4), st.floats(-4, 4), st.floats(0, 6.3), st.floats(0.3, 5), st.floats(0.3, 2))


@given(rectangles, rectangles)
def test_footprints_overlap_where_shapelys_polygons_do(first, second):
    def polygon(x, y, angle, length, width):
        corners = (
            x + 1j * y + np.exp(1j * angle) * (np.r_[1, 1, -1, -1] * length + 1j * np.r_[1, -1, -1, 1] * width) / 2
        )
        return Polygon(np.c_[corners.real, corners.imag])

    def footprint(x, y, angle, *size):
        return Footprints(np.array([x, y]), np.array([np.cos(angle), np.sin(angle)]), np.array(size))

    a, b = polygon(*first), polygon(*second)
    if a.distance(b) > 1e-6 or a.intersection(b).area > 1e-6:
        assert footprint(*first).overlap(footprint(*second)) == a.intersects(b)


@given(st.floats(5, 20), st.floats(-0.3, 0.3), st.floats(-4, 3))
def test_the_bicycle_follows_the_textbooks_rear_axle(speed, rate, acceleration):
    def change(time, state):
        now, heading = speed + acceleration * time, state[2]
        steering = np.tan(rate * time)
        rear = now / np.hypot(1, steering / 2)
        return rear * np.cos(heading), rear * np.sin(heading), rear * steering / 2.7

    x, y, heading = solve_ivp(change, (0, 1), [-1.35, 0, 0], rtol=1e-8).y[:, -1]
    car = Bicycle(np.zeros(3), 0.0, speed)
    for _ in range(10):
        car = car.driven(rate, acceleration, 0.1)
    expected = [x + 1.35 * np.cos(heading), y + 1.35 * np.sin(heading), heading]
    np.testing.assert_allclose([*car.place[:2], car.heading], expected, atol=0.03)


def test_braking_stops_a_car_and_never_reverses_it():
    car = Bicycle(np.zeros(3), 0.0, 4.0).driven(0, -8, 1).driven(0, -8, 1)
    assert (car.place[0], car.speed) == (4**2 / 16, 0)
