"""pycolmap, imported safely. Take it from here alone."""

# pycolmap carries a zlib of its own. Loaded before the system's, it corrupts the heap when Pillow next writes a PNG.
import zlib  # noqa: F401

import pycolmap

pycolmap.logging.minloglevel = 2

__all__ = ["pycolmap"]
