"""Cameras and points from above."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.world import upright_rotation
from hgs_nerfstudio.scene.frame import cameras_of
from hgs_nerfstudio.scene.scene import Scene

WIDTH = 1000
# Around the cameras: so many metres, or on a long drive this share of it.
MARGIN_METRES, MARGIN_SHARE = 18.0, 0.08
# In pixels: the radius of a number's badge, and the line that leads to it.
BADGE, LEADER = 16, 38
TRAIN_COLOUR, TARGET_COLOUR = "#1f6fe0", "#e8590c"


def top_view(points: np.ndarray, colours: np.ndarray, scene: Scene, marked: Sequence[Camera] = ()) -> np.ndarray:
    """In metres. The drive's longest side runs across the picture, and `marked` cameras are numbered from 1."""
    train, targets = cameras_of(scene.train), cameras_of(scene.targets)
    level = upright_rotation(train)[:2]
    places = np.stack([camera.position for camera in (*train, *targets)]) @ level.T
    across = np.linalg.eigh(np.cov(places.T, bias=True))[1][:, 1]
    across *= 1 if (places[len(train) - 1] - places[0]) @ across >= 0 else -1
    to_metres = np.array([across, [across[1], -across[0]]]) @ level
    places = np.stack([camera.position for camera in (*train, *targets)]) @ to_metres.T
    margin = max(MARGIN_METRES, MARGIN_SHARE * np.ptp(places, axis=0).max())
    corner, extent = places.min(0) - margin, np.ptp(places, axis=0) + 2 * margin
    zoom = WIDTH / extent.max()
    canvas = np.full((*(extent[::-1] * zoom).astype(int), 3), 245, np.uint8)
    pixels = np.floor((points @ to_metres.T - corner) * zoom).clip(-1, WIDTH).astype(int)
    inside = ((pixels >= 0) & (pixels < np.array(canvas.shape[1::-1]) - 1)).all(1)
    for down, right in np.ndindex(2, 2):
        canvas[pixels[inside, 1] + down, pixels[inside, 0] + right] = colours[inside]
    image = Image.fromarray(canvas)
    draw = ImageDraw.Draw(image)
    for index, (camera, place) in enumerate(zip((*train, *targets), (places - corner) * zoom, strict=True)):
        colour = TRAIN_COLOUR if index < len(train) else TARGET_COLOUR
        draw.line([*place, *(place + 9 * to_metres @ camera.rotation[:, 2])], colour)
        draw.ellipse([*(place - 2.5), *(place + 2.5)], colour)
    for number, camera in enumerate(marked, 1):
        place = (to_metres @ camera.position - corner) * zoom
        # Each at a height of its own, since the worst frames are often neighbours.
        label = place + np.array([0, (-1) ** number * LEADER * ((number + 1) // 2)])
        draw.line([*place, *label], "black", 2)
        draw.ellipse([*(label - BADGE), *(label + BADGE)], "white", "black", 2)
        draw.text(tuple(label), str(number), "black", anchor="mm", font_size=1.4 * BADGE)
    draw.rectangle([0, 0, image.width, 26], "white")
    draw.line([260, 13, 260 + 10 * zoom, 13], "black", 3)
    for left, text, colour in ((8, "training", TRAIN_COLOUR), (100, "targets", TARGET_COLOUR), (215, "10 m", "black")):
        draw.text((left, 4), text, colour, font_size=15)
    return np.asarray(image)
