"""Fitting cameras to their photographs as they are on disk: resized, or taken with a phone held upright."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.frame import Frame, Header


def read_headers(frames: Sequence[Frame]) -> dict[str, Header]:
    """By name. A missing or damaged file is left out here, and reported by whatever needs it."""
    headers = {}
    for frame in frames:
        with suppress(HgsError):
            headers[frame.name] = frame.header()
    return headers


def at_file_sizes(frames: Sequence[Frame], headers: dict[str, Header]) -> list[Frame]:
    """With the same field of view. A frame with no photograph takes after another of its lens."""
    by_lens = {frame.lens: headers[frame.name] for frame in frames if frame.name in headers}
    sized = []
    for frame in frames:
        header = headers.get(frame.name) or by_lens.get(frame.lens)
        sized.append(frame if header is None else frame.at_size(header.size))
    return sized


def stood_upright(frames: Sequence[Frame], headers: dict[str, Header]) -> list[Frame]:
    """Where EXIF says that pictures lie on their side, every frame is turned to have the sky at its top.

    The tags vote on which way is up, since some frames have none and a phone's can flip in mid-drive.
    """
    if not any(header.turns for header in headers.values()):
        return list(frames)
    down = sum(
        frame.camera.turned(headers[frame.name].turns).rotation[:, 1] for frame in frames if frame.name in headers
    )
    upright = []
    for frame in frames:
        leanings = [frame.camera.turned(quarters).rotation[:, 1] @ down for quarters in range(4)]
        upright.append(frame.turned(int(np.argmax(leanings))))
    if count := sum(bool(frame.turns) for frame in upright):
        say(
            f"{count} frames lie on their side, by their EXIF tags. They are turned upright, and their poses with them."
        )
    return upright
