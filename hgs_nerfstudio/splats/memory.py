"""How many Gaussians a card can train. The sizes are counted from the tensors that a step holds, not measured."""

from typing import NamedTuple

# The allocator loses some to fragmentation.
USABLE_SHARE = 0.9
# Copies of a Gaussian's parameters. At rest: itself and Adam's two moments. In a step that sees every Gaussian, or in
# a round of growth: also the gathered rows, their gradients, and Adam's temporaries.
RESTING_COPIES, TRAINING_COPIES = 3, 11
# In bytes for a Gaussian: its ledger and rates at rest; and in a step also its projections and its tiles' keys.
RESTING_EXTRA, TRAINING_EXTRA = 150, 500
# A step's images, SSIM's planes and their gradients.
PIXEL_BYTES = 400
FLOAT_BYTES = 4


class Needs(NamedTuple):
    sh_degree: int
    pixels: int
    """Of the largest training frame."""
    enhancer_bytes: int
    """The most that the enhancer takes while it works, when no step is under way."""


def affordable_gaussians(free_bytes: int, needs: Needs) -> int:
    # A position, a size, a rotation, an opacity, and three colours for each harmonic.
    own = FLOAT_BYTES * (3 + 3 + 4 + 1 + 3 * (needs.sh_degree + 1) ** 2)
    usable = USABLE_SHARE * free_bytes
    while_training = (usable - PIXEL_BYTES * needs.pixels) / (TRAINING_COPIES * own + TRAINING_EXTRA)
    while_enhancing = (usable - needs.enhancer_bytes) / (RESTING_COPIES * own + RESTING_EXTRA)
    return max(0, int(min(while_training, while_enhancing)))
