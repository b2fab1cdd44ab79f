"""What one frame knows of the road. Lengths are in heights of its camera, and nearness is their inverse."""

from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.scene.road_plane import Glance, RoadPlane

# The ground may lie this many times as deep as the road, and the horizon this much lower than it seems.
DEEPEST_GROUND, HORIZON_LEEWAY = 1.35, 0.008
# The road ahead is known to dip as the path does between these distances.
DIP_RANGE = (3.0, 60.0)
# A car with its shadow is this many metres tall, and reaches the horizon at least. With no scale, it is USUAL_CAR.
CAR_METRES, MIN_CAR, USUAL_CAR = 1.8, 1.05, 1.4
# With no road in sight, it is put this many of the drive's whole lengths down, which rules nothing out.
BOTTOMLESS = 100


class Surroundings(NamedTuple):
    rays: np.ndarray
    """[H, W, 3] of unit depth"""
    down: np.ndarray
    height: float
    """Of the camera, in the units of its pose."""
    road_nearness: np.ndarray
    """[H, W] negative above the horizon"""
    least_nearness: np.ndarray
    """[H, W] of anything still, which cannot lie beneath the ground."""
    has_road: bool
    car_height: float


def surroundings(
    glance: Glance, plane: RoadPlane | None, path: np.ndarray, metres_per_unit: float | None
) -> Surroundings:
    """`path` holds the vehicle's positions."""
    camera, vehicle = glance.camera, glance.frame.vehicle
    road = plane or RoadPlane(BOTTOMLESS * float(np.ptp(path, axis=0).max()) or 1)
    rays, down = camera.rays().numpy(), road.down(vehicle.pose[:3, :3]).astype(np.float32)
    height = max(road.height - (camera.position - vehicle.position) @ down, road.height / 10)
    ahead = (path - vehicle.position) / height
    distances = ahead @ camera.rotation[:, 2]
    is_near = (distances > DIP_RANGE[0]) & (np.linalg.norm(ahead, axis=1) < DIP_RANGE[1])
    dip = float((ahead[is_near] @ down / distances[is_near]).max(initial=0))
    descents = rays @ down
    least = ((descents - dip - HORIZON_LEEWAY) / DEEPEST_GROUND).clip(0)
    car = max(CAR_METRES / (height * metres_per_unit), MIN_CAR) if plane and metres_per_unit else USUAL_CAR
    return Surroundings(rays, down, float(height), descents, least, plane is not None, car)
