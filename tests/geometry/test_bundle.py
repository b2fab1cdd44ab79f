import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.bundle import Bundle, Observations, Points, Prior, adjust, misses_of
from hgs_nerfstudio.geometry.poses import unit

FRAMES, POINTS, MATRIX = 6, 80, np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]])


@settings(max_examples=8)
@given(st.integers(0, 999), st.floats(0, 0.2))
def test_poses_and_the_lens_come_back_from_opencvs_projections_despite_outliers(seed, barrel):
    rng = np.random.default_rng(seed)
    turns, positions = (
        rng.normal(0, 0.08, (FRAMES, 3)),
        rng.normal(0, 0.4, (FRAMES, 3)) + np.outer(range(FRAMES), [0, 0, 1]),
    )
    rotations, places = Rotation.from_rotvec(turns).as_matrix(), rng.uniform([-5, -4, 14], [5, 4, 40], (POINTS, 3))
    # The series of (1 + barrel · r²) ** −½.
    terms = np.array([-barrel / 2, 3 * barrel**2 / 8, 0, 0, -5 * barrel**3 / 16])
    pixels = [
        cv2.projectPoints(places, -w, -r.T @ c, MATRIX, terms)[0][:, 0]
        for w, r, c in zip(turns, rotations, positions, strict=True)
    ]
    seen = Observations(*np.indices((FRAMES, POINTS)).reshape(2, -1), np.vstack(pixels))
    seen.pixels[POINTS + 7 :: 53] += 25
    offsets = places + rng.normal(0, 0.2, places.shape) - positions[0]
    points = Points(np.zeros(POINTS, int), unit(offsets), 1 / np.linalg.norm(offsets, axis=1))
    is_free = np.r_[False, [True] * (FRAMES - 2), False][:, None]
    shaken = Rotation.from_rotvec(turns + is_free * rng.normal(0, 0.005, turns.shape)).as_matrix()
    pinholes = np.tile([480.0, 480, 320, 240], (FRAMES, 1))
    start = Bundle(shaken, positions + is_free * rng.normal(0, 0.1, positions.shape), pinholes, np.zeros(2), points)
    weights = 1e5 * np.r_[np.repeat(~is_free, 6), 0, 0]

    def ends_held(bundle):
        changes = Rotation.from_matrix(bundle.rotations @ rotations.transpose(0, 2, 1)).as_rotvec()
        return Prior(
            weights * np.r_[np.c_[changes, bundle.positions - positions].ravel(), 0, 0], sparse.diags_array(weights)
        )

    found = adjust(start, seen, ends_held, 40, noise=0.3)
    assert np.median(misses_of(found, seen)) < 0.02
    assert np.abs(found.positions - positions).max() < 0.01
    assert abs(480 * np.exp(found.lens[0]) - 500) < 1 and abs(found.lens[1] - barrel) < 0.01
