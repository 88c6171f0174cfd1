"""The layout of a nomogram: rulers, one below another, whose labels never overlap."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sksurvomics.plotting._labels import fit_name, fit_names
from sksurvomics.plotting._style import BLUE, GREY, INK, LINE, TEXT, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GAP, _TICK, _MARGIN = 0.06, 0.04, 0.42  # inches


@dataclass
class Ruler:
    """A line of a nomogram.

    Attributes
    ----------
    name : str
    labels, points : list of str, and ndarray
        The ticks, in the order in which their labels should get room.
    unknown : float
        The points for an unknown value.
    spare_ticks : {"short", "dropped", "stepped"}
        What becomes of ticks whose labels have no room: they are drawn short or not at all, or
        every label gets a line of its own.
    """

    name: str
    labels: list[str]
    points: NDArray[np.float64]
    unknown: float = np.nan
    spare_ticks: str = "short"


class Sheet:
    """Rulers laid out from the top down, in inches, before the figure's height is known."""

    def __init__(self, names_width: float, width: float):
        self.width, self.depth = width, 0.0
        self._left, self._right = names_width + _MARGIN, width - _MARGIN / 2
        self._lines: list[tuple[float, float, float]] = []
        self._ticks: list[tuple[float, float, float]] = []
        self._unknown: list[tuple[float, float]] = []
        self._texts: list[tuple[float, float, str, dict[str, Any]]] = []

    def place(self, points: ArrayLike, limits: tuple[float, float]) -> NDArray[np.float64]:
        """Return the distance of some points from the left edge."""
        return np.interp(np.asarray(points, dtype=np.float64), limits, [self._left, self._right])

    def add(self, ruler: Ruler, name: str, limits: tuple[float, float], bold: bool) -> None:
        """Add a ruler below the others; ``limits`` are the points at the sheet's two ends."""
        places, y = self.place(ruler.points, limits), self.depth + LINE + 0.1
        self._write(0, y - _TICK, name, "left", "center", weight="bold" if bold else "normal")
        self.depth = y + 0.07
        if not len(places):
            return
        unknown = self.place([] if np.isnan(ruler.unknown) else [ruler.unknown], limits)
        labels = fit_names(ruler.labels, (self._right - self._left) / 2)
        with_room = self._with_room(labels, places)
        marks = np.append(places[with_room] if ruler.spare_ticks == "dropped" else places, unknown)
        self._lines.append((y, marks.min(initial=self._right), marks.max(initial=self._left)))
        self._unknown += [(x, y + _TICK) for x in unknown]
        if len(with_room) < len(labels) and ruler.spare_ticks == "stepped":
            self._label_in_steps(labels, places, y)
        elif len(with_room) == 1 < len(labels) and ruler.spare_ticks == "short":
            self._label_ends(labels, places, y)
        else:
            for i, x in enumerate(places):
                if i in with_room:
                    self._write(x, y - _TICK, labels[i], "center", "bottom")
                if i in with_room or ruler.spare_ticks == "short":
                    self._ticks.append((x, y - _TICK / (1 if i in with_room else 2), y))

    def add_note(self, text: str) -> None:
        """Add a few lines of text at the foot."""
        text = fit_name(text, self.width, 6)
        self._write(0, self.depth + 0.1, text, "left", "top", color=GREY)
        self.depth += 0.1 + LINE * len(text.splitlines())

    def draw(self, axes: "Axes") -> dict[str, Any]:
        """Draw everything, and return the artists."""
        axes.set(xlim=(0, self.width), ylim=(self.depth, 0), xticks=[], yticks=[])
        (y, start, stop), (x, top, foot) = np.transpose(self._lines), np.transpose(self._ticks)
        labels = [axes.text(x, y, text, **style) for x, y, text, style in self._texts]
        for label in labels:
            label.set_in_layout(False)  # they were fitted to the axes, which must not shrink
        return {
            "rulers": axes.hlines(y, start, stop, INK, lw=0.8),
            "ticks": axes.vlines(x, top, foot, INK, lw=0.6),
            "unknown": axes.plot(*np.reshape(self._unknown, (-1, 2)).T, "^", color=BLUE, ms=3)[0],
            "labels": labels,
        }

    def _write(self, x: float, y: float, text: str, ha: str, va: str, **style: str) -> None:
        self._texts.append((x, y, text, TEXT | {"ha": ha, "va": va, **style}))

    def _label_ends(self, labels: list[str], places: NDArray[np.float64], y: float) -> None:
        """Label a very short ruler on its two sides."""
        for i, side, shift in (places.argmin(), "right", -0.04), (places.argmax(), "left", 0.04):
            self._ticks.append((places[i], y - _TICK, y))
            self._write(places[i] + shift, y, labels[i], side, "center")

    def _label_in_steps(self, labels: list[str], places: NDArray[np.float64], y: float) -> None:
        """Give each label its own line, from the right, so that it crosses no longer tick."""
        for step, i in enumerate(np.argsort(-places, kind="stable")):
            self.depth = y + LINE * (step + 1.5)
            self._ticks.append((places[i], y, self.depth - 0.03))
            if places[i] + 0.04 + text_width(labels[i]) < self.width:
                self._write(places[i] + 0.03, self.depth, labels[i], "left", "bottom")
            else:
                self._write(places[i] - 0.03, self.depth, labels[i], "right", "bottom")

    def _with_room(self, labels: list[str], places: NDArray[np.float64]) -> list[int]:
        """Return the labels that can be centred on their ticks, taken in their order."""
        halves, kept = [text_width(label) / 2 for label in labels], list[int]()
        for i, (x, half) in enumerate(zip(places, halves, strict=True)):
            inside = self._left - _MARGIN + _GAP < x - half and x + half < self.width
            if inside and all(abs(x - places[j]) > half + halves[j] + _GAP for j in kept):
                kept.append(i)
        return kept
