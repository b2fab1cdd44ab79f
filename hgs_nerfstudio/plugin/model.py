"""Splatfacto on either device, with the street's priors and an enhancer after it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.models.splatfacto import SplatfactoModel
from nerfstudio.utils.colors import get_color
from torch import Tensor, nn

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.corrections import PoseCorrections
from hgs_nerfstudio.geometry.poses import PoseIndex
from hgs_nerfstudio.imaging import losses
from hgs_nerfstudio.imaging.metrics import measure
from hgs_nerfstudio.imaging.perceptual import Perceptual
from hgs_nerfstudio.plugin.cameras import from_nerfstudio
from hgs_nerfstudio.plugin.model_config import FULL_RUN, HybridModelConfig, fitted
from hgs_nerfstudio.raster import Gaussians, Raster, Settings, rasterize
from hgs_nerfstudio.raster.types import SH_DC
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.splats import growth, priors
from hgs_nerfstudio.splats.exposure import Exposure
from hgs_nerfstudio.splats.start import Layer, assemble, distance_to_cameras
from hgs_nerfstudio.survey.survey import Survey

NEAR_METRES = 0.2
HOLD_EVERY = 8
MIN_GROWTH_ROUNDS = 10
Outputs = dict[str, Tensor]


class HybridModel(SplatfactoModel):
    """Built empty; `begin` or a checkpoint fills it."""

    config: HybridModelConfig
    post_process: Callable[[Camera, Outputs], Tensor] | None = None
    """Turns a finished render into its `rgb`. Not a submodule, so no checkpoint holds it."""

    def __init__(self, config: HybridModelConfig, frames: list[Frame], **kwargs: Any) -> None:
        self.frames = frames
        super().__init__(config, num_train_data=len(frames), **kwargs)

    def populate_modules(self) -> None:
        self.gauss_params = nn.ParameterDict({name: nn.Parameter(torch.empty(0)) for name in Gaussians._fields})
        self.camera_optimizer = self.config.camera_optimizer.setup(num_cameras=self.num_train_data, device="cpu")
        self.exposure = Exposure(self.frames) if self.config.street.exposure else None
        self.step, self.total_steps = 0, FULL_RUN
        self.crop_box: OrientedBox | None = None
        colour = self.config.background_color
        self.background_color = torch.full((3,), 0.5) if colour == "random" else get_color(colour)

    def begin(self, survey: Survey, layers: list[Layer]) -> None:
        gaussians, parts = assemble(layers, self.config.sh_degree)
        reach = distance_to_cameras(gaussians.means, [frame.camera for frame in self.frames])
        self._adopt(gaussians._asdict())
        ledger = growth.new_ledger(parts, reach, gaussians.features_dc.clone())
        self.set_extra_state({"survey": survey.stored(), "ledger": ledger, "step": 0, "total_steps": self.total_steps})

    def _adopt(self, parameters: Mapping[str, Tensor]) -> None:
        for name in Gaussians._fields:
            self.gauss_params[name] = nn.Parameter(parameters[name].to(self.device).contiguous())

    def get_extra_state(self) -> dict:
        progress = {"step": self.step, "total_steps": self.total_steps}
        return {"survey": self.survey.stored(), "ledger": self.ledger} | progress

    def set_extra_state(self, state: dict) -> None:
        self.step, self.total_steps = state["step"], state["total_steps"]
        self.survey = survey = Survey.restored(state["survey"])
        self.ledger = {name: values.to(self.device) for name, values in state["ledger"].items()}
        self._ground = survey.ground and survey.ground.to(self.device)
        self._rates: dict[str, Tensor] = {}
        # The rows that each step since the priors were last applied has changed. None stands for any.
        self._moved: list[Tensor] | None = None
        cameras = [frame.camera for frame in self.frames]
        self.pose_index = PoseIndex(cameras, survey.metres_per_unit)
        keyframes = [cameras[index] for index in survey.keyframes]
        self.corrections = PoseCorrections(keyframes, survey.poses.numpy(), survey.metres_per_unit)

    def load_state_dict(self, state: Mapping[str, Any], **kwargs: Any) -> None:
        self._adopt({name: state[f"gauss_params.{name}"] for name in Gaussians._fields})
        nn.Module.load_state_dict(self, state, **kwargs)

    @property
    def gaussians(self) -> Gaussians:
        return Gaussians(**self.gauss_params)

    # Degree 0 is plain spherical harmonics here, where splatfacto switches to a sigmoid.
    @property
    def colors(self) -> Tensor:
        return self.features_dc * SH_DC + 0.5

    @property
    def shs_0(self) -> Tensor:
        return self.features_dc

    def get_param_groups(self) -> dict[str, list[nn.Parameter]]:
        return super().get_param_groups() | ({"exposure": list(self.exposure.parameters())} if self.exposure else {})

    def _fitted(self, steps: int) -> int:
        return fitted(steps, self.total_steps)

    def _get_downscale_factor(self) -> int:
        doublings = self.step // self._fitted(self.config.resolution_schedule)
        return 2 ** max(self.config.num_downscales - doublings, 0) if self.training else 1

    def rasterize(self, camera: Camera, gaussians: Gaussians | None = None, pose: Tensor | None = None) -> Raster:
        settings = Settings(
            min(self.step // self._fitted(self.config.sh_degree_interval), self.config.sh_degree),
            NEAR_METRES / self.survey.metres_per_unit,
            antialiased=self.config.rasterize_mode == "antialiased",
            inverse_depth=self._uses_inverse_depth,
            absgrad=self.config.use_absgrad,
        )
        return rasterize(self.gaussians if gaussians is None else gaussians, camera, settings, pose)

    @property
    def _uses_inverse_depth(self) -> bool:
        return self.config.street.sky or self.config.street.depth_weight > 0

    def _colour(self, raster: Raster, camera: Camera, background: Tensor) -> Tensor:
        rgb = torch.addcmul(raster.rgb, 1 - raster.alpha, background)
        return rgb * self.exposure(self.pose_index.weights(camera.pose), *camera.size) if self.exposure else rgb

    def render_for_training(self, camera: Camera, index: int | None) -> Outputs:
        """`index` is that of the training frame, or None for a pseudo view."""
        camera, pose = camera.shrunk(self._get_downscale_factor()), None
        corrected = self.corrections.apply(camera)
        if index is not None and self.config.camera_optimizer.mode != "off":
            # The optimiser's nudge is in nerfstudio's camera axes.
            flip = self.means.new_tensor([1, -1, -1, 1])
            nudge = self.camera_optimizer(torch.tensor([index], device=self.device))[0] * flip * flip[:3, None]
            pose = flip.new_tensor(corrected.pose[:3]) @ torch.cat([nudge, flip.new_tensor([[0, 0, 0, 1]])])
        self._raster = raster = self.rasterize(corrected, pose=pose)
        return {"rgb": self._colour(raster, camera, self._get_background_color()), "inverse_depth": raster.depth}

    @torch.no_grad()
    def render(self, camera: Camera, crop: OrientedBox | None = None) -> Outputs:
        """The splat render. It changes nothing in the model, so the viewer may interrupt it anywhere."""
        gaussians, background = self.gaussians, self.background_color.to(self.device)
        if crop is not None:
            inside = crop.within(gaussians.means).flatten()
            gaussians = Gaussians(*(values[inside] for values in gaussians))
        corrected = self.corrections.apply(camera)
        raster = self.rasterize(corrected, gaussians)
        depth = raster.alpha / raster.depth if self._uses_inverse_depth else raster.depth / raster.alpha
        depth = depth.nan_to_num(0, 0)
        if self._ground is not None:
            depth = priors.exact_on_road(depth[..., 0], corrected, self._ground, self.survey.metres_per_unit)[..., None]
        return {
            "rgb": self._colour(raster, camera, background).clamp_(0, 1),
            "depth": depth.where(depth > 0, depth.max().clamp(min=1)),
            "accumulation": raster.alpha,
            "background": background.expand(camera.height, camera.width, 3),
        }

    def get_outputs(self, camera: Cameras) -> Outputs:
        if self.training:
            return self.render_for_training(from_nerfstudio(camera), (camera.metadata or {}).get("cam_idx"))
        return self.render(from_nerfstudio(camera), self.crop_box)

    @torch.no_grad()
    def get_outputs_for_camera(self, camera: Cameras, obb_box: OrientedBox | None = None) -> Outputs:
        view = from_nerfstudio(camera)
        outputs = self.render(view, obb_box)
        rgb = outputs["rgb"] if self.post_process is None else self.post_process(view, outputs)
        return outputs | {"rgb": rgb, "rgb_raw": outputs["rgb"]}

    def truth_for(self, rgb: Tensor, batch: dict) -> tuple[Tensor, Tensor | None]:
        """A batch's photograph and mask as floats, at the size of a render."""

        def fit(image: Tensor) -> Tensor:
            image = image.to(self.device) / (255 if image.dtype == torch.uint8 else 1)
            if image.shape[:2] == rgb.shape[:2]:
                return image
            return F.interpolate(image.permute(2, 0, 1)[None], rgb.shape[:2], mode="area")[0].permute(1, 2, 0)

        return fit(batch["image"]).contiguous(), (fit(batch["mask"]) > 0.999).float() if "mask" in batch else None

    def get_metrics_dict(self, outputs: Outputs, batch: dict) -> dict[str, Any]:
        return {"gaussian_count": self.num_points}

    def get_loss_dict(self, outputs: Outputs, batch: dict[str, Any], metrics_dict: Any = None) -> dict[str, Tensor]:
        rgb = outputs["rgb"]
        ssim_share = batch.get("ssim_share", float(self.config.ssim_lambda))
        truth, keep = self.truth_for(rgb, batch)
        terms = {"main_loss": losses.photometric_loss(rgb, truth, keep, ssim_share)}
        if self.training:
            if (guide := self.survey.inverse_depths.get(batch.get("image_idx", -1))) is not None:
                rendered, guide = outputs["inverse_depth"][..., 0], guide.to(self.device)
                error = priors.depth_loss(rendered, guide, self.survey.metres_per_unit)
                terms["depth_loss"] = self.config.street.depth_weight * error
            self.camera_optimizer.get_loss_dict(terms)
        return terms

    def step_cb(self, optimizers: Any, step: int) -> None:
        super().step_cb(optimizers, step)
        self._rates = self._rates or priors.row_rates(self.ledger["parts"], self.ledger["reach"])
        for name, rates in self._rates.items():
            self.optimizers[name].row_rates = rates

    def step_post_backward(self, step: int) -> None:
        config, street = self.config, self.config.street
        first, last = self._fitted(config.warmup_length), self._fitted(config.stop_split_at)
        every = max(1, min(config.refine_every, (last - first) // MIN_GROWTH_ROUNDS))
        is_round = first < step <= last and step % every == 0
        if step <= last:
            growth.record_view(self.ledger, self._raster)
        if is_round:
            state = self.gauss_params, self.optimizers, self.ledger
            growth.prune(*state, config.cull_alpha_thresh)
            room = (config.max_gaussians - self.num_points) // ((last - step) // every + 1)
            growth.grow(*state, config.densify_grad_thresh, self.num_points + room)
            self._rates = {}
            cycle = max(3, self._fitted(config.reset_alpha_every * config.refine_every) // every)
            if config.reset_alpha_every and step // every % cycle == 0 and step + every <= last:
                growth.fade(self.opacities, self.ledger["parts"], 2 * config.cull_alpha_thresh)
        # On a GPU, Adam moves every Gaussian, seen or not.
        self._moved = (
            None if is_round or self._moved is None or self.means.is_cuda else [*self._moved, self._raster.visible]
        )
        if is_round or step % HOLD_EVERY == 0 or step == self.total_steps - 1:
            with priors.among(self.gaussians, self.ledger, self._moved) as (gaussians, ledger):
                if street.max_stretch:
                    priors.limit_shapes(gaussians.scales, ledger, street.max_stretch)
                if self._ground is not None:
                    priors.keep_road_clear(gaussians, ledger, self._ground, self.survey.metres_per_unit)
            self._moved = []

    @cached_property
    def _perceptual(self) -> Perceptual | None:
        try:
            return Perceptual(self.config.lpips, self.device)
        except HgsError as error:
            say(f"LPIPS is left out. {error}")
            return None

    def get_image_metrics_and_images(self, outputs: Outputs, batch: dict) -> tuple[dict[str, float], Outputs]:
        truth, keep = self.truth_for(outputs["rgb"], batch)
        keep = keep if keep is None or keep.any() else None
        pictures = {"img": torch.cat([truth, outputs["rgb"]], dim=1)}
        return measure(outputs["rgb"], truth, keep, self._perceptual), pictures
