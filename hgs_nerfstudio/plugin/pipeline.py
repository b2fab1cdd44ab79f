"""The pipeline: seeds the model, hands it the enhancer, and feeds enhanced views back into training."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nerfstudio.pipelines.base_pipeline import VanillaPipeline, VanillaPipelineConfig

from hgs_nerfstudio.enhancer.config import EnhancerConfig, RefinementConfig
from hgs_nerfstudio.plugin.datamanager import StreetDataManagerConfig
from hgs_nerfstudio.plugin.model_config import HybridModelConfig
from hgs_nerfstudio.seeding.config import SeedConfig


@dataclass
class HybridPipelineConfig(VanillaPipelineConfig):
    _target: type = field(default_factory=lambda: HybridPipeline)
    datamanager: StreetDataManagerConfig = field(default_factory=StreetDataManagerConfig)
    model: HybridModelConfig = field(default_factory=HybridModelConfig)
    seed: SeedConfig = field(default_factory=SeedConfig)
    enhancer: EnhancerConfig = field(default_factory=EnhancerConfig)
    refinement: RefinementConfig = field(default_factory=RefinementConfig)
