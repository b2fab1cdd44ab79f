"""The options that hgs curate and hgs benchmark share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BatchConfig:
    method: str | None = None
    """The registered method that fits each scene. By default hybrid-gs with a GPU, and hybrid-gs-lite without."""
    max_num_iterations: int | None = None
    """Steps a fit. By default the method's own."""
    downscale_factor: float = 1
    """Shrink every image by this factor."""
    ray_address: str | None = None
    """Run the fits on this Ray cluster (auto, or HOST:PORT), whose machines must see the same files."""
    overwrite: bool = False
    """Replace files that hybrid-gs did not write."""

    @property
    def options(self) -> dict[str, object]:
        return {} if self.max_num_iterations is None else {"max-num-iterations": self.max_num_iterations}
