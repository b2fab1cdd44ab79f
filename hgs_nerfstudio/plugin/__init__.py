"""The nerfstudio subclasses."""
