"""A drive, written as each dataset's own documents describe."""

import json
from datetime import UTC, datetime

import numpy as np
from scipy.spatial.transform import Rotation

from tests.support.drive import (
    CAMERA_MOUNTS,
    INTERVAL,
    LIDAR_MOUNT,
    START,
    VAN,
    VANS,
    opencv_matrix,
    turned,
    vehicle_pose,
)
from tests.support.layouts import save

# KITTI's camera 0 is neither of the colour cameras, and is turned a little by rectification.
GREY_MOUNT, RECTIFYING = CAMERA_MOUNTS[0] @ turned([0.06, 0, 0.003], 0, 0, 0), turned([0, 0, 0], 0.3, -0.4, 0.6)
inverse = np.linalg.inv


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def _numbers(values):
    return " ".join(f"{value:.15e}" for value in np.ravel(values))


def _calibration(path, **entries):
    lines = [f"{key}: {_numbers(values)}\n" for key, values in entries.items()]
    _write(path, "".join(["calib_time: 09-Jan-2012 13:57:47\n", *lines]))


def _projections(instant):
    pairs = zip(instant.cameras, CAMERA_MOUNTS, strict=True)
    return [opencv_matrix(camera) @ (inverse(mount) @ GREY_MOUNT)[:3] for camera, mount in pairs]


def _rows(points, columns):
    return np.pad(points.astype("<f4"), ((0, 0), (0, columns - 3)), constant_values=0.5).tobytes()


def _as_it_spins(instant):
    """Each return from where the lidar was when it pointed that way."""
    seconds, still = instant.time - START, instant.points_from(instant.lidar)
    delays = np.linspace(-INTERVAL / 4, INTERVAL / 4, 61)
    poses = [inverse(vehicle_pose(seconds + x) @ LIDAR_MOUNT) @ vehicle_pose(seconds) @ LIDAR_MOUNT for x in delays]
    seen = np.stack([still @ pose[:3, :3].T + pose[:3, 3] for pose in poses])
    bearings = -2 * np.pi * delays[:, None] / INTERVAL
    return seen[np.abs(np.arctan2(seen[..., 1], seen[..., 0]) - bearings).argmin(0), np.arange(len(still))]


def _gps_fix(pose, latitude):
    radius = 6378137 * np.cos(np.radians(latitude))
    east, north, up = pose[:3, 3]
    northing = north / radius + np.arcsinh(np.tan(np.radians(latitude)))
    yaw, pitch, roll = Rotation.from_matrix(pose[:3, :3]).as_euler("ZYX")
    return [np.degrees(np.arctan(np.sinh(northing))), 8.4 + np.degrees(east / radius), 110 + up, roll, pitch, yaw]


def _tracklets(instants):
    def tags(**values):
        return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())

    def label(instant, name):
        floor = inverse(instant.lidar) @ instant.boxes[name] @ turned([0, 0, -VAN[2] / 2], 0, 0, 0)
        values = *floor[:3, 3], *Rotation.from_matrix(floor[:3, :3]).as_euler("xyz")
        return tags(item=tags(**dict(zip(("tx", "ty", "tz", "rx", "ry", "rz"), values, strict=True))))

    def item(name):
        poses = "".join(label(instant, name) for instant in instants)
        return tags(item=tags(objectType="Van", h=VAN[2], w=VAN[1], l=VAN[0], first_frame=0, poses=poses))

    return tags(boost_serialization=tags(tracklets="".join(map(item, VANS))))


def kitti_raw(root, instants, latitude=49.0):
    date, drive = root / "2011_09_26", root / "2011_09_26/2011_09_26_drive_0001_sync"
    size, (left, right) = instants[0].cameras[0].size, _projections(instants[0])
    cameras = {"S_rect_02": size, "P_rect_02": left, "S_rect_03": size, "P_rect_03": right}
    _calibration(date / "calib_cam_to_cam.txt", R_rect_00=RECTIFYING[:3, :3], **cameras)
    to_camera = inverse(GREY_MOUNT @ RECTIFYING) @ LIDAR_MOUNT
    for name, pose in (("imu_to_velo", inverse(LIDAR_MOUNT)), ("velo_to_cam", to_camera)):
        _calibration(date / f"calib_{name}.txt", R=pose[:3, :3], T=pose[:3, 3])
    for number, instant in enumerate(instants):
        _write(drive / f"oxts/data/{number:010d}.txt", _numbers([*_gps_fix(instant.vehicle, latitude), *[0] * 24]))
        _write(drive / f"velodyne_points/data/{number:010d}.bin", _rows(_as_it_spins(instant), 4))
        for camera, picture in enumerate(instant.pictures, 2):
            save(drive / f"image_0{camera}/data/{number:010d}.png", picture)
    times = "".join(f"{datetime.fromtimestamp(instant.time, UTC):%Y-%m-%d %H:%M:%S.%f}000\n" for instant in instants)
    for sensor in ("image_02", "image_03", "oxts", "velodyne_points"):
        _write(drive / sensor / "timestamps.txt", times)
    _write(drive / "tracklet_labels.xml", _tracklets(instants))
    return drive


def kitti_odometry(root, instants, name="04"):
    sequence, (left, right) = root / "dataset/sequences" / name, _projections(instants[0])
    _calibration(sequence / "calib.txt", P2=left, P3=right, Tr=(inverse(GREY_MOUNT) @ LIDAR_MOUNT)[:3])
    _write(sequence / "times.txt", "".join(f"{instant.time - START:e}\n" for instant in instants))
    poses = [inverse(instants[0].vehicle @ GREY_MOUNT) @ instant.vehicle @ GREY_MOUNT for instant in instants]
    _write(root / f"dataset/poses/{name}.txt", "".join(f"{_numbers(pose[:3])}\n" for pose in poses))
    for number, instant in enumerate(instants):
        _write(sequence / f"velodyne/{number:06d}.bin", _rows(instant.points_from(instant.lidar), 4))
        for camera, picture in enumerate(instant.pictures, 2):
            save(sequence / f"image_{camera}/{number:06d}.png", picture)
    return sequence


def _placed(pose):
    rotation = Rotation.from_matrix(pose[:3, :3]).as_quat(scalar_first=True)
    return {"rotation": rotation.tolist(), "translation": pose[:3, 3].tolist()}


def nuscenes(root, scenes, key_every=1):
    """`scenes` gives each one's instants under its name."""
    camera = next(iter(scenes.values()))[0].cameras[0]
    mounts = dict(zip(("CAM_FRONT", "CAM_FRONT_RIGHT", "LIDAR_TOP"), (*CAMERA_MOUNTS, LIDAR_MOUNT), strict=True))
    tables = {
        name: [] for name in ("attribute", "visibility", "sample", "sample_data", "sample_annotation", "ego_pose")
    }
    tables |= {
        "category": [{"token": "van", "name": "vehicle.truck"}],
        "instance": [{"token": van, "category_token": "van"} for van in VANS],
        "log": [{"token": "log"}],
        "map": [{"token": "map", "log_tokens": ["log"], "filename": "maps/map.png"}],
        "scene": [{"token": name, "name": name} for name in scenes],
        "sensor": [{"token": x, "channel": x, "modality": "camera" if "CAM" in x else "lidar"} for x in mounts],
        "calibrated_sensor": [
            {"token": x, "sensor_token": x, "camera_intrinsic": opencv_matrix(camera).tolist()} | _placed(mount)
            for x, mount in mounts.items()
        ],
    }
    save(root / "maps/map.png", np.zeros((2, 2), np.uint8))
    for name, instants in scenes.items():
        for number, instant in enumerate(instants):
            token, is_key = f"{name}-{number}", number % key_every == 0
            stamp = {"timestamp": round(instant.time * 1e6)}
            tables["ego_pose"].append({"token": token} | _placed(instant.vehicle))
            if is_key:
                sample = {"sample_token": token}
                tables["sample"].append({"token": token, "scene_token": name, "prev": ""} | stamp)
                for van, pose in instant.boxes.items():
                    box = {"token": token + van, "instance_token": van, "size": VAN[[1, 0, 2]].tolist()}
                    tables["sample_annotation"].append(box | sample | _placed(pose))
            for channel, picture in zip(mounts, [*instant.pictures, None], strict=True):
                file = f"{'samples' if is_key else 'sweeps'}/{channel}/{channel}__{stamp['timestamp']}"
                file += ".pcd.bin" if picture is None else ".jpg"
                if picture is None:
                    _write(root / file, _rows(instant.points_from(instant.lidar), 5))
                else:
                    save(root / file, picture, quality=97)
                links = {"token": token + channel, "ego_pose_token": token, "calibrated_sensor_token": channel}
                facts = {"filename": file, "is_key_frame": is_key, "width": camera.width, "height": camera.height}
                tables["sample_data"].append(links | facts | sample | stamp)
    for table, records in tables.items():
        _write(root / f"v1.0-mini/{table}.json", json.dumps(records))
    return root
