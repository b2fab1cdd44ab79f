"""The pipeline: gives the model a street, new or stored, and feeds enhanced views back into its training."""

from collections.abc import Mapping
from functools import cache, cached_property, partial
from typing import Any

import torch
from nerfstudio.pipelines.base_pipeline import Pipeline, VanillaPipeline
from torch import Tensor

from hgs_nerfstudio.enhancer import pseudo_views
from hgs_nerfstudio.enhancer.config import Rounds
from hgs_nerfstudio.enhancer.parking import trial_bytes, visiting
from hgs_nerfstudio.enhancer.references import reference_photo
from hgs_nerfstudio.enhancer.weights import load_enhancer
from hgs_nerfstudio.errors import HgsError, exit_on_error
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.kernels.threads import start_kernel_threads
from hgs_nerfstudio.plugin.dataset import as_batch
from hgs_nerfstudio.plugin.model import Outputs
from hgs_nerfstudio.plugin.pipeline_config import HybridPipelineConfig
from hgs_nerfstudio.plugin.viewer import StreetPanel
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.scene.frame import cameras_of
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.splats.growth import Growth
from hgs_nerfstudio.splats.memory import Needs, affordable_gaussians
from hgs_nerfstudio.splats.schedules import step_seed
from hgs_nerfstudio.splats.start import assemble, distance_to_cameras
from hgs_nerfstudio.stored import checkpoints, runs
from hgs_nerfstudio.street.exposure import Exposure
from hgs_nerfstudio.street.picture import picture_of
from hgs_nerfstudio.street.recording import Recording
from hgs_nerfstudio.street.start import seed_in_metres
from hgs_nerfstudio.street.street import Look, SplatRender, Street
from hgs_nerfstudio.survey.survey import survey_street
from hgs_nerfstudio.traffic.casting import cast_actors
from hgs_nerfstudio.traffic.clock import with_times
from hgs_nerfstudio.traffic.fitting import TrafficFit
from hgs_nerfstudio.traffic.learning import Learner

CAMERA_OPTIMIZER = "_model.camera_optimizer."
# A picture is decoded this many steps before its turn.
STEPS_AHEAD = 8
FEWEST_ON_A_CARD = 100_000


class HybridPipeline(VanillaPipeline):
    """Has no street until `start_street` or `restore`, so that opening a run never seeds."""

    config: HybridPipelineConfig

    def __init__(self, config: HybridPipelineConfig, device: str | torch.device, test_mode: str = "val") -> None:
        Pipeline.__init__(self)
        start_kernel_threads()
        self.config, self.test_mode, self.world_size = config, test_mode, 1
        self.datamanager = config.datamanager.setup(device=device, test_mode=test_mode)
        dataset = self.datamanager.train_dataset
        self._model = config.model.setup(scene_box=dataset.scene_box, num_train_data=len(dataset)).to(device)
        self._model.post_process = self._post_process
        # The enhancer stays outside the module tree, so that no checkpoint contains it.
        self.load_enhancer = cache(partial(load_enhancer, config.enhancer, self.device, is_parked=test_mode == "val"))
        self.random_seed = 0
        self.pseudo_views = pseudo_views.PseudoViews()
        self.panel = StreetPanel(self)

    def prepare_device(self) -> None:
        """Before any long work: have the kernels and the enhancer's weights, and on a GPU see what fits."""
        enhancer = self.load_enhancer()
        if self.device.type != "cuda":
            return
        from hgs_nerfstudio.raster.gsplat_build import load_kernels

        load_kernels()
        cameras = cameras_of([*self.datamanager.train_dataset.frames, *self.datamanager.eval_dataset.frames])
        largest = max(cameras, key=lambda camera: camera.width * camera.height)
        enhancing = 0 if enhancer is None else trial_bytes(enhancer, largest, self.device)
        needs = Needs(self.config.model.sh_degree, largest.width * largest.height, enhancing)
        affordable = affordable_gaussians(torch.cuda.mem_get_info(self.device)[0], needs)
        if affordable < min(FEWEST_ON_A_CARD, self.model.budget):
            raise HgsError(
                "This GPU has too little free memory for a street at this size. Close what else uses it, shrink the "
                "frames with street-data --downscale-factor, or pass --pipeline.enhancer.model compact."
            )
        if affordable < self.model.budget:
            say(f"This GPU has room for {affordable:,} Gaussians, so there will be no more than that.")
            self.model.budget = affordable

    def start_street(self) -> None:
        """Seed, survey, and hand the model the Gaussians that training starts from."""
        manager, options, device = self.datamanager, self.config.model, self.device
        scene, to_nerfstudio, own_cloud = manager.fresh
        recording, seed = seed_in_metres(scene, to_nerfstudio, self.config.seed, device, own_cloud)
        manager.adopt(recording)
        frames = recording.scene.train
        survey = survey_street(frames, seed, options.street, self.model.growth_budget, self.model.total_steps > 0)
        gaussians, parts = assemble(survey.layers, options.sh_degree)
        street = Street(
            recording,
            gaussians,
            parts,
            survey.ground and survey.ground.to(device),
            Exposure.starting([frame.sensor for frame in frames], survey.shadings).to(device)
            if options.street.exposure
            else None,
            Look.of(options, 0, self.model.total_steps),
            survey.inverse_depths,
            partial(reference_photo, frames),
            self.load_enhancer,
            carriageways=survey.carriageways,
        )
        reach = distance_to_cameras(gaussians.means, cameras_of(frames))
        ledger = Growth.initialize_state(parts, reach, paint=gaussians.features_dc.clone())
        self.model.adopt(street, ledger, self._new_traffic(scene, recording, survey.ground))

    def _new_traffic(self, scene: Scene, recording: Recording, ground: Ground | None) -> TrafficFit:
        """`scene` is in the dataset's frame."""
        if not self.config.model.street.traffic:
            return TrafficFit([])
        given, frames = with_times(scene.transformed(recording.from_dataset)), recording.scene.train
        actors = cast_actors(given, frames, ground, self.config.seed.lidar, self.model.budget, self.device)
        return TrafficFit(list(map(Learner, actors)))

    def restore(self, stored: Mapping[str, Any]) -> None:
        """From the pipeline's part of the checkpoint that the data manager took its frames from."""
        manager, model = self.datamanager, self.model
        state = runs.in_current_format(stored, manager.recording, self.config.model)
        extras = state[checkpoints.MODEL_EXTRAS]
        model.step, model.total_steps = extras["step"], extras["total_steps"]
        nudges = {key.removeprefix(CAMERA_OPTIMIZER): state[key] for key in state if key.startswith(CAMERA_OPTIMIZER)}
        model.camera_optimizer.load_state_dict(nudges, strict=False)
        self.pseudo_views = pseudo_views.PseudoViews(**state[checkpoints.PIPELINE_EXTRAS]["pseudo_views"])
        photo = partial(reference_photo, manager.recording.scene.train)
        street = runs.stored_street(state, manager.recording, self.device, photo, self.load_enhancer)
        traffic = TrafficFit([Learner.restored(stored, self.device) for stored in extras.get("traffic_fit", ())])
        self.model.adopt(street, extras["ledger"], traffic)

    def compile_kernels(self) -> None:
        """The viewer interrupts renders by raising, which a compiler would not survive."""
        street = self.model.street
        picture_of(street, street.recording.scene.train[0].camera.resized(16, 16), None)

    def load_pipeline(self, loaded_state: dict[str, Any], step: int) -> None:
        with exit_on_error():
            self.restore(loaded_state)

    def get_extra_state(self) -> dict:
        return runs.pipeline_extras(self.model.street.recording, self.config.datamanager, self.pseudo_views)

    def _post_process(self, camera: Camera, render: SplatRender) -> Tensor:
        if not self.panel.allows_enhancing():
            return render.rgb
        with exit_on_error(), visiting(self.model.street.enhancer, self.device):
            return self.model.street.enhance(camera, render)

    def get_average_eval_image_metrics(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        with exit_on_error(), visiting(self.model.street.enhancer, self.device):
            return super().get_average_eval_image_metrics(*args, **kwargs)

    @cached_property
    def _rounds(self) -> Rounds:
        enhancer = self.model.street.enhancer
        return Rounds(0, 1, 0) if enhancer is None else self.config.refinement.rounds_for(enhancer.kind)

    def _add_pseudo_views(self) -> None:
        config, number, street = self.config.refinement, self.pseudo_views.rounds + 1, self.model.street
        scene, index = street.recording.scene, street.recording.pose_index
        cameras = pseudo_views.cameras_for_round(
            number, self._rounds.total, config.max_views, scene.train, scene.targets, index
        )
        for camera in progress(cameras, f"Refinement round {number} of {self._rounds.total}"):
            picture = picture_of(street, camera, None, street.enhance)
            keep = (picture.confidence >= config.min_confidence).cpu().numpy()
            self.pseudo_views.add(camera, images.to_bytes(picture.rgb), keep)
        self.pseudo_views.rounds = number
        self.panel.show_markers()
        say(f"Training goes on with {len(self.pseudo_views)} pseudo views.")

    def _pseudo_view_drawn_by(self, generator: torch.Generator) -> int | None:
        """The one that a step trains on, or None if it takes a photograph."""
        if not self.pseudo_views or torch.rand((), generator=generator) >= self.config.refinement.share:
            return None
        return int(torch.randint(len(self.pseudo_views), (), generator=generator))

    def _decode_ahead(self, step: int) -> None:
        """The trainer seeds each step, so what a later one will draw is known."""
        later = step + STEPS_AHEAD
        chosen = self._pseudo_view_drawn_by(torch.Generator().manual_seed(step_seed(self.random_seed, later)))
        if chosen is None:
            self.datamanager.expect(later)
        else:
            self.pseudo_views.view.expect(chosen)

    def get_train_loss_dict(self, step: int) -> tuple[Outputs, dict[str, Tensor], dict[str, Any]]:
        config, model = self.config.refinement, self.model
        model.street.references.forget()
        due = pseudo_views.rounds_due(self._rounds, step, model.total_steps)
        while self.pseudo_views.rounds < due:
            with visiting(model.street.enhancer, self.device):
                self._add_pseudo_views()
            model.street.references.forget()
        self._decode_ahead(step)
        if (chosen := self._pseudo_view_drawn_by(torch.default_generator)) is not None:
            camera, photo = self.pseudo_views.view(chosen)
            outputs = model.render_for_training(camera)
            batch, weight = as_batch(photo) | {"ssim_share": self._rounds.ssim_share}, config.weight
        else:
            cameras, batch = self.datamanager.next_train(step)
            outputs, weight = model(cameras), 1.0
            model.fit_traffic(outputs["rgb"], batch)
        terms = {name: weight * term for name, term in model.get_loss_dict(outputs, batch).items()}
        return outputs, terms, model.get_metrics_dict(outputs, batch)
