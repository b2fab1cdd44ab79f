"""The ways in which a scene marks the frames that must never train."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.files import content_lines
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.names import clean_name, without_extension

# What `ns-process-data --eval-data` calls its held-out images.
EVALUATION_PREFIX = "frame_eval_"


class Split(NamedTuple):
    train: list[Frame]
    targets: list[Frame]
    spare: list[Frame]


def _endings(stem: str) -> list[str]:
    """a/b/c, b/c and c."""
    parts = stem.split("/")
    return ["/".join(parts[first:]) for first in range(len(parts))]


def listed(frames: Sequence[Frame], entries: Iterable[str], source: object) -> list[Frame]:
    """The frames that a list names. Its entries may have more folders than their names, or fewer, and any extension."""
    by_stem, by_ending = {frame.stem: frame for frame in frames}, defaultdict(list)
    for frame in frames:
        for ending in _endings(frame.stem):
            by_ending[ending].append(frame)
    found: set[Frame] = set()
    unknown, names = [], [clean_name(entry.strip()) for entry in entries]
    for name in names:
        stems = [name, without_extension(name)]
        whole = [by_stem[ending] for stem in stems for ending in _endings(stem) if ending in by_stem]
        matches = whole[:1] or [frame for stem in stems for frame in by_ending.get(stem, [])]
        found.update(matches)
        unknown += [] if matches else [name]
    # With no targets found, their photographs would train.
    if not found:
        start = f"begins with {names[0]}" if names else "is empty"
        raise HgsError(f"{source} {start}, and names none of the posed images, such as {frames[0].name}. Mend it.")
    if unknown:
        say(f"{source} names {len(unknown)} images that have no pose, such as {unknown[0]}.")
    return [frame for frame in frames if frame in found]


def listed_in_file(frames: Sequence[Frame], path: Path) -> list[Frame]:
    return listed(frames, (line for _, line in content_lines(path)), path)


def is_named_for_evaluation(frame: Frame) -> bool:
    return PurePosixPath(frame.name).name.startswith(EVALUATION_PREFIX)


def split_by_lists(
    frames: Sequence[Frame], train_list: Sequence[Frame] | None, held_out_lists: dict[str, list[Frame]]
) -> Split:
    """A frame that is held out in any way is a target. Of the rest, those of `train_list` train, or else all."""
    may_train = set(frames if train_list is None else train_list)
    held_out = set(filter(is_named_for_evaluation, frames))
    for source, members in held_out_lists.items():
        # nerfstudio wants every list or none, so people fill the spare ones with the training frames.
        if train_list is not None and may_train <= set(members):
            say(f"{source} repeats every training frame, so it holds none of them out.")
            held_out |= set(members) - may_train
        else:
            held_out |= set(members)
    return Split(
        [frame for frame in frames if frame in may_train and frame not in held_out],
        [frame for frame in frames if frame in held_out],
        [frame for frame in frames if frame not in may_train and frame not in held_out],
    )
