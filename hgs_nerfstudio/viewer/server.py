"""hgs view: a viewer of any street, without nerfstudio."""

import threading
from typing import Any

import numpy as np
import viser

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.street.picture import picture_of
from hgs_nerfstudio.viewer.colours import OUTPUTS, coloured
from hgs_nerfstudio.viewer.tab import Showing, Tab

# The picture's longer side while the view moves, and once it has rested for this many seconds.
MOVING_SIDE, RESTING_SIDE, REST = 400, 960, 0.25
JPEG_QUALITY = 90
# Numba's threads serve one caller at a time.
_drawing = threading.Lock()


class Painter(threading.Thread):
    """Draws one tab's view whenever that has changed."""

    def __init__(self, client: viser.ClientHandle, showing: Showing) -> None:
        super().__init__(daemon=True)
        self._client, self._showing, self._has_changed = client, showing, threading.Event()
        self._output = client.gui.add_dropdown("Output", OUTPUTS, order=-4)
        self.tab = Tab(client, showing, self.redraw)
        self._output.on_update(self.redraw)
        client.camera.on_update(self.redraw)

    def redraw(self, _: Any = None) -> None:
        self._has_changed.set()

    def _camera(self, side: int) -> Camera:
        view = self._client.camera
        width, height = np.maximum(1, side * np.array([view.aspect, 1]) // max(view.aspect, 1))
        focal = height / 2 / np.tan(view.fov / 2)
        return Camera(self.tab.pose, focal, focal, width / 2, height / 2, width, height)

    def _draw(self, side: int, enhance: bool) -> None:
        street = self._showing.street
        try:
            with _drawing:
                picture = picture_of(street, self._camera(side), self.tab.time, street.enhance if enhance else None)
            rgb, depth = images.to_bytes(coloured(picture, self._output.value)), picture.depth.cpu().numpy()
            self._client.scene.set_background_image(rgb, "jpeg", JPEG_QUALITY, depth * self._showing.scale)
        except Exception as error:  # Whatever it is, the next view may be fine.
            self.tab.report(error)
        else:
            self.tab.report(None)

    def run(self) -> None:
        is_sharp = False
        while self.tab.is_open:
            if self._has_changed.wait(REST):
                self._has_changed.clear()
                self._draw(MOVING_SIDE, enhance=False)
                is_sharp = False
            elif not is_sharp:
                self._draw(RESTING_SIDE, self.tab.is_enhancing)
                is_sharp = True


def serve(showing: Showing, host: str, port: int) -> viser.ViserServer:
    server, painters = viser.ViserServer(host, port, label="hybrid-gs", verbose=False), dict[int, Painter]()
    # The button to share would publish the street. In the floating layout, viser's page crashes without it.
    server.gui.configure_theme(control_layout="collapsible", dark_mode=True, show_share_button=False)

    @server.on_client_connect
    def open_tab(client: viser.ClientHandle) -> None:
        painters[client.client_id] = Painter(client, showing)
        painters[client.client_id].start()

    @server.on_client_disconnect
    def close_tab(client: viser.ClientHandle) -> None:
        if painter := painters.pop(client.client_id, None):
            painter.tab.is_open = False

    return server
