"""123D's three camera models as our lenses. Its pixel centres lie at whole numbers."""

import numpy as np

from hgs_nerfstudio.scene.lens import BROWN, BROWN_FISHEYE, Lens

# A fisheye is fitted out to this many degrees from its axis, which is further than its pinhole sees.
FITTED_DEGREES, FITTED_TERMS = 75.0, 8
MAX_FIT_PIXELS = 0.5
_ANGLES = np.radians(np.linspace(0.1, FITTED_DEGREES, 200))


def _pinhole(description: dict) -> tuple[str, list[float]]:
    pinhole, distortion = description["intrinsics"][:4], description["distortion"]
    if description["is_undistorted"] or distortion is None:
        return "PINHOLE", pinhole
    k1, k2, p1, p2, k3 = distortion
    return BROWN, [*pinhole, p1, p2, k1, k2, k3]


def _fisheye(radii: np.ndarray, aspect: float, cx: float, cy: float) -> tuple[str, list[float]]:
    """The one that puts rays at _ANGLES this many pixels to the side of its centre, and `aspect` times that below."""
    powers = _ANGLES[:, None] ** (1 + 2 * np.arange(FITTED_TERMS))
    terms = np.linalg.lstsq(powers, radii, rcond=None)[0]
    if not np.abs(powers @ terms - radii).max() < MAX_FIT_PIXELS:
        raise ValueError("its fisheye bends too unevenly to be undistorted")
    focal = terms[0]
    return BROWN_FISHEYE, [focal, focal * aspect, cx, cy, 0.0, 0.0, *(terms[1:] / focal)]


def _mei(description: dict) -> tuple[str, list[float]]:
    across, down, cx, cy = description["projection"]
    k1, k2, *_ = description["distortion"] or (0.0, 0.0)
    mirrored = np.sin(_ANGLES) / (np.cos(_ANGLES) + description["mirror_parameter"])
    return _fisheye(across * mirrored * (1 + k1 * mirrored**2 + k2 * mirrored**4), down / across, cx, cy)


def _f_theta(description: dict) -> tuple[str, list[float]]:
    cx, cy, *polynomial = description["intrinsics"][:8]
    return _fisheye(np.polynomial.polynomial.polyval(_ANGLES, polynomial), 1.0, cx, cy)


def lens_of(description: dict) -> Lens:
    read = {"pinhole": _pinhole, "fisheye_mei": _mei, "ftheta": _f_theta}[description["camera_model"]]
    model, params = read(description)
    return Lens(model, description["width"], description["height"], tuple(map(float, params))).from_whole_centres()
