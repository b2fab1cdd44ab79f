"""A dash camera's pictures of a generated street, with the truth about them, and video files of any pictures."""

from fractions import Fraction
from functools import cache
from typing import NamedTuple

import av
import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import pose_from, unit
from hgs_nerfstudio.geometry.vehicle import level_axes
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.synthetic import furniture
from hgs_nerfstudio.synthetic.street import SyntheticStreet
from hgs_nerfstudio.synthetic.terrain import LANE_WIDTH, Terrain, place

WIDTH, HEIGHT, FOV, CAMERA_HEIGHT, FRAMES, FPS = 384, 216, 70, 1.4, 40, 10
FOCAL = WIDTH / 2 / np.tan(np.radians(FOV / 2))
TERRAIN = Terrain(curve=0.008, climb=0.02, camber=0.0)


class Shot(NamedTuple):
    camera: Camera
    rgb: np.ndarray
    traffic: np.ndarray
    parked: np.ndarray


def _car(along, left, colour, material=furniture.TRAFFIC):
    return np.array(list(furniture._car(TERRAIN, along, left, np.array(colour), material)))


@cache
def drive():
    """It speeds up round a bend, over bumps. A car keeps pace on its left, and one is parked on its right."""
    street, shots = SyntheticStreet(TERRAIN, 3, 45.0), []
    parked = _car(32, -LANE_WIDTH, (0.7, 0.2, 0.1))
    for index in range(FRAMES):
        along = 0.5 * index + 0.005 * index**2
        position, ahead = (place(TERRAIN, along + lead, 0, CAMERA_HEIGHT) for lead in (0, 1))
        wobble = Rotation.from_euler("XY", [-2 + 0.4 * np.sin(0.9 * index), 1.5], degrees=True).as_matrix()
        pose = pose_from(level_axes(unit(ahead - position), np.array([0, 0, 1])) @ wobble, position)
        camera = Camera(pose, FOCAL, FOCAL, WIDTH / 2, HEIGHT / 2, WIDTH, HEIGHT)
        keeping_pace = _car(along + 10 + 0.03 * index, LANE_WIDTH, (0.9, 0.9, 0.8))
        rgb, _, is_car = street.sample(camera, np.vstack([street.solids, parked, keeping_pace]))
        is_car = images.resize_mask(is_car, camera.size)
        # Neither leaves its side of the driven lane.
        towards_parked = camera.rays().numpy() @ np.cross(ahead - position, [0, 0, 1]) > -0.16 * (32 - along) / 32
        sides = is_car & ~towards_parked, is_car & towards_parked
        shots.append(Shot(camera, images.to_bytes(images.resize(rgb, camera.size)), *sides))
    return shots


def bonnet_and_caption():
    """Where a dash camera has them."""
    rows, columns = np.indices((HEIGHT, WIDTH))
    return rows > 0.86 * HEIGHT + 18 * (2 * columns / WIDTH - 1) ** 2, _lettering("0")


def _lettering(seconds):
    text = f"2027/01/05 12:00:0{seconds}"
    return cv2.putText(np.zeros((HEIGHT, WIDTH), np.uint8), text, (8, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.45, 1) > 0


def dash_camera_pictures():
    pictures = [shot.rgb.copy() for shot in drive()]
    for index, picture in enumerate(pictures):
        picture[bonnet_and_caption()[0]] = 150, 30, 30
        picture[_lettering(index // FPS)] = 20, 20, 20
    return pictures


def write_footage(path, pictures, times=None, rotation=0, options=None):
    """`rotation` is the tag's: the degrees anticlockwise by which a player turns the stored pictures."""
    times = np.arange(len(pictures)) / FPS if times is None else times
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream("libx264", rate=FPS, options={"crf": "16", "preset": "ultrafast", "g": "10"})
        stream.height, stream.width = pictures[0].shape[:2]
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for picture, time in zip(pictures, times, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts, frame.time_base = round(1000 * time), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
