"""A separable filter on the CPU, over zero padding. SSIM runs eight of them a training step."""

import numpy as np
from numba import get_num_threads, prange

from hgs_nerfstudio.kernels.simd import WIDTH, kernel, load, spread, store


@kernel
def _filter(source: np.ndarray, taps: np.ndarray, channels: int, threads: int, result: np.ndarray) -> None:
    (height, length), radius = source.shape, len(taps) // 2
    for thread in prange(threads):
        line = np.zeros(length + 2 * radius * channels, np.float32)
        for y in range(height * np.intp(thread) // threads, height * (np.intp(thread) + 1) // threads):
            # The last vector of a line overlaps the one before it.
            for start in range(0, length, WIDTH):
                x, total = min(start, length - WIDTH), spread(0)
                for row in range(max(0, y - radius), min(height, y + radius + 1)):
                    total += load(source, row * length + x) * taps[row - y + radius]
                store(line, radius * channels + x, total)
            for start in range(0, length, WIDTH):
                x, total = min(start, length - WIDTH), spread(0)
                for tap in range(len(taps)):
                    total += load(line, x + tap * channels) * taps[tap]
                store(result, y * length + x, total)


def filter_image(image: np.ndarray, taps: np.ndarray, result: np.ndarray) -> None:
    """Between contiguous float32 [H, W, C] arrays whose lines are at least a vector long."""
    _filter(image.reshape(len(image), -1), taps, image.shape[2], get_num_threads(), result.reshape(len(image), -1))
