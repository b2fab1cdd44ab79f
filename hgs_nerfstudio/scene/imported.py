"""A scene that was imported into the cache. Its run keeps a copy, and so outlasts both the cache and the video."""

import shutil
from pathlib import Path

from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.scene.scene import Scene

LAYOUT, FOLDER = "footage", "imported"


def keep_imported(scene: Scene, run: Path) -> None:
    if scene.layout == LAYOUT and not (run / FOLDER).exists():
        with storage.atomic(run / FOLDER) as draft:
            shutil.copytree(scene.root, draft, ignore=shutil.ignore_patterns(".*"))
