"""The pipeline: seeds the model, hands it the enhancer, and feeds enhanced views back into training."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from nerfstudio.pipelines.base_pipeline import Pipeline, VanillaPipeline
from torch import Tensor

from hgs_nerfstudio.enhancer import pseudo_views
from hgs_nerfstudio.enhancer.interface import Enhancer, View
from hgs_nerfstudio.enhancer.references import ReferenceViews, choose_references
from hgs_nerfstudio.enhancer.weights import load_enhancer
from hgs_nerfstudio.errors import HgsError, check_format, exit_on_error
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.kernels.threads import start_kernel_threads
from hgs_nerfstudio.plugin.dataset import as_batch
from hgs_nerfstudio.plugin.model import Outputs
from hgs_nerfstudio.plugin.pipeline_config import HybridPipelineConfig
from hgs_nerfstudio.plugin.viewer import StreetPanel
from hgs_nerfstudio.raster import cuda
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.runtime.tensor_files import read_state
from hgs_nerfstudio.scene.coverage import check_training_frames
from hgs_nerfstudio.seeding.seed import make_seed
from hgs_nerfstudio.splats.confidence import WITNESS_OFFSETS, confidence_map
from hgs_nerfstudio.survey.survey import survey_street

FORMAT_VERSION = 1


class HybridPipeline(VanillaPipeline):
    """Has no Gaussians until `seed` or `load_pipeline`, so that opening a run never seeds."""

    config: HybridPipelineConfig

    def __init__(self, config: HybridPipelineConfig, device: str | torch.device, test_mode: str = "val") -> None:
        Pipeline.__init__(self)
        start_kernel_threads()
        self.config, self.test_mode, self.world_size = config, test_mode, 1
        if torch.device(device).type == "cuda":
            cuda.require_toolkit()
        self.datamanager = config.datamanager.setup(device=device, test_mode=test_mode)
        dataset = self.datamanager.train_dataset
        self._model = config.model.setup(scene_box=dataset.scene_box, frames=dataset.frames).to(device)
        self._model.post_process = self._post_process
        self.pseudo_views = pseudo_views.PseudoViews()
        self.references = ReferenceViews(dataset.frames, dataset.photo, self.splat_view, self.device)
        self.panel = StreetPanel(self)

    @cached_property
    def enhancer(self) -> Enhancer | None:
        """Loaded on first use, and held outside the module tree, so that no checkpoint contains it."""
        return load_enhancer(self.config.enhancer, self.device)

    def seed(self) -> None:
        manager, options = self.datamanager, self.config.model
        frames = manager.train_dataset.frames
        check_training_frames(frames, manager.train_dataset.photo)
        seed = make_seed(frames, self.config.seed, self.device, manager.own_cloud)
        self.model.begin(*survey_street(frames, seed, manager.metres_per_unit, options.street, options.max_gaussians))
        self._compile_kernels()

    def _compile_kernels(self) -> None:
        """The viewer interrupts renders by raising, which a compiler would not survive."""
        self.model.render(self.model.frames[0].camera.resized(16, 16))

    def _training_poses(self) -> Tensor:
        return self.datamanager.train_dataset.cameras.camera_to_worlds

    def get_extra_state(self) -> dict:
        return {
            "format_version": FORMAT_VERSION,
            "training_poses": self._training_poses(),
            "pseudo_views": self.pseudo_views.stored(),
        }

    def set_extra_state(self, state: dict) -> None:
        self.pseudo_views = pseudo_views.PseudoViews(**state["pseudo_views"])

    def load_checkpoint(self, path: Path) -> dict:
        state = read_state(path)
        self._restore(state.get("pipeline", {}), str(path))
        return state

    def load_pipeline(self, loaded_state: dict[str, Any], step: int) -> None:
        with exit_on_error():
            self._restore(loaded_state, f"The checkpoint of step {step}")

    def _restore(self, loaded_state: dict[str, Any], source: str) -> None:
        if "_extra_state" not in loaded_state:
            raise HgsError(f"{source} is not from hybrid-gs. Load one of its own runs.")
        check_format(source, loaded_state["_extra_state"]["format_version"], FORMAT_VERSION)
        poses, now = loaded_state["_extra_state"]["training_poses"], self._training_poses()
        if poses.shape != now.shape or not torch.allclose(poses, now, atol=1e-5):
            raise HgsError(
                f"{source} was trained on other cameras than those in {self.datamanager.get_datapath()}. Give the "
                "same scene, --train and --target, or train anew."
            )
        try:
            self.load_state_dict(loaded_state, strict=True)
        except RuntimeError as error:
            raise HgsError(f"{source} was trained with other --pipeline.model options; use those. {error}") from error
        self._compile_kernels()

    def splat_view(self, camera: Camera, outputs: Outputs | None = None) -> View:
        outputs = outputs or self.model.render(camera)
        return View(outputs["rgb"], self.model.corrections.apply(camera), outputs["depth"][..., 0])

    def enhance(self, camera: Camera, outputs: Outputs) -> Tensor:
        if self.enhancer is None:
            return outputs["rgb"]
        chosen = choose_references(self.model.pose_index, camera, self.enhancer.reference_offsets)
        references = [self.references.view(index, self.enhancer.uses_geometry) for index in chosen]
        return self.enhancer.enhance(self.splat_view(camera, outputs), references)

    def confidence(self, camera: Camera, outputs: Outputs) -> Tensor:
        model = self.model
        chosen = choose_references(model.pose_index, camera, WITNESS_OFFSETS)
        witnesses = [(model.frames[index].camera, model.survey.inverse_depths.get(index)) for index in chosen]
        return confidence_map(camera, outputs["depth"][..., 0], outputs["accumulation"][..., 0], witnesses)

    def _post_process(self, camera: Camera, outputs: Outputs) -> Tensor:
        if not self.panel.allows_enhancing():
            return outputs["rgb"]
        with exit_on_error():
            return self.enhance(camera, outputs)

    def get_average_eval_image_metrics(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        with exit_on_error():
            return super().get_average_eval_image_metrics(*args, **kwargs)

    def _add_pseudo_views(self) -> None:
        config, number = self.config.refinement, self.pseudo_views.rounds + 1
        train, targets = ([frame.camera for frame in x] for x in (self.model.frames, self.datamanager.targets))
        cameras = pseudo_views.cameras_for_round(number, config, train, targets, self.model.pose_index)
        for camera in progress(cameras, f"Refinement round {number} of {config.rounds}"):
            outputs = self.model.render(camera)
            keep = (self.confidence(camera, outputs) >= config.min_confidence).cpu().numpy()
            self.pseudo_views.add(camera, images.to_bytes(self.enhance(camera, outputs)), keep)
        self.pseudo_views.rounds = number
        self.panel.draw_pseudo_views()
        say(f"Training goes on with {len(self.pseudo_views)} pseudo views.")

    def get_train_loss_dict(self, step: int) -> tuple[Outputs, dict[str, Tensor], dict[str, Any]]:
        config, model = self.config.refinement, self.model
        self.references.forget()
        due = 0 if self.enhancer is None else pseudo_views.rounds_due(config, step, model.total_steps)
        while self.pseudo_views.rounds < due:
            self._add_pseudo_views()
        if self.pseudo_views and torch.rand(()) < config.share:
            camera, photo = self.pseudo_views.view(int(torch.randint(len(self.pseudo_views), ())))
            outputs = model.render_for_training(camera, None)
            batch, weight = as_batch(photo) | {"ssim_share": config.ssim_share}, config.weight
        else:
            index = self.datamanager.train_index(step)
            outputs = model.render_for_training(model.frames[index].camera, index)
            batch, weight = self.datamanager.train_dataset.get_data(index, "uint8"), 1.0
        terms = {name: weight * term for name, term in model.get_loss_dict(outputs, batch).items()}
        return outputs, terms, model.get_metrics_dict(outputs, batch)
