"""The best unbroken line through a table."""

from itertools import pairwise

import numpy as np


def best_seam(gains: np.ndarray) -> tuple[np.ndarray, float]:
    """A column for each row, each within one of the last, with the greatest sum; and that sum."""
    totals = np.pad(gains.astype(float), ((0, 0), (1, 1)), constant_values=-np.inf)
    for before, row in pairwise(totals):
        row[1:-1] += np.maximum(np.maximum(before[:-2], before[2:]), before[1:-1])
    columns = [int(totals[-1].argmax())]
    for row in totals[-2::-1]:
        columns.append(columns[-1] - 1 + int(row[columns[-1] - 1 : columns[-1] + 2].argmax()))
    return np.array(columns[::-1]) - 1, float(totals[-1].max())
