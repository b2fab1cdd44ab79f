"""Holding each tracked corner to the patch that it began with. Frame-to-frame tracking alone creeps as things near."""

import numpy as np
from numba import njit, prange

RADIUS, ITERATIONS = 6, 6
SIDE = 2 * RADIUS + 1
# Keeps a patch from stretching where its content does not ask for that.
STIFFNESS = 0.02
SETTLED_PIXELS = 0.02


@njit(cache=True, fastmath=True)
def _sampled(grey: np.ndarray, warp: np.ndarray, radius: int, patch: np.ndarray) -> bool:
    """Fill `patch` with zero mean and unit variance; False if it leaves the picture."""
    for row in range(-radius, radius + 1):
        for column in range(-radius, radius + 1):
            x = warp[0, 0] * column + warp[0, 1] * row + warp[0, 2]
            y = warp[1, 0] * column + warp[1, 1] * row + warp[1, 2]
            if not (0 <= x < grey.shape[1] - 1 and 0 <= y < grey.shape[0] - 1):
                return False
            left, top = int(x), int(y)
            upper = grey[top, left] + (x - left) * (grey[top, left + 1] - grey[top, left])
            lower = grey[top + 1, left] + (x - left) * (grey[top + 1, left + 1] - grey[top + 1, left])
            patch[row + radius, column + radius] = upper + (y - top) * (lower - upper)
    patch -= patch.mean()
    patch /= patch.std() + 1e-3
    return True


@njit(cache=True, fastmath=True)
def _align(grey: np.ndarray, template: np.ndarray, solver: np.ndarray, warp: np.ndarray) -> float:
    """Inverse compositional Lucas-Kanade."""
    patch, step, likeness = np.empty((SIDE, SIDE), np.float32), np.empty(6, np.float32), -1.0
    for _ in range(ITERATIONS):
        if not _sampled(grey, warp, RADIUS, patch):
            return -1.0
        likeness, misses = (patch * template).mean(), (patch - template).ravel()
        for term in range(6):
            step[term] = (solver[term] * misses).sum()
        a, b, c, d = 1 + step[0], step[1], step[3], 1 + step[4]
        determinant = max(a * d - b * c, 1e-3)
        for axis in range(2):
            across, down = warp[axis, 0], warp[axis, 1]
            warp[axis, 0], warp[axis, 1] = (across * d - down * c) / determinant, (down * a - across * b) / determinant
            warp[axis, 2] -= warp[axis, 0] * step[2] + warp[axis, 1] * step[5]
        if abs(step[2]) + abs(step[5]) < SETTLED_PIXELS:
            break
    return likeness


@njit(cache=True, parallel=True)
def align(grey: np.ndarray, templates: np.ndarray, solvers: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Improve [N, 2, 3] warps from patch to picture in place, and give each patch's correlation there."""
    likeness = np.empty(len(warps))
    for index in prange(len(warps)):
        likeness[index] = _align(grey, templates[index], solvers[index], warps[index])
    return likeness


def cut_patches(grey: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The templates around [N, 2] whole pixels, and for each the [6, SIDE²] matrix from its misses to a step."""
    offsets = np.arange(-RADIUS - 1, RADIUS + 2)
    x, y = corners.astype(int).T
    wide = grey[y[:, None, None] + offsets[:, None], x[:, None, None] + offsets]
    inner = wide[:, 1:-1, 1:-1]
    wide = (wide - inner.mean((1, 2), keepdims=True)) / (inner.std((1, 2), keepdims=True) + 1e-3)
    slopes = np.stack([slope[:, 1:-1, 1:-1].reshape(-1, SIDE**2) for slope in np.gradient(wide, axis=(2, 1))], axis=1)
    places = np.stack([*np.meshgrid(offsets[1:-1], offsets[1:-1]), np.ones((SIDE, SIDE))]).reshape(3, -1)
    descents = (slopes[:, :, None] * places.astype(np.float32)).reshape(-1, 6, SIDE**2)
    normal = descents @ descents.transpose(0, 2, 1)
    stiffness = STIFFNESS * np.trace(normal, axis1=1, axis2=2)[:, None, None] * np.diag([1, 1, 0, 1, 1, 0]) / 4
    solvers = np.linalg.inv(normal + stiffness + 1e-6 * np.eye(6)).astype(np.float32) @ descents
    return np.ascontiguousarray(wide[:, 1:-1, 1:-1]), solvers
