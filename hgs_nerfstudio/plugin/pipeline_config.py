"""The pipeline's options."""

from dataclasses import dataclass, field
from typing import Any

from nerfstudio.pipelines.base_pipeline import VanillaPipelineConfig
from tyro.conf import Suppress

from hgs_nerfstudio.enhancer.config import EnhancerConfig, RefinementConfig
from hgs_nerfstudio.errors import exit_on_error, hide_interruptions
from hgs_nerfstudio.plugin.datamanager import StreetDataManagerConfig
from hgs_nerfstudio.plugin.model_config import HybridModelConfig
from hgs_nerfstudio.runtime.devices import best_device
from hgs_nerfstudio.seeding.config import SeedConfig


def _build(config: "HybridPipelineConfig", device: str, test_mode: str = "val", **_: Any) -> Any:
    """For nerfstudio's commands, which would show a bad scene or checkpoint as a traceback."""
    from hgs_nerfstudio.plugin.pipeline import HybridPipeline

    hide_interruptions()
    with exit_on_error():
        # nerfstudio's other commands take any card that torch sees, and training has chosen already.
        return HybridPipeline(config, device if test_mode == "val" else best_device(), test_mode)


@dataclass
class HybridPipelineConfig(VanillaPipelineConfig):
    _target: Suppress[Any] = field(default_factory=lambda: _build)
    datamanager: StreetDataManagerConfig = field(default_factory=StreetDataManagerConfig)
    model: HybridModelConfig = field(default_factory=HybridModelConfig)
    seed: SeedConfig = field(default_factory=SeedConfig)
    enhancer: EnhancerConfig = field(default_factory=EnhancerConfig)
    refinement: RefinementConfig = field(default_factory=RefinementConfig)
