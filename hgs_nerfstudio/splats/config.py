"""What is assumed of a street."""

from dataclasses import dataclass


@dataclass
class StreetConfig:
    """Priors that keep the Gaussians right away from the driven path."""

    road: bool = True
    """Hold a layer of flat Gaussians to the road, where there is one, and allow nothing beneath it."""
    verges: bool = True
    """Give kerbs and hedges the shape that they keep along the road, if there is one."""
    completion: bool = True
    """Copy the roadside into the space at the drive's ends that no frame saw, and mark it as invented."""
    sky: bool = True
    """Put the sky on a far dome."""
    depth_weight: float = 0.1
    """Weight of the loss against the seeding's depth maps, in which sky is infinitely far."""
    max_stretch: float = 3.0
    """The most that a Gaussian's longest axis may exceed its middle one. 0 sets no limit."""
    exposure: bool = True
    """Learn each frame's colour gains, and each camera's shading across its image."""
    traffic: bool = True
    """Fit what moves as actors: from the dataset's tracks if it has any, and else from the masks."""


def plain_splats() -> StreetConfig:
    return StreetConfig(
        road=False,
        verges=False,
        completion=False,
        sky=False,
        depth_weight=0.0,
        max_stretch=0.0,
        exposure=False,
        traffic=False,
    )
