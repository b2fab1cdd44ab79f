"""123D's Arrow logs, as py123d converts Waymo, Argoverse 2, PandaSet, KITTI-360, nuPlan and others."""

from pathlib import Path

from hgs_nerfstudio.scene.scene import Scene

NAME = "123D"
SYNC, EGO = "sync", "ego_state_se3"


def recognises(root: Path) -> bool:
    return any((root / f"{key}.arrow").is_file() for key in (SYNC, EGO))


def read(root: Path) -> Scene:
    # pyarrow is slow to import, and other layouts do without it.
    from hgs_nerfstudio.scene.layouts.arrow_log import boxes, cameras, lidar, tables

    log = tables.Log(root)
    frames, sweeps, tracks = cameras.read_frames(log), lidar.read_sweeps(log), boxes.read_tracks(log)
    return Scene(root, NAME, frames, [], metres_per_unit=1.0, sweeps=sweeps, tracks=tracks)
