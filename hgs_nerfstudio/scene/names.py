"""What can be read from an image's name."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

# A number after the last dot, as in 1700000000.100000, is part of the name.
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,3}$")
# Seconds since 1970, from 2001 to 2033: with a fraction, or counted in milli-, micro- or nanoseconds.
_UNIX_TIME = re.compile(r"(?<!\d)(1\d{9})(?:\.(\d+)|(\d{3}|\d{6}|\d{9}))(?!\d)")
# Any time in seconds is below this. So many milliseconds since 1970 had passed in 1973.
_MAX_SECONDS = 1e11
MICROSECOND = 1e-6


def clean_name(name: str) -> str:
    """One spelling for a name that may have passed through Windows or macOS."""
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/")).as_posix()


def without_extension(name: str) -> str:
    return _EXTENSION.sub("", name)


def words_and_numbers(name: str) -> list[str]:
    """Text at the even places and digits at the odd ones: cam0/12 gives cam, 0, /, 12 and an empty end."""
    return re.split(r"([0-9]+)", name)


def natural_order(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(words_and_numbers(name))]


def names_for(paths: Sequence[Path]) -> list[str]:
    """Each path below the deepest folder that holds them all."""
    absolute = [Path(os.path.normpath(path.absolute())) for path in paths]
    common = os.path.commonpath([path.parent for path in absolute])
    return [path.relative_to(common).as_posix() for path in absolute]


def unix_time(name: str) -> float | None:
    found = _UNIX_TIME.findall(name)
    return float(f"{found[-1][0]}.{found[-1][1] or found[-1][2]}") if found else None


def as_seconds(timestamp: float) -> float:
    """Loggers also count in milli-, micro- and nanoseconds since 1970."""
    while _MAX_SECONDS < timestamp < float("inf"):
        timestamp /= 1000
    return timestamp


def counters(names: Sequence[str]) -> np.ndarray:
    """The frame numbers in one camera's names: the last of their numbers that always rises, or else 0, 1, 2 …"""
    numbers = [[float(digits) for digits in words_and_numbers(name)[1::2]] for name in names]
    for place in range(1, min(map(len, numbers)) + 1):
        values = np.array([row[-place] for row in numbers])
        if len(names) > 1 and (np.diff(values) > 0).all():
            return values
    return np.arange(len(names), dtype=float)
