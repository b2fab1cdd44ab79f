import numpy as np
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.rigs import with_vehicles
from hgs_nerfstudio.scene.sensors import with_sensors

vectors = st.tuples(*[st.floats(-1.7, 1.7)] * 3).map(np.array)
rotations = vectors.map(lambda vector: Rotation.from_rotvec(vector).as_matrix())
poses = st.builds(pose_from, rotations, vectors)
LENS = Camera(np.eye(4), 40.0, 44.0, 15.0, 9.0, 32, 20)


def drive(count, aside=0.0):
    """Looking along z, a unit apart; y is down."""
    return [LENS.at(pose_from(np.eye(3), np.array([aside, 0, z]))) for z in range(count)]


def as_frames(cameras, names=None, metres_per_unit=1.0, **fields):
    """Settled, as a reader gives them. Each of `fields` has a value for each camera."""
    names = names or [f"{index}.png" for index in range(len(cameras))]
    frames = [
        Frame(name, camera, None, None, **{key: values[index] for key, values in fields.items()})
        for index, (name, camera) in enumerate(zip(names, cameras, strict=True))
    ]
    return with_vehicles(with_sensors(frames, metres_per_unit), metres_per_unit)
