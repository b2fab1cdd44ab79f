"""Splatfacto as the trainer of a Street. It is the border between nerfstudio's frame and the street's metres."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.models.splatfacto import SplatfactoModel
from torch import Tensor, nn

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.box import Window
from hgs_nerfstudio.geometry.camera import FLIP_YZ, LAST_ROW, Camera
from hgs_nerfstudio.imaging import losses
from hgs_nerfstudio.imaging.metrics import measure
from hgs_nerfstudio.imaging.perceptual import Perceptual
from hgs_nerfstudio.plugin.cameras import fan_of, from_nerfstudio_camera, time_of
from hgs_nerfstudio.plugin.model_config import HybridModelConfig
from hgs_nerfstudio.raster import Gaussians
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.runtime.devices import floats, upload
from hgs_nerfstudio.splats import completion, lane, priors
from hgs_nerfstudio.splats.growth import Growth, Ledger, Optimizers, Schedule, remove_faintest
from hgs_nerfstudio.splats.schedules import FULL_RUN, fitted
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.stored import runs
from hgs_nerfstudio.street.picture import Picture, picture_of, picture_through
from hgs_nerfstudio.street.street import FAR, Look, SplatRender, Street
from hgs_nerfstudio.traffic.fitting import Shot, TrafficFit
from hgs_nerfstudio.viewer.colours import coloured

# The priors are applied every so many steps.
HOLD_EVERY = 8
# What renders during training gets the actors anew every so many steps.
SHOW_ACTORS_EVERY = 200
Outputs = dict[str, Tensor]


class HybridModel(SplatfactoModel):
    """Built empty; `adopt` gives it a street to train."""

    config: HybridModelConfig
    street: Street
    post_process: Callable[[Camera, SplatRender], Tensor]
    """Turns a finished render into its `rgb`."""

    def populate_modules(self) -> None:
        self.gauss_params = nn.ParameterDict({name: nn.Parameter(torch.empty(0)) for name in Gaussians._fields})
        self.camera_optimizer = self.config.camera_optimizer.setup(num_cameras=self.num_train_data, device="cpu")
        self.step, self.total_steps, self.budget = 0, FULL_RUN, self.config.max_gaussians
        self.crop_box: OrientedBox | None = None

    def adopt(self, street: Street, ledger: Ledger, traffic: TrafficFit) -> None:
        """The street's Gaussians and exposure become this model's parameters, so it shows every step."""
        self.street, self.exposure = street, street.exposure
        self.traffic, street.actors = traffic, traffic.actors() or street.actors
        self.ledger = {name: values.to(self.device) for name, values in ledger.items()}
        self.background_color = torch.tensor(street.look.background)
        for name, values in street.gaussians._asdict().items():
            self.gauss_params[name] = nn.Parameter(values.to(self.device).contiguous())
        self._share_parameters()

    def _share_parameters(self) -> None:
        """After the parameters have been replaced."""
        self.street.gaussians, self.street.parts = Gaussians(**self.gauss_params), self.ledger["parts"]
        self._rates = priors.row_rates(self.ledger["parts"], self.ledger["reach"])
        # The rows that each step since the priors were last applied has changed. None stands for any.
        self._moved: list[Tensor] | None = None

    def get_extra_state(self) -> dict:
        own = {"step": self.step, "total_steps": self.total_steps, "ledger": self.ledger}
        return runs.street_extras(self.street, self.traffic.actors()) | own | {"traffic_fit": self.traffic.stored()}

    # What nerfstudio's exporter and viewer read is in nerfstudio's frame.
    @property
    def means(self) -> Tensor:
        return self.gauss_params["means"] / self.street.recording.nerfstudio_unit

    @property
    def scales(self) -> Tensor:
        return self.gauss_params["scales"] - math.log(self.street.recording.nerfstudio_unit)

    @property
    def num_points(self) -> int:
        return len(self.gauss_params["means"])

    @property
    def num_objects(self) -> int:
        return int((self.street.parts == Part.OBJECT).sum())

    # Degree 0 is plain spherical harmonics here, where splatfacto switches to a sigmoid.
    @property
    def colors(self) -> Tensor:
        return self.street.gaussians.base_colours

    @property
    def shs_0(self) -> Tensor:
        return self.features_dc

    def get_param_groups(self) -> dict[str, list[nn.Parameter]]:
        return super().get_param_groups() | ({"exposure": list(self.exposure.parameters())} if self.exposure else {})

    def _get_downscale_factor(self) -> int:
        doublings = self.step // fitted(self.config.resolution_schedule, self.total_steps)
        return 2 ** max(self.config.num_downscales - doublings, 0) if self.training else 1

    def _in_metres(self, camera: Cameras) -> Camera:
        return self.street.recording.to_nerfstudio.inverse().camera(from_nerfstudio_camera(camera))

    def _nudged_pose(self, camera: Camera, index: int) -> Tensor:
        """[3, 4] with the camera optimiser's nudge, which is in nerfstudio's axes and unit."""
        nudge = self.camera_optimizer(upload(torch.tensor([index]), self.device))[0]
        flip = floats(FLIP_YZ, self.device)
        to_metres = floats([1, 1, 1, self.street.recording.nerfstudio_unit], self.device)
        nudge = torch.cat([nudge * flip * flip[:3, None] * to_metres, floats(LAST_ROW[None], self.device)])
        return (floats(camera.pose[:3], self.device)[..., None] * nudge).sum(1)

    def render_for_training(self, camera: Camera, index: int | None = None) -> Outputs:
        """`index` is that of the training frame, or None for a pseudo view."""
        camera = camera.shrunk(self._get_downscale_factor())
        pose = (
            self._nudged_pose(camera, index)
            if index is not None and self.config.camera_optimizer.mode != "off"
            else None
        )
        self._raster = raster = self.street.rasterize(camera, pose, self.config.use_absgrad)
        self._view, self._exposure = camera, self.street.exposure_of(camera)
        return {"rgb": raster.over(self._get_background_color()) * self._exposure, "inverse_depth": raster.depth}

    def fit_traffic(self, rgb: Tensor, batch: dict) -> None:
        """After a training frame has been rendered."""
        if not self.traffic.learns_at(self.step, self.total_steps):
            return
        camera, time = self._view, self.street.recording.scene.train[batch["image_idx"]].time
        composited, opacity = self._raster.depth.detach()[..., 0], self._raster.alpha.detach()[..., 0]

        def depth_in(window: Window) -> Tensor:
            depth, _ = self.street.depth_of(composited[window], opacity[window], window.of(camera))
            return depth.where(depth > 0, FAR)

        shot = Shot(camera, time or 0, *self.truth_for(rgb, batch), rgb.detach(), self._exposure.detach(), depth_in)
        self.traffic.learn(shot, self.step, self.total_steps)

    def _cropped_street(self, crop: OrientedBox | None) -> Street:
        """The viewer's crop has a background of its own."""
        if crop is None:
            return self.street
        is_inside = crop.within(self.means).flatten()
        gaussians = self.street.gaussians.select(is_inside)
        look = self.street.look._replace(background=tuple(self.background_color.tolist()))
        return replace(
            self.street, gaussians=gaussians, parts=self.street.parts[is_inside], look=look, actors=(), blocks=None
        )

    def _outputs(self, render: SplatRender | Picture) -> Outputs:
        return {
            "rgb": render.rgb,
            "depth": render.depth[..., None] / self.street.recording.nerfstudio_unit,
            "accumulation": render.opacity[..., None],
            "background": self.background_color.to(self.device).expand_as(render.rgb),
        }

    def get_outputs(self, camera: Cameras) -> Outputs:
        if not self.training:
            return self._outputs(self._cropped_street(self.crop_box).render(self._in_metres(camera)))
        index = (camera.metadata or {}).get("cam_idx")
        # nerfstudio's copy of a training camera is only float32.
        view = self._in_metres(camera) if index is None else self.street.recording.scene.train[index].camera
        return self.render_for_training(view, index)

    @torch.no_grad()
    def get_outputs_for_camera(self, camera: Cameras, obb_box: OrientedBox | None = None) -> Outputs:
        street, view, time = self._cropped_street(obb_box), self._in_metres(camera), time_of(camera)
        if (fan := fan_of(camera)) is None:
            picture = picture_of(street, view, time, self.post_process)
        else:
            picture = picture_through(street, fan, view.pose, time, self.post_process)
        maps = {name: coloured(picture, name) for name in ("rgb_raw", "confidence", "classes")}
        return self._outputs(picture) | maps | {"depth_colours": coloured(picture, "depth")}

    def truth_for(self, rgb: Tensor, batch: dict) -> tuple[Tensor, Tensor | None]:
        """A batch's photograph and mask as floats, at the size of a render."""

        def fit(image: Tensor) -> Tensor:
            image = upload(image, self.device) / (255 if image.dtype == torch.uint8 else 1)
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
            if (guide := self.street.inverse_depths.get(batch.get("image_idx", -1))) is not None:
                error = priors.depth_loss(outputs["inverse_depth"][..., 0], upload(guide, self.device))
                terms["depth_loss"] = self.config.street.depth_weight * error
            self.camera_optimizer.get_loss_dict(terms)
        return terms

    def step_cb(self, optimizers: Any, step: int) -> None:
        super().step_cb(optimizers, step)
        self.street.look = Look.of(self.config, step, self.total_steps)
        for name, rates in self._rates.items():
            self.optimizers[name].row_rates = rates

    @property
    def growth_budget(self) -> int:
        """Completing the street takes the rest."""
        street = self.config.street
        return self.budget - int(completion.BUDGET_SHARE * self.budget) * (street.road and street.completion)

    @cached_property
    def strategy(self) -> Growth:
        config = self.config
        first, last = (fitted(steps, self.total_steps) for steps in (config.warmup_length, config.stop_split_at))
        between_resets = config.reset_alpha_every and fitted(
            config.reset_alpha_every * config.refine_every, self.total_steps
        )
        schedule = Schedule.between(first, last, config.refine_every, between_resets)
        return Growth(schedule, self.growth_budget, config.densify_grad_thresh, config.cull_alpha_thresh)

    def shrink_to(self, count: int, optimizers: Optimizers) -> None:
        remove_faintest(self.gauss_params, optimizers, self.ledger, self.num_points - count)
        self._share_parameters()

    def step_post_backward(self, step: int) -> None:
        has_grown = self.strategy.step_post_backward(
            self.gauss_params, self.optimizers, self.ledger, step, self._raster
        )
        if has_grown:
            self._share_parameters()
        # On a GPU, finding the moved rows would cost more than it saves.
        self._moved = (
            None if self._moved is None or self.device.type == "cuda" else [*self._moved, self._raster.visible]
        )
        self.traffic.complete_if_due(self.street.recording.scene.train, step, self.total_steps)
        if step % SHOW_ACTORS_EVERY == 0 or step == self.total_steps - 1:
            self.street.actors = self.traffic.actors()
        if step == priors.SETTLING_STEPS:
            priors.settle_paint(self.street.gaussians, self.ledger)
        if has_grown or step % HOLD_EVERY == 0 or step == self.total_steps - 1:
            self._apply_priors()
        if step == self.total_steps - 1:
            self.finish(self.optimizers)
        elif lane.is_due(step, self.total_steps):
            self._clear_lane()

    def finish(self, optimizers: Optimizers) -> None:
        """After the last step, or in place of any."""
        self._clear_lane()
        if self.config.street.completion and self.street.carriageways:
            frames = self.street.recording.scene.train
            completion.complete(
                self.gauss_params, optimizers, self.ledger, self.street.carriageways, frames, self.budget
            )
            self._share_parameters()

    def _clear_lane(self) -> None:
        street, frames = self.street, self.street.recording.scene.train
        if street.ground is not None and street.carriageways:
            maps = ((frames[index].camera, own) for index, own in street.inverse_depths.items())
            lane.clear_lane(street.gaussians, street.parts, street.ground, street.carriageways, maps)

    def _apply_priors(self) -> None:
        with priors.among(self.street.gaussians, self.ledger, self._moved) as (gaussians, ledger):
            if self.config.street.max_stretch:
                priors.limit_shapes(gaussians.scales, ledger, self.config.street.max_stretch)
            if self.street.ground is not None:
                priors.keep_road_clear(gaussians, ledger, self.street.ground)
                if self.step > priors.SETTLING_STEPS:
                    priors.limit_colours(gaussians, ledger)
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
