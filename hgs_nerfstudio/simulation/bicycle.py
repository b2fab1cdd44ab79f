"""The driven car: a kinematic bicycle, whose middle lies beneath the recording's front camera."""

import math
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.traffic.trajectory import standing

BODY = np.array([4.4, 1.8, 1.5])
WHEELBASE, TRACK = 2.7, 1.6
MAX_STEERING = 0.6
# The least and the most of the steering's rate, and of acceleration.
LEAST, MOST = np.array([-0.6, -8.0], np.float32), np.array([0.6, 3.0], np.float32)


def slip_of(steering: float) -> float:
    """The angle between its heading and the way that its middle goes."""
    return math.atan(math.tan(steering) / 2)


def floors(ground: Ground, places: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """[K, 4, 4] frames on the ground between the wheels, with x ahead, y left and z up."""
    ahead = np.c_[np.cos(headings), np.sin(headings), np.zeros(len(places))]
    return standing(ground, places, ahead, np.array([WHEELBASE, TRACK, 0]))


class Bicycle(NamedTuple):
    place: np.ndarray
    """[3] of its middle. Only x and y are driven."""
    heading: float
    speed: float
    steering: float = 0.0
    """Of its front wheel, to the left."""

    @property
    def velocity(self) -> np.ndarray:
        course = self.heading + slip_of(self.steering)
        return self.speed * np.array([math.cos(course), math.sin(course), 0])

    def driven(self, steering_rate: float, acceleration: float, seconds: float) -> "Bicycle":
        """Along an arc, with the step's mean steering. Braking stops it, and never reverses it."""
        steering = float(np.clip(self.steering + steering_rate * seconds, -MAX_STEERING, MAX_STEERING))
        speed = max(0.0, self.speed + acceleration * seconds)
        moving = seconds if speed or not acceleration else self.speed / -acceleration
        distance, slip = (self.speed + speed) / 2 * moving, slip_of((self.steering + steering) / 2)
        turn = distance * math.sin(slip) / (WHEELBASE / 2)
        course, chord = self.heading + slip + turn / 2, distance * np.sinc(turn / (2 * math.pi))
        place = self.place + chord * np.array([math.cos(course), math.sin(course), 0])
        return Bicycle(place, self.heading + turn, speed, steering)
