"""What a real dash camera does to the light that reaches it."""

from fractions import Fraction

import av
import cv2
import numpy as np

from hgs_nerfstudio.imaging import images


class Sensor:
    """A lens, a sensor and a video codec, drawn from a seed. Give it frames in their order."""

    def __init__(self, seed: int, flaws: float, width: int, height: int) -> None:
        rng, self._flaws = np.random.default_rng([seed, 1]), min(1.0, flaws)
        self._softness, self._veil, self._sharpening = rng.uniform([0.55, 0, 0.4], [1.0, 0.14, 1.3])
        self._noise = rng.uniform(0.002, 0.012)
        x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height) * height / width)
        # A lens's corners are darker, and its infrared filter takes more red there.
        falloff = rng.uniform(-0.03, 0.1) + np.array([rng.uniform(-0.02, 0.1), 0, rng.normal(0, 0.015)])
        self._shading = np.exp(-self._flaws * (x**2 + y**2)[..., None] * falloff).astype(np.float32)
        self._encoder, self._decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
        self._encoder.width, self._encoder.height, self._encoder.pix_fmt = width, height, "yuv420p"
        self._encoder.time_base, self._encoder.thread_count, self._decoder.thread_count = Fraction(1, 10), 1, 1
        quality = 12 + self._flaws * rng.uniform(12, 22)
        self._encoder.options = {"crf": f"{quality:.1f}", "preset": "fast", "tune": "zerolatency"}
        self._count = 0

    def _compressed(self, rgb: np.ndarray) -> np.ndarray:
        frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
        frame.pts, self._count = self._count, self._count + 1
        (packet,) = self._encoder.encode(frame)
        return self._decoder.decode(packet)[0].to_ndarray(format="rgb24")

    def record(self, light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """[H, W, 3] from 0 to 1, to eight bits."""
        if not self._flaws:
            return images.to_bytes(light)
        share = self._flaws
        rgb = light + share * (
            (1 - self._veil) * cv2.GaussianBlur(light, (0, 0), self._softness) + 0.8 * self._veil - light
        )
        rgb = rgb * self._shading + share * self._noise * rng.standard_normal(rgb.shape, np.float32)
        rgb += share * self._sharpening * (rgb - cv2.GaussianBlur(rgb, (0, 0), 1.6))
        return self._compressed(images.to_bytes(rgb))
