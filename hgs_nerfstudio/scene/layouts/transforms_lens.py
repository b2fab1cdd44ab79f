"""The lens of a frame in transforms.json, as nerfstudio, instant-ngp and Blender each spell it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.scene.lens import BROWN, BROWN_FISHEYE, Lens

# The order of nerfstudio's distortion_params.
DISTORTION_KEYS = ("k1", "k2", "k3", "k4", "p1", "p2")
PLAIN_MODELS = ("OPENCV", "FULL_OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL", "PERSPECTIVE")
FISHEYE_MODELS = ("OPENCV_FISHEYE", "FISHEYE", "RADIAL_FISHEYE", "SIMPLE_RADIAL_FISHEYE")
_BROWNS = "p1 p2 k1 k2 k3 k4 k5 k6"
# The coefficients of each model that this dialect can spell, in their order.
COEFFICIENTS = {
    BROWN: _BROWNS,
    BROWN_FISHEYE: _BROWNS,
    **dict.fromkeys(("OPENCV", "FULL_OPENCV"), "k1 k2 p1 p2 k3 k4 k5 k6"),
    **dict.fromkeys(("SIMPLE_RADIAL", "RADIAL", *FISHEYE_MODELS, "SIMPLE_FISHEYE"), "k1 k2 k3 k4"),
}


def spelt(lens: Lens, turns: int) -> dict[str, Any]:
    """Its model and coefficients, for its picture turned anticlockwise by so many quarters."""
    if lens.model not in COEFFICIENTS:
        raise HgsError(f"A {lens.model} lens cannot be rendered. Describe a radial or fisheye one like it in a rig.")
    terms = dict(zip(COEFFICIENTS[lens.model].split(), lens.distortion, strict=False))
    for _ in range(turns):
        terms |= {"p1": -terms.get("p2", 0.0), "p2": terms.get("p1", 0.0)}
    model = "OPENCV_FISHEYE" if lens.is_fisheye else "FULL_OPENCV" if lens.model == "FULL_OPENCV" else "OPENCV"
    return {"camera_model": model} | terms


def nerfstudio_lens(model: str, size: tuple[int, int], pinhole: Sequence[float], terms: Mapping[str, float]) -> Lens:
    """From a model's name and its coefficients k1 to k6, p1 and p2."""
    if model not in (*PLAIN_MODELS, *FISHEYE_MODELS):
        raise ValueError(f"{model} cameras are not supported; convert the images to pinhole or fisheye ones")
    k1, k2, k3, k4, k5, k6, p1, p2 = (
        float(terms.get(key) or 0) for key in ["k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2"]
    )
    if model in FISHEYE_MODELS:
        return Lens(BROWN_FISHEYE, *size, (*pinhole, p1, p2, k1, k2, k3, k4, k5, k6))
    # Only OpenCV has k5 and k6, and there they divide, with k4. Metashape, RealityCapture and nerfstudio add k4 on.
    if model == "FULL_OPENCV" or k5 or k6:
        return Lens("FULL_OPENCV", *size, (*pinhole, k1, k2, p1, p2, k3, k4, k5, k6))
    return Lens(BROWN, *size, (*pinhole, p1, p2, k1, k2, k3, k4))


def _focal_length(sources: Sequence[Mapping[str, Any]], axis: str, pixels: int) -> float | None:
    for source in sources:
        if source.get(f"fl_{axis}") is not None:
            return float(source[f"fl_{axis}"])
        radians = source.get(f"camera_angle_{axis}") or math.radians(float(source.get(f"{axis}_fov") or 0))
        if radians:
            if not 0 < float(radians) < math.pi:
                raise ValueError(f"camera_angle_{axis} must be in radians and {axis}_fov in degrees, below a half turn")
            return pixels / 2 / math.tan(float(radians) / 2)
    return None


def lens_of(entry: Mapping[str, Any], shared: Mapping[str, Any], size: tuple[int, int]) -> Lens:
    """What a frame's `entry` says comes before what the file says for all."""
    focal_lengths = [_focal_length([entry, shared], axis, pixels) for axis, pixels in zip("xy", size, strict=True)]
    known = [length for length in focal_lengths if length is not None]
    if not known:
        raise ValueError("it gives neither fl_x nor camera_angle_x")
    fields = {**shared, **entry}
    pinhole = known[0], known[-1], fields.get("cx", size[0] / 2), fields.get("cy", size[1] / 2)
    if listed := fields.get("distortion_params"):
        fields |= zip(DISTORTION_KEYS, listed, strict=True)
    model = fields.get("camera_model") or "OPENCV"
    if fields.get("is_fisheye") and model in PLAIN_MODELS:
        model = "OPENCV_FISHEYE"
    return nerfstudio_lens(model, size, [float(value) for value in pinhole], fields)
