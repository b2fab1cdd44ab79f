"""The model's options."""

from dataclasses import dataclass, field
from typing import Any, Literal

from nerfstudio.models.splatfacto import SplatfactoModelConfig
from tyro.conf import Suppress

from hgs_nerfstudio.splats.config import StreetConfig


def _build(config: "HybridModelConfig", **kwargs: Any) -> Any:
    # Every ns-* command imports this module; only ours should pay for the model's imports.
    from hgs_nerfstudio.plugin.model import HybridModel

    return HybridModel(config, **kwargs)


@dataclass
class HybridModelConfig(SplatfactoModelConfig):
    """Counts of steps, refine-every apart, are for a run of 30,000 and scale with --max-num-iterations."""

    _target: Suppress[Any] = field(default_factory=lambda: _build)
    street: StreetConfig = field(default_factory=StreetConfig)
    max_gaussians: int = 6_000_000
    """The most Gaussians that there may be, at the start and as they grow."""
    refine_every: int = 100
    """Steps between rounds of growth and culling. A short run takes fewer, so as to have at least ten rounds."""
    reset_alpha_every: int = 0
    """Reset opacity after this many rounds of a 30,000-step run. 0 never does."""
    cull_alpha_thresh: float = 0.02
    """Gaussians fainter than this are removed."""
    rasterize_mode: Literal["classic", "antialiased"] = "antialiased"
    """antialiased keeps the road's thin Gaussians from swelling in the distance."""
    lpips: Literal["alex", "vgg"] = "alex"
    """The network behind ns-eval's LPIPS."""

    # Inherited options that have no effect here.
    cull_scale_thresh: Suppress[float] = 0.0
    densify_size_thresh: Suppress[float] = 0.0
    n_split_samples: Suppress[int] = 2
    cull_screen_size: Suppress[float] = 0.0
    split_screen_size: Suppress[float] = 0.0
    stop_screen_size_at: Suppress[int] = 0
    random_init: Suppress[bool] = False
    num_random: Suppress[int] = 0
    random_scale: Suppress[float] = 0.0
    use_scale_regularization: Suppress[bool] = False
    max_gauss_ratio: Suppress[float] = 0.0
    output_depth_during_training: Suppress[bool] = True
    use_bilateral_grid: Suppress[bool] = False
    grid_shape: Suppress[tuple[int, int, int]] = (16, 16, 8)
    color_corrected_metrics: Suppress[bool] = False
