"""A log's sweeps. Their points are in the vehicle's frame, in the log itself or in the original dataset's files."""

import io
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import DracoPy
import laspy
import lazrs
import numpy as np
import pyarrow as pa
from pyarrow import feather

from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.layouts.arrow_log import EGO
from hgs_nerfstudio.scene.layouts.arrow_log.tables import Log, Stream, pose_of
from hgs_nerfstudio.scene.names import clean_name
from hgs_nerfstudio.scene.sweeps import FloatRows, Returns, Sweep

MERGED, TOP_LIDAR = "lidar.lidar_merged", "2"
# The original files that are rows of floats in the lidar's own frame, and Argoverse 2's, which are tables.
FLOAT_COLUMNS, ARGOVERSE = {"kitti360": 4, "nuscenes": 5}, "av2-sensor"
DECODING_ERRORS = (pa.ArrowException, laspy.LaspyException, lazrs.LazrsError, DracoPy.FileTypeException)


def _xyz(table: pa.Table) -> np.ndarray:
    return np.stack([table[axis].to_numpy() for axis in "xyz"], axis=1)


def _decoded(content: bytes) -> np.ndarray:
    if content.startswith(b"LASF"):
        return laspy.read(io.BytesIO(content)).xyz
    if content.startswith(b"DRACO"):
        return np.asarray(DracoPy.decode(content).points)
    return _xyz(pa.ipc.open_stream(content).read_all())


@lru_cache(maxsize=1)
def _stream(path: Path, _changed: int) -> Stream:
    """A compressed table is inflated whole, so the next sweep must not open it again."""
    return Stream(path)


class VehiclePoints(NamedTuple):
    path: Path
    row: int | None
    """Of the log's table. None for a file of Argoverse 2's own."""
    mount: np.ndarray
    """[4, 4] lidar to vehicle"""

    def read(self) -> np.ndarray:
        try:
            if self.row is None:
                points = _xyz(feather.read_table(self.path))
            else:
                points = _decoded(_stream(self.path, self.path.stat().st_mtime_ns).column("data")[self.row].as_py())
        except DECODING_ERRORS as error:
            raise ValueError(error) from error
        return (points - self.mount[:3, 3]) @ self.mount[:3, :3]


def _mount(stream: Stream) -> np.ndarray:
    """Merged sweeps are taken to be seen from the lidar on the roof."""
    lidars = stream.description if stream.key == MERGED else {TOP_LIDAR: stream.description}
    return pose_of(lidars.get(TOP_LIDAR, next(iter(lidars.values())))["lidar_to_imu_se3"])


def _instants(log: Log, stream: Stream) -> np.ndarray:
    """For each sweep, the time of the vehicle's frame that its points are in. Datasets differ on it."""
    starts, ends = stream.times(), stream.times("end_timestamp_us")
    # Its 20 Hz sweeps are synced to labels at 2 Hz, and then the table pairs each with the sweep that follows.
    if log.dataset == "nuscenes":
        return ends
    ego_times = Stream(log.root / f"{EGO}.arrow").times()
    synced = log.sync.table.select([stream.key, EGO]).drop_null()
    rows, ego_rows = (synced[key].to_numpy() for key in (stream.key, EGO))
    delays = ego_times[ego_rows].clip(starts[rows], ends[rows]) - starts[rows]
    return starts + (np.median(delays) if len(delays) else 0)


def _returns(log: Log, stream: Stream, mount: np.ndarray) -> dict[int, Returns]:
    """By row."""
    column = stream.column("data")
    rows = np.flatnonzero(column.is_valid().to_numpy()).tolist()
    if not stream.holds_paths:
        return {row: VehiclePoints(stream.path, row, mount) for row in rows}
    if log.dataset not in (*FLOAT_COLUMNS, ARGOVERSE):
        say(
            f"The lidar is left out: {stream.path} holds paths to files in {log.dataset}'s own format. To use it, "
            "convert the log with lidar_store_option=binary."
        )
        return {}
    if log.sensor_root is None:
        say(f"The lidar is left out. {log.describe_missing_root(stream)}")
        return {}
    paths = {row: log.sensor_root / clean_name(column[row].as_py()) for row in rows}
    if missing := [path for path in paths.values() if not path.is_file()]:
        say(f"{len(missing)} of {len(paths)} sweeps, such as {missing[0]}, are missing and left out.")
    columns = FLOAT_COLUMNS.get(log.dataset)
    return {
        row: FloatRows(path, columns) if columns else VehiclePoints(path, None, mount)
        for row, path in paths.items()
        if path.is_file()
    }


def read_sweeps(log: Log) -> list[Sweep]:
    sweeps, paths = [], log.paths("lidar")
    for stream in map(Stream, [path for path in paths if path.stem == MERGED] or paths):
        with stream.reading():
            mount, times, sensor = _mount(stream), _instants(log, stream).tolist(), stream.key.removeprefix("lidar.")
            for row, returns in _returns(log, stream, mount).items():
                sweeps.append(Sweep(returns, log.ego_pose_at(times[row]) @ mount, times[row], sensor))
    return sorted(sweeps, key=lambda sweep: sweep.timestamp)
