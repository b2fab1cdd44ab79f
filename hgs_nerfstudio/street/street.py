"""Gaussians, ground, sky, exposure, reference photographs and an enhancer, as one object that renders."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hgs_nerfstudio.enhancer.interface import Enhancer, View
from hgs_nerfstudio.enhancer.paint import with_paint_kept
from hgs_nerfstudio.enhancer.references import ReferenceViews, choose_references
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.carriageway import Carriageway, beyond_all
from hgs_nerfstudio.geometry.ground import MIN_DESCENT, Ground
from hgs_nerfstudio.imaging.filters import pick_pixels, ramp, resample
from hgs_nerfstudio.raster import Gaussians, Raster, Settings, rasterize
from hgs_nerfstudio.scene.frame import Photo
from hgs_nerfstudio.splats.schedules import reached_sh_degree
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.street.blocks import Blocks
from hgs_nerfstudio.street.exposure import Exposure
from hgs_nerfstudio.street.nearby import Nearby
from hgs_nerfstudio.street.recording import Recording
from hgs_nerfstudio.street.witnesses import GRID_WIDTH, Witnesses
from hgs_nerfstudio.traffic.actor import Actor

# In metres. Nothing nearer than NEAR is drawn, and a depth of FAR or more is the sky's.
NEAR, FAR = 0.2, 1000.0
# A depth that ends within ON_ROAD metres of the road is moved onto it, by at most this share of itself. The move fades
# out over FADE more.
ON_ROAD, FADE, MAX_MOVE = 0.18, 0.12, 0.3
# A depth on the road falls short by up to this many standard deviations of its long Gaussians, those at this quantile.
SHORTFALL, LONG = 1.7, 0.9
# That is judged from about so many Gaussians.
SAMPLED_GAUSSIANS = 200_000
# On a long street, cameras in one square of this many metres draw the same Gaussians. Those of so many are kept.
SQUARE, KEPT_SQUARES = 16.0, 4
# A photograph that was decoded as a witness is a reference a few frames on.
KEPT_PHOTOS = 12
# A pixel that is less opaque than this has no depth.
MIN_OPACITY = 0.5
# Something is hidden where the picture's depth is under this share of its own.
HIDDEN_BELOW = 0.8
# Training on random backgrounds leaves a street that is drawn over their mean.
BACKGROUND_GREYS = {"random": 0.5, "black": 0.0, "white": 1.0}


class Look(NamedTuple):
    """How the Gaussians were trained to be drawn."""

    sh_degree: int
    """The highest band of harmonics that training has reached."""
    antialiased: bool
    inverse_depth: bool
    background: tuple[float, ...]

    def settings(self, absgrad: bool = True) -> Settings:
        return Settings(self.sh_degree, NEAR, self.antialiased, self.inverse_depth, absgrad)

    @staticmethod
    def of(options: Any, step: int, total_steps: int) -> "Look":
        """At a step of training, from the model's options."""
        return Look(
            reached_sh_degree(step, total_steps, options.sh_degree_interval, options.sh_degree),
            antialiased=options.rasterize_mode == "antialiased",
            inverse_depth=options.street.sky or options.street.depth_weight > 0,
            background=(BACKGROUND_GREYS[options.background_color],) * 3,
        )


class SplatRender(NamedTuple):
    rgb: Tensor
    """[H, W, 3] from 0 to 1"""
    depth: Tensor
    """[H, W] metres along the camera's axis; FAR or more for the sky. An empty pixel is as far as the furthest other"""
    opacity: Tensor
    """[H, W]"""
    exposure: Tensor
    """[H, W, 3] the factors that are in its colours"""
    is_ground: Tensor

    @property
    def is_surface(self) -> Tensor:
        return (self.depth < FAR) & (self.opacity > MIN_OPACITY)


def _exact_on_road(depth: Tensor, camera: Camera, ground: Ground, shortfall: float) -> tuple[Tensor, Tensor]:
    """Splats are composited at the depth of their centres, nearest first, which puts a slanted surface too close.

    With the share of each pixel that is taken to be on the ground.
    """
    rays = camera.rays(depth.device)
    heights = ground.height_above(torch.addcmul(rays.new_tensor(camera.position), rays, depth[..., None]))
    descent = (-(rays @ ground.axes[2])).clamp(min=MIN_DESCENT)
    to_road = (heights / descent).clamp(-MAX_MOVE * depth, MAX_MOVE * depth)
    share = 1 - ramp(heights.abs() - (shortfall * descent).clamp(min=ON_ROAD), 0, FADE)
    return depth + (share * to_road).nan_to_num(), share


@dataclass(eq=False)
class Street:
    """Cameras are in the street's frame, and each is drawn from exactly its pose."""

    recording: Recording
    gaussians: Gaussians
    parts: Tensor
    """[N] the Part of each Gaussian: the road and the sky are Gaussians too."""
    ground: Ground | None
    exposure: Exposure | None
    look: Look
    inverse_depths: Mapping[int, Tensor]
    """What seeding found in each keyframe, by its index among the training frames."""
    photo: Callable[[int], Photo]
    """A training frame's photograph, by its index. It may have more pixels than the frame's camera."""
    load_enhancer: Callable[[], Enhancer | None]
    actors: Sequence[Actor] = ()
    """Its traffic. Nothing here draws them: see `picture.py`."""
    carriageways: Sequence[Carriageway] = ()
    steps: int = 0
    """Of training, when it was stored."""
    blocks: Blocks | None = None
    """Of a street that was joined from stretches. Its Gaussians may lie on disk, whatever device draws them."""
    drawing_device: torch.device | None = None
    """By default the Gaussians' own. They are moved to it, unless they lie in blocks."""
    _whole: Nearby | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.drawing_device is not None and self.blocks is None:
            self.gaussians = Gaussians(*(values.to(self.drawing_device) for values in self.gaussians))
            self.parts = self.parts.to(self.drawing_device)

    @property
    def device(self) -> torch.device:
        return self.drawing_device or self.gaussians.means.device

    @cached_property
    def enhancer(self) -> Enhancer | None:
        return self.load_enhancer()

    @cached_property
    def _recent_photo(self) -> Callable[[int], Photo]:
        return lru_cache(KEPT_PHOTOS)(self.photo)

    @cached_property
    def references(self) -> ReferenceViews:
        return ReferenceViews(self.recording.scene.train, self._recent_photo, self.view, self.device)

    @cached_property
    def witnesses(self) -> Witnesses:
        return Witnesses(self.recording, self._recent_photo, self.inverse_depths)

    @cached_property
    def _in_square(self) -> Callable[[float, float], Nearby]:
        blocks, gaussians, parts, device = self.blocks, self.gaussians, self.parts, self.device
        focal_length = max(frame.camera.fx for frame in self.recording.scene.train)

        @lru_cache(KEPT_SQUARES)
        def in_square(x: float, y: float) -> Nearby:
            assert blocks is not None
            sample, its_parts = blocks.seen_from((x, y), focal_length, gaussians, parts)
            return Nearby(Gaussians(*(values.to(device) for values in sample)), its_parts.to(device))

        return in_square

    def _nearby(self, camera: Camera) -> Nearby:
        if self.blocks is not None:
            return self._in_square(*(SQUARE * (camera.position[:2] / SQUARE).round()).tolist())
        if self._whole is None or self._whole.gaussians is not self.gaussians:
            self._whole = Nearby(self.gaussians, self.parts)
        return self._whole

    def rasterize(self, camera: Camera, pose: Tensor | None = None, absgrad: bool = True) -> Raster:
        """With gradients, for training. See `raster.rasterize`."""
        return rasterize(self._nearby(camera).gaussians, camera, self.look.settings(absgrad), pose)

    def exposure_of(self, camera: Camera) -> Tensor:
        """[H, W, 3] factors, as the nearest training frames were exposed."""
        if self.exposure is None:
            return torch.ones(3, device=self.device).expand(camera.height, camera.width, 3)
        return self.exposure(self.recording.pose_index.weights(camera.pose), *camera.size)

    @cached_property
    def _shortfall(self) -> float:
        scales, parts = self.gaussians.scales.detach(), self.parts
        every = len(parts) // SAMPLED_GAUSSIANS + 1
        lengths = scales[::every][parts[::every] == Part.ROAD].amax(1).exp()
        return SHORTFALL * float(lengths.quantile(LONG)) if len(lengths) else 0.0

    def depth_of(self, composited: Tensor, opacity: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
        """[H, W] metres from a raster's planes, 0 where there is nothing; and whether that is on the ground."""
        depth = (opacity / composited if self.look.inverse_depth else composited / opacity).nan_to_num(0, 0)
        if self.ground is None:
            return depth, torch.zeros_like(depth, dtype=torch.bool)
        depth, share = _exact_on_road(depth, camera, self.ground, self._shortfall)
        return depth, share > 0.5

    @torch.no_grad()
    def render(self, camera: Camera, exposure: Tensor | None = None) -> SplatRender:
        """[3] factors may replace the camera's exposure. It changes nothing, so a viewer may interrupt it anywhere."""
        raster = rasterize(self._nearby(camera).refined_for(camera), camera, self.look.settings())
        exposure = self.exposure_of(camera) if exposure is None else exposure.expand_as(raster.rgb)
        rgb = (raster.over(raster.rgb.new_tensor(self.look.background)) * exposure).clamp_(0, 1)
        depth, is_ground = self.depth_of(raster.depth[..., 0], raster.alpha[..., 0], camera)
        furthest = depth.max().clamp(min=self.recording.nerfstudio_unit)
        return SplatRender(rgb, depth.where(depth > 0, furthest), raster.alpha[..., 0], exposure, is_ground)

    def view(self, camera: Camera) -> View:
        """A render, as enhancers take it."""
        render = self.render(camera)
        return View(render.rgb, camera, render.depth)

    def enhance(self, camera: Camera, render: SplatRender) -> Tensor:
        """[H, W, 3]; the render's own colours if the street has no enhancer."""
        if self.enhancer is None:
            return render.rgb
        chosen = choose_references(self.recording.pose_index, camera, self.enhancer.reference_offsets)
        references = [self.references.view(index, self.enhancer.uses_geometry) for index in chosen]
        enhanced = self.enhancer.enhance(View(render.rgb, camera, render.depth), references)
        if self.ground is None:
            return enhanced
        heights = self.ground.height_above(camera.lift(render.depth))
        return with_paint_kept(enhanced, render.rgb, heights, camera.fx)

    @torch.no_grad()
    def invented(self, camera: Camera, render: SplatRender) -> Tensor:
        """[H, W] the share of each pixel that shows copies from elsewhere in the street."""
        coarse = camera.within(GRID_WIDTH)
        copies = self._nearby(camera).copies.refined_for(coarse)
        drawn = rasterize(copies, coarse, Settings(0, NEAR, self.look.antialiased, inverse_depth=True))
        is_in_front = (drawn.depth / drawn.alpha)[..., 0] * pick_pixels(render.depth, coarse.size) > HIDDEN_BELOW
        return resample(drawn.alpha[..., 0] * is_in_front, camera.size)

    @cached_property
    def _road_map(self) -> Tensor | None:
        if self.ground is None or not self.carriageways:
            return None
        distances = beyond_all(self.carriageways, self.ground.nodes().cpu())
        return self.ground.laid_out(distances.to(self.device))

    def beyond_the_road(self, points: Tensor) -> Tensor:
        """How far [..., 3] points are to the side of the carriageways; negative over one, and NaN where unknown."""
        if self.ground is None or self._road_map is None:
            return torch.full_like(points[..., 0], torch.nan)
        return self.ground.look_up(self._road_map, points)
