"""The RealADSim challenge: a COLMAP project to train on, and another whose list names the targets."""

from dataclasses import replace
from pathlib import Path

from hgs_nerfstudio.scene.held_out import listed_in_file
from hgs_nerfstudio.scene.layouts import colmap_project
from hgs_nerfstudio.scene.scene import Scene

NAME = "challenge"


def recognises(root: Path) -> bool:
    return colmap_project.recognises(root / "train") and colmap_project.recognises(root / "test")


def read(root: Path) -> Scene:
    training, test = (colmap_project.read_unsplit(root / part, loose_size=True) for part in ("train", "test"))
    targets = listed_in_file(test.train, root / "test/test_set.txt")
    names = {frame.name for frame in targets}
    train = [frame for frame in training.train if frame.name not in names]
    return replace(training, root=root, layout=NAME, train=train, targets=targets, fixes_target_sizes=True)
