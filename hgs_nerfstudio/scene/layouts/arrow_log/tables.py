"""A log's files: an Arrow table for each stream, whose schema holds its description in MessagePack."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

import msgpack
import numpy as np
import pyarrow as pa

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.poses import pose_at, pose_from
from hgs_nerfstudio.scene.layouts.arrow_log import EGO, SYNC
from hgs_nerfstudio.scene.names import MICROSECOND

REMEDY = "Convert the log again, with py123d 0.7."
# Where a log's paths start, as py123d has it: under the first of these variables that is set, in this subfolder.
SENSOR_ROOTS = {
    "av2-sensor": {"AV2_DATA_ROOT": "sensor"},
    "nuplan": {"NUPLAN_SENSOR_ROOT": "", "NUPLAN_DATA_ROOT": "nuplan-v1.1/sensor_blobs"},
}


def pose_of(values: Sequence[float]) -> np.ndarray:
    """From a position and a quaternion."""
    return pose_from(quaternions.to_matrix(values[3:7]), np.array(values[:3]))


class Stream:
    """One table. It is mapped into memory, so its pictures are read only when they are asked for."""

    def __init__(self, path: Path) -> None:
        self.path, self.key = path, path.stem
        with self.reading():
            self.table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
            self.description = msgpack.unpackb(self.table.schema.metadata[b"metadata"], strict_map_key=False)

    def reading(self) -> AbstractContextManager[None]:
        return reading(self.path, REMEDY, pa.ArrowException, TypeError)

    def column(self, name: str) -> pa.ChunkedArray:
        return self.table[f"{self.key}.{name}"]

    def times(self, name: str = "timestamp_us") -> np.ndarray:
        return self.column(name).to_numpy() * MICROSECOND

    @property
    def holds_paths(self) -> bool:
        return pa.types.is_string(self.column("data").type)


class Log:
    def __init__(self, root: Path) -> None:
        self.root = root
        if not (root / f"{SYNC}.arrow").is_file():
            raise HgsError(f"{root / SYNC}.arrow is missing: py123d writes it last, so it was stopped. {REMEDY}")
        self.sync = Stream(root / f"{SYNC}.arrow")
        with self.sync.reading():
            self.dataset: str = self.sync.description["dataset"]

    def paths(self, kind: str) -> list[Path]:
        return sorted(self.root.glob(f"{kind}.*.arrow"))

    @cached_property
    def ego(self) -> tuple[np.ndarray, np.ndarray]:
        """The vehicle's times and poses."""
        stream = Stream(self.root / f"{EGO}.arrow")
        with stream.reading():
            times, rows = np.unique(stream.times(), return_index=True)
            return times, np.stack([pose_of(values) for values in stream.column("imu_se3").take(rows).to_pylist()])

    def ego_pose_at(self, time: float) -> np.ndarray:
        return pose_at(*self.ego, time)

    @cached_property
    def _root_variables(self) -> dict[str, str]:
        return SENSOR_ROOTS.get(self.dataset, {f"{self.dataset.upper().replace('-', '_')}_DATA_ROOT": ""})

    @cached_property
    def sensor_root(self) -> Path | None:
        """The folder of the original dataset that the log's paths start from, if the user has named it."""
        given = (Path(os.environ[name]) / inner for name, inner in self._root_variables.items() if os.environ.get(name))
        return next((folder.absolute() for folder in given), None)

    def describe_missing_root(self, stream: Stream) -> str:
        return (
            f"{stream.path} holds paths into the original {self.dataset} dataset. Set "
            f"{' or '.join(self._root_variables)} to its folder, as for py123d."
        )
