"""Checks of the training photographs and their masks, before any long work."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.frame import Frame, Photo
from hgs_nerfstudio.scene.pose_faults import describe_kinks, kinks

MIN_KEPT = 0.15


def check_training_frames(frames: Sequence[Frame], photo: Callable[[int], Photo] | None = None) -> float:
    """Decode every frame, through `photo` if given; return the share of pixels that masks keep."""

    def kept(index: int) -> float:
        keep = (photo(index) if photo else frames[index].load()).keep
        return 1.0 if keep is None else float(keep.mean())

    for frame in frames:
        frame.header()
    with ThreadPoolExecutor(4) as pool:
        shares = np.array(list(pool.map(kept, range(len(frames)))))
    if found := kinks(frames):
        say(describe_kinks(found))
    masked = [index for index, frame in enumerate(frames) if frame.mask]
    if not masked:
        say("This scene has no masks, so moving objects will smear.")
        return float(shares.mean())
    if shares[masked].mean() < MIN_KEPT:
        mask = frames[masked[0]].mask
        assert mask is not None
        raise HgsError(
            f"The masks, such as {mask.path}, hide {1 - shares[masked].mean():.0%} of the pixels. In this layout "
            f"moving objects must be {'bright' if mask.bright_hides else 'black'}; invert the masks if they are not."
        )
    if len(masked) < len(frames):
        first = next(frame for frame in frames if not frame.mask)
        say(f"{len(frames) - len(masked)} training frames, such as {first.name}, have no mask and are used whole.")
    return float(shares.mean())
