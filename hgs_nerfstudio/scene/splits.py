"""Which frames train and which are targets."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.scene import Scene

HOLD_OUT_EVERY = 8
OWN_TRAINING_FRAMES = "train"


def _matches(frame: Frame, choice: str) -> bool:
    number = frame.traversal.rpartition("_")[2]
    return choice in (frame.traversal, number, frame.sensor, frame.label, frame.name) or fnmatchcase(frame.name, choice)


def chosen_frames(scene: Scene, choices: Sequence[str]) -> set[Frame]:
    frames = scene.frames
    chosen: set[Frame] = set()
    for choice in filter(None, (part.strip() for text in choices for part in text.split(","))):
        found = (
            set(scene.train or frames) if choice == OWN_TRAINING_FRAMES else {f for f in frames if _matches(f, choice)}
        )
        if not found:
            known = sorted({name for frame in frames for name in (frame.traversal, frame.sensor) if name})
            raise HgsError(
                f"{scene.root} has nothing called {choice}. Choose from {', '.join(known[:20])}, or give a pattern "
                f"for image names such as {frames[0].name}."
            )
        chosen |= found
    return chosen


def choose_splits(scene: Scene, train: Sequence[str], target: Sequence[str]) -> Scene:
    """Apply the user's choices over the layout's own split. No frame ends up in both."""
    frames = scene.frames
    trained, targets = chosen_frames(scene, train), chosen_frames(scene, target)
    has_own_split = bool(scene.train or scene.targets)
    if not train:
        free = [frame for frame in frames if frame not in targets]
        own = scene.train if has_own_split else (frame for frame in free if frame.traversal == free[0].traversal)
        trained = set(own) - targets
    if not target:
        targets = set(scene.targets if has_own_split else frames) - trained
    for index, frame in enumerate([frame for frame in frames if frame in trained and frame in targets]):
        (trained if index % HOLD_OUT_EVERY == HOLD_OUT_EVERY // 2 else targets).remove(frame)
    if not trained:
        raise HgsError(f"{scene.root} is left with no training frames. Check --train, --target and its own lists.")
    return replace(
        scene,
        train=[frame for frame in frames if frame in trained],
        targets=[frame for frame in frames if frame in targets],
        spare=[frame for frame in frames if frame not in trained and frame not in targets],
    )
