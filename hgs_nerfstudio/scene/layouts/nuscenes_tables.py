"""nuScenes' tables, as its devkit indexes them. It takes seconds to import, so this module waits until needed."""

from functools import lru_cache
from pathlib import Path

from nuscenes.nuscenes import NuScenes

from hgs_nerfstudio.errors import reading
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.files import read_json
from hgs_nerfstudio.scene.layouts.nuscenes import REMEDY


class _WithoutMaps(NuScenes):
    """The devkit insists on the maps' pictures, which many users leave out and no street needs."""

    def __load_table__(self, table_name: str) -> list[dict]:
        if table_name == "map":
            return [{"token": "", "filename": "", "log_tokens": [log["token"] for log in self.log]}]
        return read_json(Path(self.table_root) / f"{table_name}.json", REMEDY)


@lru_cache(maxsize=1)
def _indexed(folder: Path, _changed: tuple[int, ...]) -> NuScenes:
    say(f"Reading the tables in {folder}")
    with reading(folder, REMEDY, AssertionError, TypeError):
        return _WithoutMaps(folder.name, str(folder.parent), verbose=False)


def indexed_tables(folder: Path) -> NuScenes:
    """Those of the whole dataset take a minute, so the last are kept for its next scene."""
    return _indexed(folder, tuple(path.stat().st_mtime_ns for path in sorted(folder.glob("*.json"))))
