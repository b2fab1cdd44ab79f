"""Writes these logs with the real py123d 0.7.0, which needs an environment of its own. From the project's root:

python tests/samples/123d/write.py dump drive.npz
OTHER/bin/python tests/samples/123d/write.py convert drive.npz tests/samples/123d
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

# Each log's pictures, its lidar's codec, and whether it is written stream by stream.
LOGS = {
    "jpeg": ("jpeg_binary", "laz", False),
    "png": ("png_binary", "draco", True),
    "mp4": ("mp4", "ipc_zstd", False),
    "paths": ("path", None, True),
}
RAYS = np.array([[0.0, 0.0, 1.0], [0.3, -0.2, 1.0], [-0.5, 0.4, 1.0]])


def dump(path, count=3, width=48, height=28):
    from tests.support import drive

    instants = drive.drive(int(count), int(width), int(height))
    np.savez(
        path,
        microseconds=[round(instant.time * 1e6) for instant in instants],
        vehicles=[instant.vehicle for instant in instants],
        pictures=[instant.pictures[0] for instant in instants],
        boxes=[list(instant.boxes.values()) for instant in instants],
        van=drive.VAN,
        matrix=drive.opencv_matrix(instants[0].cameras[0]),
        mounts=[drive.CAMERA_MOUNTS[0], drive.LIDAR_MOUNT],
        **{f"points_{number}": instant.points_from(instant.lidar) for number, instant in enumerate(instants)},
    )


def _streams(drive, original):
    """KITTI-360's way: the vehicle's pose is for the middle of each sweep."""
    from py123d import datatypes as d
    from py123d.datatypes.vehicle_state.ego_state_metadata import get_carla_lincoln_mkz_2020_metadata
    from py123d.geometry import BoundingBoxSE3, PoseSE3
    from py123d.parser.base_dataset_parser import ParsedCamera, ParsedLidar
    from py123d.parser.registry import KITTI360BoxDetectionLabel

    pose, time = PoseSE3.from_transformation_matrix, d.Timestamp.from_us
    (camera_mount, lidar_mount), (height, width) = drive["mounts"], drive["pictures"].shape[1:3]
    intrinsics = d.PinholeIntrinsics.from_camera_matrix(drive["matrix"])
    camera = d.PinholeCameraMetadata(
        "image_00", d.CameraID.PCAM_F0, intrinsics, None, width, height, pose(camera_mount)
    )
    top = d.LidarID.LIDAR_TOP
    lidar = d.LidarMergedMetadata({top: d.LidarMetadata("velodyne", top, pose(lidar_mount))})
    original.mkdir(parents=True, exist_ok=True)
    for number, (now, vehicle) in enumerate(zip(drive["microseconds"].tolist(), drive["vehicles"], strict=True)):
        Image.fromarray(drive["pictures"][number]).save(original / f"{number}.png")
        np.pad(drive[f"points_{number}"], ((0, 0), (0, 1))).tofile(original / f"{number}.bin")
        boxes = [
            d.BoxDetectionSE3(
                d.BoxDetectionAttributes(KITTI360BoxDetectionLabel.TRUCK, f"van {index}"),
                BoundingBoxSE3(pose(box), *drive["van"]),
            )
            for index, box in enumerate(drive["boxes"][number])
        ]
        yield [
            d.EgoStateSE3.from_imu(pose(vehicle), get_carla_lincoln_mkz_2020_metadata(), timestamp=time(now)),
            d.BoxDetectionsSE3(boxes, time(now), d.BoxDetectionsSE3Metadata(KITTI360BoxDetectionLabel)),
            ParsedCamera(camera, time(now), pose(vehicle @ camera_mount), original, f"{number}.png"),
            ParsedLidar(lidar, time(now - 50_000), time(now + 50_000), original, f"{number}.bin"),
        ]


def _lenses():
    """How py123d describes each of its camera models, and where it projects RAYS."""
    from py123d import datatypes as d
    from py123d.datatypes.sensors.ftheta_camera import FThetaCameraMetadata, FThetaIntrinsics
    from py123d.geometry import PoseSE3

    rest = 1400, 1000, PoseSE3.identity()
    pinhole = d.PinholeIntrinsics(900.0, 910.0, 705.0, 490.0), d.PinholeDistortion(-0.3, 0.1, 0.002, -0.001, 0.02)
    mei = 2.2, d.FisheyeMEIDistortion(0.017, 1.65, 0.0, 0.0), d.FisheyeMEIProjection(1336.0, 1330.0, 716.0, 505.0)
    f_theta = FThetaIntrinsics.from_array(np.array([690.0, 510, 0, 930, 6, -25, 8, -2, 0, 1 / 930, 0, 0, 0, 0]))
    cameras = [
        d.PinholeCameraMetadata("distorted", d.CameraID.PCAM_F0, *pinhole, *rest),
        d.PinholeCameraMetadata("undistorted", d.CameraID.PCAM_F0, *pinhole, *rest, is_undistorted=True),
        d.FisheyeMEICameraMetadata("mei", d.CameraID.FMCAM_L, *mei, *rest),
        FThetaCameraMetadata("f_theta", d.CameraID.FTCAM_F0, f_theta, *rest),
    ]
    return [
        {"description": x.to_dict(), "rays": RAYS.tolist(), "pixels": x.project_to_image(RAYS)[0].tolist()}
        for x in cameras
    ]


def convert(path, folder):
    from py123d.api.scene.arrow.arrow_log_writer import ArrowLogWriter, SyncConfig
    from py123d.api.scene.arrow.utils.log_writer_config import LogWriterConfig
    from py123d.datatypes import LogMetadata
    from py123d.parser.base_dataset_parser import ModalitiesSync

    folder = Path(folder)
    for name, (pictures, codec, is_async) in LOGS.items():
        stores = {"camera_store_option": pictures, "lidar_store_option": "binary" if codec else "path"}
        config = LogWriterConfig(force_log_conversion=True, lidar_codec=codec, write_route=False, **stores)
        writer = ArrowLogWriter(config, folder, folder, sync_config=SyncConfig("lidar.lidar_merged.timestamp_us"))
        writer.reset(LogMetadata("kitti360", "logs", name, None))
        for modalities in _streams(np.load(path), folder / "original"):
            if is_async:
                list(map(writer.write_async, modalities))
            else:
                writer.write_sync(ModalitiesSync(modalities[0].timestamp, modalities))
        writer.close()
    (folder / "lenses.json").write_text(json.dumps(_lenses()))


if __name__ == "__main__":
    {"dump": dump, "convert": convert}[sys.argv[1]](*sys.argv[2:])
