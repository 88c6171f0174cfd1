"""Find clipped and overlapping text, from what matplotlib really draws."""

from itertools import combinations
from unittest.mock import patch

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

SLACK = 0.012  # inches: a text's box is a little larger than its ink


def drawn_texts(figure):
    """Return the text and the four corners of every label."""
    canvas, found, draw = FigureCanvasAgg(figure), {}, Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            found[id(text)] = text.get_text(), _corners(text, renderer, SLACK * figure.dpi)

    with patch.object(Text, "draw", record):
        canvas.draw()
    return list(found.values())


def _corners(text, renderer, slack):
    box, angle = Text.get_window_extent(text, renderer), text.get_rotation()
    centre = box.get_points().mean(axis=0)
    if angle % 90:
        text.set_rotation(0)
        box = Text.get_window_extent(text, renderer)
        text.set_rotation(angle)
    half = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]) * (box.size / 2 - slack)
    return Affine2D().rotate_deg(angle if angle % 90 else 0).transform(half) + centre


def check_layout(figure):
    """Fail on clipped or overlapping text, and return all the text."""
    texts = drawn_texts(figure)
    clipped = [text for text, box in texts if (box < 0).any() or (box > figure.bbox.size).any()]
    assert not clipped, f"clipped: {clipped}"
    overlapping = [
        (a, b)
        for (a, one), (b, other) in combinations(texts, 2)
        if (one.max(0) > other.min(0)).all()
        and (other.max(0) > one.min(0)).all()
        and Path(one).intersects_path(Path(other))
    ]
    assert not overlapping, f"overlapping: {overlapping}"
    return [text for text, _ in texts]
