"""Arrays as few bytes that deflate well, for a packed street."""

import numpy as np

# An inverse depth is kept as one byte: unknown, sky, or so many steps of DEPTH_RATIO beyond NEAREST metres.
UNKNOWN, SKY, FIRST_DEPTH = 0, 1, 2
NEAREST, DEPTH_RATIO = 0.2, 1.04


def to_planes(values: np.ndarray, step: float | None) -> np.ndarray:
    """[N, ...] floats as [bytes, ..., N] bytes: rounded to 16-bit multiples of `step`, or exact where that is None.

    Like bytes of like numbers then lie side by side.
    """
    numbers = values.astype("<f4") if step is None else np.round(values / step).clip(-(2**15), 2**15 - 1).astype("<i2")
    return np.ascontiguousarray(np.ascontiguousarray(numbers)[..., None].view(np.uint8).T)


def from_planes(planes: np.ndarray, step: float | None) -> np.ndarray:
    whole = np.zeros(planes.shape[1:], f"<u{len(planes)}")
    for place, plane in enumerate(planes):
        whole |= plane.astype(whole.dtype) << 8 * place
    numbers = whole.view("<f4") if step is None else whole.view("<i2") * np.float32(step)
    return np.ascontiguousarray(numbers.T)


def to_depth_codes(inverse_depths: np.ndarray) -> np.ndarray:
    values = inverse_depths.astype(np.float32)
    steps = -np.log(NEAREST * np.where(values > 0, values, 1)) / np.log(DEPTH_RATIO)
    codes = np.round(FIRST_DEPTH + steps).clip(FIRST_DEPTH, 255)
    return np.select([values > 0, values == 0], [codes, SKY], UNKNOWN).astype(np.uint8)


def from_depth_codes(codes: np.ndarray) -> np.ndarray:
    table = 1 / (NEAREST * DEPTH_RATIO ** (np.arange(256.0) - FIRST_DEPTH))
    table[[UNKNOWN, SKY]] = np.nan, 0
    return table.astype(np.float16)[codes]
