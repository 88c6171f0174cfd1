"""Round ticks whose labels never touch. This file needs matplotlib, so it is imported to draw."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import Locator, MaxNLocator
from numpy.typing import NDArray

from sksurvomics.plotting._text import LINE, text_width

_MOST = 7
_GAP = 0.08  # inches between labels


class RoundTicks(Locator):
    """Gives an axis as many ticks as it has room for when it is drawn, and their labels."""

    axis: Any

    def __init__(self, integer: bool):
        self.integer, self.labels = integer, dict[float, str]()

    def label(self, value: float, _: int | None = None) -> str:
        """Return a tick's text."""
        return self.labels.get(value, f"{value:g}")

    def __call__(self) -> Any:
        low, high = sorted(self.axis.get_view_interval())
        for ticks, texts in self._choices(low, high):
            labels = zip(ticks, texts, strict=True)
            self.labels = {tick: text for tick, text in labels if low <= tick <= high}
            if len(self.labels) <= _MOST and self._labels_have_room(low, high):
                break
        return list(self.labels)

    def _choices(self, low: float, high: float) -> Iterator[tuple[NDArray[Any], list[str]]]:
        """Yield ticks and their labels, from the densest."""
        if self.axis.get_scale() == "log" and high > 8 * low:  # or else it is nearly linear
            decades = np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
            choices = [np.outer(10**decades, steps).ravel() for steps in ([1, 2, 5], [1, 3])]
            choices += [10 ** decades[decades % every == 0] for every in range(1, len(decades) + 1)]
            yield from ((ticks, [f"{tick:g}" for tick in ticks]) for ticks in choices)
            return
        for n in range(_MOST - 1, 0, -1):
            steps = MaxNLocator(n, steps=[1, 2, 5, 10], integer=self.integer, min_n_ticks=min(n, 2))
            ticks = steps.tick_values(low, high)
            decimals = max(0, -int(np.floor(np.log10(ticks[1] - ticks[0]) + 1e-6)))
            ticks = np.round(ticks, decimals) + 0.0  # no negative zero
            form = f",.{decimals}f" if decimals <= 4 else ".6g"
            yield ticks, [format(tick, form).replace("-", "−") for tick in ticks]

    def _labels_have_room(self, low: float, high: float) -> bool:
        panel, across = self.axis.axes, self.axis.axis_name == "x"
        inches = (panel.bbox.width if across else panel.bbox.height) / panel.figure.dpi
        start, stop, *places = self.axis.get_transform().transform([low, high, *self.labels])
        sizes = np.array([text_width(text) if across else LINE for text in self.labels.values()])
        gaps = np.diff(places) * inches / (stop - start) - (sizes[1:] + sizes[:-1]) / 2
        return bool((gaps >= _GAP).all())
