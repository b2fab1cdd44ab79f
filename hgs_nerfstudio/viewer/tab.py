"""One browser tab's own panel: its camera, its offsets, its time and its markers."""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import viser

from hgs_nerfstudio.enhancer.pseudo_views import PseudoViews
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.scene.frame import Frame, cameras_of, front_series, series_of
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.street.street import Street
from hgs_nerfstudio.viewer.controls import SignedSlider, as_name, as_text
from hgs_nerfstudio.viewer.markers import Markers

SLIDERS = {
    "lateral": ("Right (m)", 12.0),
    "height": ("Up (m)", 4.0),
    "forward": ("Ahead (m)", 12.0),
    "pitch": ("Pitch (°)", 45.0),
    "yaw": ("Yaw (°)", 180.0),
}
COLOURS = {"training": (31, 111, 224), "targets": (232, 89, 12), "reference": (30, 200, 90), "pseudo": (190, 80, 230)}
LEGEND = (
    "Blue cameras trained, and orange ones are targets. Green is the reference: the training frame that the enhancer "
    "looks at. Violet are pseudo views: enhanced renders that trained."
)
# The point that the view orbits lies this many metres ahead.
ORBIT = 10.0
# In seconds, between the times that are shown in playing.
TICK = 0.1


class Showing(NamedTuple):
    """What every tab looks at."""

    street: Street
    scale: float
    """The viewer's units in a metre."""
    pseudo_views: PseudoViews | None = None


def drives_of(scene: Scene) -> dict[str, list[Frame]]:
    """Each camera's frames on each traversal, under a short name. The training's front camera comes first."""
    front, drives = front_series(scene.train), {}
    has_traversals, has_a_rig = (len(set(own)) > 1 for own in zip(*series_of(scene.frames), strict=True))
    for role, frames in (("Train", scene.train), ("Target", scene.targets)):
        for (traversal, sensor), series in sorted(series_of(frames).items(), key=lambda item: item[1] != front):
            drives[" ".join(filter(None, (role, traversal * has_traversals, sensor * has_a_rig)))] = series
    return drives


class Tab:
    def __init__(self, client: viser.ClientHandle, showing: Showing, redraw: Callable[[], None]) -> None:
        self._client, self._showing, self._street, self._redraw = client, showing, showing.street, redraw
        self._drives, self._lock = drives_of(self._street.recording.scene), threading.Lock()
        self._markers = {name: Markers(client, name, colour, showing.scale) for name, colour in COLOURS.items()}
        self.is_open, self.is_enhancing = True, False
        with client.gui.add_folder("Camera", order=-3):
            self._add_camera_controls(client.gui)
        with client.gui.add_folder("Picture", order=-2):
            self._add_picture_controls(client.gui)
        with client.gui.add_folder("Markers", order=-1, expand_by_default=False):
            self._add_marker_controls(client.gui)
        client.camera.on_update(self.show_markers)
        self._go_to_frame()

    def _add_camera_controls(self, gui: viser.GuiApi) -> None:
        self._drive = gui.add_dropdown("Drive", list(self._drives))
        longest = max(map(len, self._drives.values()))
        self._number = gui.add_slider("Frame", 0, max(1, longest - 1), 1, 0.0)
        self._name = gui.add_markdown("")
        self._sliders = {name: SignedSlider(gui, *slider, self._jump) for name, slider in SLIDERS.items()}
        gui.add_button("Go to camera").on_click(self._jump)
        for control in (self._drive, self._number):
            control.on_update(self._go_to_frame)

    def _add_picture_controls(self, gui: viser.GuiApi) -> None:
        self._end = max(TICK, *(frame.time or 0 for frame in self._street.recording.scene.train))
        self._traffic = gui.add_checkbox("Traffic", True, hint="The actors, at the time below")
        self._time = gui.add_slider("Time (s)", 0, round(self._end, 2), 0.01, 0.0)
        self._play = gui.add_checkbox("Play", False)
        self._enhance = gui.add_checkbox("Enhance at rest", False, hint="Run the enhancer once the camera stops")
        self._fault = gui.add_markdown("", visible=False)
        for control in (self._traffic, self._time):
            control.on_update(lambda _: self._redraw())
        self._play.on_update(lambda _: threading.Thread(target=self._keep_playing, daemon=True).start())
        self._enhance.on_update(self._switch_enhancer)

    def _add_marker_controls(self, gui: viser.GuiApi) -> None:
        self._switches = {label: gui.add_checkbox(label, False) for label in ("Cameras", "Reference", "Pseudo views")}
        self._switches["Pseudo views"].visible = self._showing.pseudo_views is not None
        self._reference = gui.add_markdown("")
        gui.add_markdown(LEGEND)
        for switch in self._switches.values():
            switch.on_update(self.show_markers)

    @property
    def time(self) -> float | None:
        """None for the empty street."""
        return float(np.nan_to_num(self._time.value)) if self._traffic.value else None

    @property
    def pose(self) -> np.ndarray:
        """The view's, in the street's frame."""
        view = self._client.camera
        return pose_from(quaternions.to_matrix(view.wxyz), view.position / self._showing.scale)

    @property
    def _frame(self) -> Frame:
        frames = self._drives[self._drive.value]
        return frames[int(np.nan_to_num(self._number.value).clip(0, len(frames) - 1))]

    def _go_to_frame(self, _: Any = None) -> None:
        self._name.content = as_name(self._frame.name)
        if self._frame.time is not None:
            self._time.value = self._frame.time
        self._jump()

    def _jump(self, _: Any = None) -> None:
        offset = Offset(**{name: slider.value for name, slider in self._sliders.items()})
        camera, scale, view = self._frame.moved(offset).camera, self._showing.scale, self._client.camera
        with self._client.atomic():
            view.fov, view.position = camera.vertical_fov, camera.position * scale
            view.look_at = (camera.position + ORBIT * camera.rotation[:, 2]) * scale
            view.wxyz = quaternions.from_matrix(camera.rotation)
        self.show_markers()
        self._redraw()

    def _keep_playing(self) -> None:
        started, from_time = self._play.update_timestamp, self.time or 0
        while self.is_open and self._play.value and self._play.update_timestamp == started:
            self._time.value = round((from_time + time.time() - started) % self._end, 2)
            time.sleep(TICK)

    def show_markers(self, _: Any = None) -> None:
        scene, pose, pseudo = self._street.recording.scene, self.pose, self._showing.pseudo_views
        index, eye = self._street.recording.pose_index.nearest(pose), pose[:3, 3]
        has_cameras, has_reference, has_pseudo_views = (switch.value for switch in self._switches.values())
        with self._lock:
            self._reference.content = f"The reference is {as_name(scene.train[index].name)}"
            for name, frames in (("training", scene.train), ("targets", scene.targets)):
                self._markers[name].show(cameras_of(frames) * has_cameras, eye)
            reference = [scene.train[index].camera] * has_reference
            self._markers["reference"].show(reference, eye, lambda _: self._street.photo(index).rgb)
            if pseudo is not None:
                self._markers["pseudo"].show(pseudo.cameras * has_pseudo_views, eye, lambda i: pseudo.view(i)[1].rgb)

    def _switch_enhancer(self, event: viser.GuiEvent) -> None:
        if event.client is None:
            return
        # Loading happens here, because a render may be interrupted at any line.
        try:
            self.is_enhancing = self._enhance.value and self._street.enhancer is not None
            if self._enhance.value and not self.is_enhancing:
                raise HgsError("This street has no enhancer.")
        except HgsError as error:
            self._enhance.value = False
            self.report(error)
        else:
            self._redraw()

    def report(self, error: Exception | None) -> None:
        """On the page, until None takes it away."""
        self._fault.visible = error is not None
        if error is not None:
            self._fault.content = f"**Not drawn:** {as_text(str(error) or repr(error))}"
