"""Controls that viser lacks."""

from collections.abc import Callable
from contextlib import suppress

import viser


def as_text(words: str) -> str:
    """viser's Markdown runs what it finds in braces, but not within code."""
    return "`" + " ".join(words.replace("`", "'").split()) + "`"


def as_name(path: str) -> str:
    """It may wrap after each folder."""
    return as_text(path.replace("/", "/\N{ZERO WIDTH SPACE}"))


class SignedSlider:
    """A slider over a field of text. The field in viser's own loses a typed minus sign."""

    def __init__(self, gui: viser.GuiApi, label: str, reach: float, changed: Callable[[], None]) -> None:
        self.value, self._reach, self._changed = 0.0, reach, changed
        self._field = gui.add_text(label, "0")
        self._slider = gui.add_multi_slider("", -reach, reach, 0.1, (0.0,), marks=())
        self._field.on_update(self._typed)
        self._slider.on_update(self._slid)

    def _typed(self, event: viser.GuiEvent) -> None:
        # What is not a number yet, such as a lone minus sign, changes nothing.
        with suppress(ValueError):
            value = float(self._field.value.replace("−", "-").replace(",", "."))
            if event.client is not None and abs(value) <= self._reach:
                self.value, self._slider.value = value, (value,)
                self._changed()

    def _slid(self, event: viser.GuiEvent) -> None:
        if event.client is not None:
            (self.value,) = self._slider.value
            self._field.value = f"{self.value:g}"
            self._changed()
