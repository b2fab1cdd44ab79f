"""Making the command from nerfstudio's Render tab give the video that the user sees.

That tab has no hooks, so its controls are found by their labels.
"""

import json
import math
import shlex
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.viewer.controls import as_text
from hgs_nerfstudio.viewer.tab import Tab

# The outputs whose colours in the viewer have another name in a render.
RENAMED = {"depth": "depth_colours"}


def _control(viewer: Any, label: str) -> Any:
    return next(own for own in viewer.viser_server.gui._gui_input_handle_from_id.values() if own._impl.label == label)


def _add_times(path: Path, start: float) -> None:
    description = json.loads(path.read_bytes())
    for number, camera in enumerate(description["camera_path"]):
        camera["render_time"] = start + number / description["fps"]
    storage.write_text(path, json.dumps(description))


def match_the_view(viewer: Any, tabs: Mapping[int, Tab]) -> None:
    fov, name, button = (_control(viewer, label) for label in ("Default FOV", "Render name", "Generate Command"))
    (generate,) = button._impl.update_cb

    def take_fov(event: Any) -> None:
        if not math.isclose(degrees := math.degrees(event.client.camera.fov), fov.value, abs_tol=0.01):
            fov.value = round(degrees, 2)

    def generate_with_options(event: Any) -> None:
        tab, output, gui = tabs[event.client_id], viewer.control_panel.output_render, event.client.gui
        output = "rgb_raw" if output == "rgb" and not tab.is_enhancing else RENAMED.get(output, output)
        path = (viewer.datapath / "camera_paths" / f"{name.value}.json").absolute()

        def show_command(_: str) -> None:
            if tab.time is not None:
                _add_times(path, tab.time)
            places = "--load-config", viewer.log_filename.with_name("config.yml"), "--camera-path-filename", path
            words = *places, "--output-path", f"renders/{name.value}.mp4", "--rendered-output-names", output
            gui.add_markdown(
                f"To render it, run:\n\n{as_text(shlex.join(['ns-render', 'camera-path', *map(str, words)]))}"
            )

        reworded = SimpleNamespace(add_modal=gui.add_modal, add_button=gui.add_button, add_markdown=show_command)
        generate(SimpleNamespace(client=SimpleNamespace(gui=reworded)))

    _control(viewer, "Add Keyframe")._impl.update_cb.insert(0, take_fov)
    button._impl.update_cb[:] = [generate_with_options]
