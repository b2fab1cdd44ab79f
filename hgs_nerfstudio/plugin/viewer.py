"""Our panel in nerfstudio's viewer, and the render thread that heeds it."""

import math
import threading
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nerfstudio.viewer.render_state_machine import RenderAction, RenderStateMachine
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO as VIEWER_SCALE
from nerfstudio.viewer.viewer_elements import ViewerControl
from nerfstudio.viewer_legacy.server.viewer_utils import IOChangeException

from hgs_nerfstudio.plugin.render_tab import match_the_view
from hgs_nerfstudio.viewer.tab import Showing, Tab

if TYPE_CHECKING:
    from hgs_nerfstudio.plugin.pipeline import HybridPipeline

# The last is what a split screen starts with.
OUTPUTS = ("rgb", "depth", "confidence", "classes", "accumulation", "rgb_raw")
BRAND_COLOUR = (255, 211, 105)


class TabRenderer(RenderStateMachine):
    """It takes the time from its own tab, and outlives any error."""

    def __init__(self, viewer: Any, client: Any, showing: Showing) -> None:
        super().__init__(viewer, VIEWER_SCALE, client)
        self.tab = Tab(client, showing, self._redraw)

    def _redraw(self) -> None:
        self.action(RenderAction("move", self.viewer.get_camera_state(self.client)))

    def _render_img(self, camera_state: Any) -> dict:
        try:
            outputs = super()._render_img(
                replace(camera_state, time=math.nan if self.tab.time is None else self.tab.time)
            )
        except IOChangeException:
            raise
        except Exception as error:
            self.tab.report(error)
            raise IOChangeException from error
        return outputs | {"depth": outputs["depth_colours"]}

    def _send_output_to_viewer(self, outputs: dict, static_render: bool = True) -> None:
        try:
            super()._send_output_to_viewer(outputs, static_render)
        except Exception as error:
            self.tab.report(error)
        else:
            self.tab.report(None)


class StreetPanel(ViewerControl):
    def __init__(self, pipeline: "HybridPipeline") -> None:
        self._pipeline = pipeline
        self._tabs: dict[int, Tab] = {}

    def _setup(self, viewer: Any) -> None:
        super()._setup(viewer)
        pipeline, street = self._pipeline, self._pipeline.model.street
        pipeline.compile_kernels()
        self._showing = Showing(street, VIEWER_SCALE / street.recording.nerfstudio_unit, pipeline.pseudo_views)
        viewer.control_panel.update_output_options(list(OUTPUTS))
        # Else a render would offer every output, and split the screen with the small depths that hide the markers.
        viewer.control_panel.update_output_options = lambda _: None
        # Its title bar would fetch a logo from the internet.
        self.viser_server.gui.configure_theme(control_layout="collapsible", dark_mode=True, brand_color=BRAND_COLOUR)
        self._hide_stock_cameras(viewer)
        if viewer.trainer is None:
            viewer.pause_train.visible = viewer.resume_train.visible = False
            viewer.update_step(pipeline.model.step + 1)
        match_the_view(viewer, self._tabs)
        self.viser_server.on_client_connect(self._open_tab)
        self.viser_server.on_client_disconnect(self._close_tab)

    @staticmethod
    def _hide_stock_cameras(viewer: Any) -> None:
        """They are the same in every tab, so they could not make way for its eye."""
        viewer.config = replace(viewer.config, max_num_display_images=0)
        viewer.hide_images.visible, viewer.update_camera_poses = False, lambda: None

    def _open_tab(self, client: Any) -> None:
        renderers = self.viewer.render_statemachines
        renderers[client.client_id].running = False
        renderers[client.client_id] = renderer = TabRenderer(self.viewer, client, self._showing)
        self._tabs[client.client_id] = renderer.tab
        renderer.start()

    def _close_tab(self, client: Any) -> None:
        if tab := self._tabs.pop(client.client_id, None):
            tab.is_open = False

    def show_markers(self) -> None:
        for tab in list(self._tabs.values()):
            tab.show_markers()

    def allows_enhancing(self) -> bool:
        """Always, outside the viewer. In it, only when a tab has switched it on and its camera rests."""
        thread = threading.current_thread()
        if isinstance(thread, TabRenderer):
            return thread.tab.is_enhancing and thread.state == "high"
        return not isinstance(thread, RenderStateMachine)
