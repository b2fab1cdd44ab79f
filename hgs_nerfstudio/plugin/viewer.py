"""Our panel in nerfstudio's viewer."""

import threading
from typing import TYPE_CHECKING, Any

import numpy as np
from nerfstudio.viewer.render_state_machine import RenderStateMachine
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO as VIEWER_SCALE
from nerfstudio.viewer.viewer_elements import ViewerControl

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime.console import say

if TYPE_CHECKING:
    from hgs_nerfstudio.plugin.pipeline import HybridPipeline

SLIDERS = {
    "lateral": ("Right (m)", 12.0),
    "height": ("Up (m)", 4.0),
    "forward": ("Ahead (m)", 12.0),
    "pitch": ("Pitch (°)", 45.0),
    "yaw": ("Yaw (°)", 180.0),
}
THUMBNAIL_WIDTH = 128
# The size of a camera's marker, and how far ahead lies the point that the view orbits.
MARKER_METRES, ORBIT_METRES = 0.3, 10.0
REFERENCE_COLOUR, PSEUDO_COLOUR = (30, 200, 90), (235, 90, 10)


class StreetPanel(ViewerControl):
    def __init__(self, pipeline: "HybridPipeline") -> None:
        self._pipeline, self._is_enhancing = pipeline, False
        self._pseudo_handles: list[Any] = []
        self._show_pseudo: Any = None

    def _setup(self, viewer: Any) -> None:
        super()._setup(viewer)
        gui, pipeline = self.viser_server.gui, self._pipeline
        pipeline.compile_kernels()
        self._street = pipeline.model.street
        scene = self._street.recording.scene
        self._frames = {frame.name: frame for frame in (*scene.targets, *scene.train)}
        with gui.add_folder("hybrid-gs", order=-1):
            self._camera = gui.add_dropdown("Camera", list(self._frames), hint="The targets, then the training frames")
            jump = gui.add_button("Go to camera")
            self._sliders = {
                name: gui.add_slider(label, -reach, reach, 0.1, 0.0) for name, (label, reach) in SLIDERS.items()
            }
            self._enhance = gui.add_checkbox("Enhance at rest", False, disabled=pipeline.config.enhancer.is_off)
            self._reference = gui.add_text("Reference", "", disabled=True)
            self._show_pseudo = gui.add_checkbox("Pseudo views", False)
        jump.on_click(self._jump)
        for control in (self._camera, *self._sliders.values()):
            control.on_update(self._jump)
        self._enhance.on_update(self._switch_enhancer)
        self._show_pseudo.on_update(lambda _: self.draw_pseudo_views())
        self.viser_server.on_client_connect(lambda client: client.camera.on_update(self._show_reference))

    @property
    def _viewer_units_per_metre(self) -> float:
        return VIEWER_SCALE / self._street.recording.nerfstudio_unit

    def _jump(self, event: Any) -> None:
        offset = Offset(**{name: slider.value for name, slider in self._sliders.items()})
        camera, scale = self._frames[self._camera.value].moved(offset).camera, self._viewer_units_per_metre
        with event.client.atomic():
            view = event.client.camera
            view.fov, view.position = camera.vertical_fov, camera.position * scale
            view.wxyz = quaternions.from_matrix(camera.rotation)
            view.look_at = (camera.position + ORBIT_METRES * camera.rotation[:, 2]) * scale

    def _draw(self, name: str, camera: Camera, rgb: np.ndarray, colour: tuple[int, int, int]) -> Any:
        return self.viser_server.scene.add_camera_frustum(
            name,
            camera.vertical_fov,
            camera.width / camera.height,
            scale=MARKER_METRES * self._viewer_units_per_metre,
            color=colour,
            image=images.resize(rgb, camera.within(THUMBNAIL_WIDTH).size),
            wxyz=quaternions.from_matrix(camera.rotation),
            position=camera.position * self._viewer_units_per_metre,
        )

    def _show_reference(self, view: Any) -> None:
        pose = pose_from(quaternions.to_matrix(view.wxyz), view.position / self._viewer_units_per_metre)
        index = self._street.recording.pose_index.nearest(pose)
        frame = self._street.recording.scene.train[index]
        if self._reference.value != frame.name:
            self._reference.value = frame.name
            self._draw("/reference", frame.camera, self._street.photo(index).rgb, REFERENCE_COLOUR)

    def draw_pseudo_views(self) -> None:
        if self._show_pseudo is None:
            return
        views, is_shown = self._pipeline.pseudo_views, self._show_pseudo.value
        for index in range(len(self._pseudo_handles), len(views) if is_shown else 0):
            camera, photo = views.view(index)
            self._pseudo_handles.append(self._draw(f"/pseudo_views/{index}", camera, photo.rgb, PSEUDO_COLOUR))
        for handle in self._pseudo_handles:
            handle.visible = is_shown

    def _switch_enhancer(self, _: Any) -> None:
        # Loading happens here, because the render thread may be interrupted at any line.
        try:
            self._is_enhancing = self._enhance.value and self._street.enhancer is not None
        except HgsError as error:
            say(str(error))
            self._enhance.value = False
        self.viewer._trigger_rerender()

    def allows_enhancing(self) -> bool:
        """Always, outside the viewer. In it, only when switched on and the camera rests."""
        thread = threading.current_thread()
        return not isinstance(thread, RenderStateMachine) or (self._is_enhancing and thread.state == "high")
