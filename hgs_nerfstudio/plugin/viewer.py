"""Our controls in nerfstudio's viewer."""

import threading
from typing import TYPE_CHECKING

from nerfstudio.viewer.render_state_machine import RenderStateMachine
from nerfstudio.viewer.viewer_elements import ViewerCheckbox
from torch import nn

from hgs_nerfstudio.console import say
from hgs_nerfstudio.errors import HgsError

if TYPE_CHECKING:
    from hgs_nerfstudio.plugin.pipeline import HybridPipeline


class ViewerControls(nn.Module):
    """A module only because the viewer looks for controls in those."""

    def __init__(self, pipeline: "HybridPipeline") -> None:
        super().__init__()
        self._load_enhancer = lambda: pipeline.enhancer
        self._is_enhancing = False
        self.enhance = ViewerCheckbox("Enhance at rest", False, cb_hook=self._switch_enhancer)

    def _switch_enhancer(self, box: ViewerCheckbox) -> None:
        # Loading happens here, because the render thread may be interrupted at any line.
        try:
            self._is_enhancing = box.value and self._load_enhancer() is not None
        except HgsError as error:
            say(str(error))
        if box.value != self._is_enhancing:
            box.value = False

    def allows_enhancing(self) -> bool:
        """Always, outside the viewer. In it, only when switched on and the camera rests."""
        thread = threading.current_thread()
        return not isinstance(thread, RenderStateMachine) or (self._is_enhancing and thread.state == "high")
