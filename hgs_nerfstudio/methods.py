"""The methods that nerfstudio finds. Every ns-* command imports this, so it imports nothing that is slow."""

import torch
from nerfstudio.configs.base_config import LoggingConfig, MachineConfig, ViewerConfig
from nerfstudio.engine.optimizers import OptimizerConfig
from nerfstudio.engine.schedulers import ExponentialDecaySchedulerConfig
from nerfstudio.plugins.types import MethodSpecification

from hgs_nerfstudio.enhancer.config import EnhancerConfig, RefinementConfig
from hgs_nerfstudio.plugin.model_config import HybridModelConfig
from hgs_nerfstudio.plugin.pipeline_config import HybridPipelineConfig
from hgs_nerfstudio.plugin.trainer import LOOPBACK, HybridTrainerConfig
from hgs_nerfstudio.seeding.config import SeedConfig, lite_seed
from hgs_nerfstudio.splats.adam import RowAdam
from hgs_nerfstudio.splats.config import StreetConfig, plain_splats
from hgs_nerfstudio.splats.schedules import FULL_RUN

# The steps and budgets of a method suit a drive with so many views.
FULL_VIEWS, LITE_VIEWS = 400, 125


def _group(lr: float, final: float | None = None) -> dict:
    schedule = None if final is None else ExponentialDecaySchedulerConfig(lr_final=final, max_steps=FULL_RUN)
    return {"optimizer": OptimizerConfig(_target=RowAdam, lr=lr, eps=1e-15), "scheduler": schedule}


def _method(
    name: str, description: str, steps: int, usual_views: int, pipeline: HybridPipelineConfig
) -> MethodSpecification:
    config = HybridTrainerConfig(
        method_name=name,
        max_num_iterations=steps,
        usual_views=usual_views,
        steps_per_save=min(2000, steps // 4) or 500,
        steps_per_eval_batch=0,
        steps_per_eval_image=0,
        steps_per_eval_all_images=0,
        machine=MachineConfig(device_type="cuda" if torch.cuda.is_available() else "cpu"),
        logging=LoggingConfig(steps_per_log=50, profiler="none"),
        pipeline=pipeline,
        optimizers={
            # A share of each Gaussian's distance from the cameras.
            "means": _group(1.2e-3, 1e-5),
            "scales": _group(1.5e-2, 5e-3),
            "quats": _group(4e-3, 1e-3),
            "opacities": _group(5e-2),
            "features_dc": _group(1e-2, 2.5e-3),
            "features_rest": _group(2.5e-3 / 20),
            "exposure": _group(1e-3, 1e-4),
            "camera_opt": _group(1e-4, 5e-7),
        },
        viewer=ViewerConfig(websocket_host=LOOPBACK, quit_on_train_completion=True),
        vis="viewer",
    )
    return MethodSpecification(config, description)


hybrid_gs = _method(
    "hybrid-gs",
    "Street splats from a dense start, cleaned by Difix and refined on its views.",
    FULL_RUN,
    FULL_VIEWS,
    HybridPipelineConfig(),
)

hybrid_gs_lite = _method(
    "hybrid-gs-lite",
    "hybrid-gs sized for minutes on a laptop, with nothing to download.",
    1500,
    LITE_VIEWS,
    HybridPipelineConfig(
        model=HybridModelConfig(max_gaussians=400_000, sh_degree=1, num_downscales=1),
        seed=lite_seed(),
        enhancer=EnhancerConfig(model="compact"),
    ),
)

hybrid_gs_instant = _method(
    "hybrid-gs-instant",
    "A first look with no fitting: Gaussians straight from the depth maps, with the road and the sky.",
    0,
    LITE_VIEWS,
    HybridPipelineConfig(
        model=HybridModelConfig(max_gaussians=400_000, sh_degree=0, street=StreetConfig(traffic=False)),
        seed=SeedConfig(max_image_size=480, max_features=1024, max_points=300_000),
        enhancer=EnhancerConfig(model="compact"),
    ),
)

hybrid_gs_paper = _method(
    "hybrid-gs-paper",
    "The paper's recipe: plain splats from dense points, then Difix, with no refinement.",
    FULL_RUN,
    FULL_VIEWS,
    HybridPipelineConfig(
        model=HybridModelConfig(street=plain_splats(), reset_alpha_every=30, rasterize_mode="classic"),
        seed=SeedConfig(adjust_poses=False, lidar=False),
        refinement=RefinementConfig(rounds=0),
    ),
)

ALL = (hybrid_gs, hybrid_gs_lite, hybrid_gs_instant, hybrid_gs_paper)
