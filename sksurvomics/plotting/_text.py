"""Names and numbers as text, fitted into the space that a figure has for them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from os.path import commonprefix
from typing import Any

import numpy as np

from sksurvomics.core.messages import ENDPOINT_NAMES, printable
from sksurvomics.core.recoding import Declarations
from sksurvomics.core.views import RESERVED, UNNAMED, split_name
from sksurvomics.plotting._style import TEXT, mpl

LINE = 0.14  # inches that a line of text takes

# A word ends after a separator, but not within a number such as 11q13.3, 60-70Mb or 1,000.
_WORD_END = re.compile(r"(?<=[ _/|:;])(?![ _/|:;])|(?<=[-.,])(?![\d\W_])")
_NUMBER_OR_LETTER = re.compile(r"(?:[\dXY]+[pq])?\d+(?:[.,]\d+)*|.")
_LONGEST = 400  # characters; no label has room for more


def signed(value: float) -> str:
    """Format a difference, with a true minus sign."""
    return f"{value:+.3f}".replace("-", "−") if round(value, 3) else "0.000"


def p_text(value: float) -> str:
    """Format a p-value."""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def p_equals(value: float) -> str:
    """State a p-value, as ``p = 0.012`` or ``p < 0.001``."""
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def feature_names(columns: Iterable[Any], declared: Declarations | None = None) -> list[str]:
    """Return columns as people write them, with any declared title and unit.

    The view is named only if there are several.
    """
    parts = [(*split_name(column), (declared or {}).get(column, {})) for column in columns]
    omics, names = {view for view, *_ in parts} - {*RESERVED, UNNAMED}, []
    for view, name, facts in parts:
        name, unit = facts.get("title", name), facts.get("unit")
        if view in omics and len(omics) > 1:
            name += f" ({view})"
        elif unit and unit not in re.split("[_ ()]", name):  # as in size_mm
            name += f" ({unit})"
        names.append(name)
    return names


def probability_name(endpoint: str | None, cause: int | None, names: dict[int, str] | None) -> str:
    """Say what a curve shows, such as ``overall survival`` or ``incidence of relapse``."""
    if cause is None:
        return ENDPOINT_NAMES.get(str(endpoint).lower(), "event-free probability")
    return f"incidence of {fit_name(cause_name(cause, names), 1.2)}"


def cause_name(cause: int, names: Mapping[int, str] | None) -> str:
    """Return a competing cause's name, or else ``cause 2``."""
    name = (names or {}).get(cause, str(cause))
    return f"cause {name}" if name.isdigit() else name


def text_width(*texts: str) -> float:
    """Return the width of the longest line, in inches."""
    font = mpl("font_manager").findfont(mpl("font_manager").FontProperties())
    lines = "\n".join(texts).split("\n")
    return max(sum(_advance(letter, font) for letter in line) for line in lines)


@cache
def _advance(letter: str, font_file: str) -> float:
    """Return the inches by which a letter lengthens a line. Measuring whole lines is slow."""
    font = mpl("font_manager").FontProperties(fname=font_file, size=TEXT["fontsize"])
    measure = mpl("textpath").text_to_path.get_text_width_height_descent
    return (measure(f"|{letter}|", font, False)[0] - measure("||", font, False)[0]) / 72


def row_height(labels: Sequence[str]) -> float:
    """Return the inches that a row needs for the tallest label."""
    return 0.06 + 0.13 * (1 + max((label.count("\n") for label in labels), default=0))


def fit_names(names: Iterable[object], inches: float, lines: int = 1) -> list[str]:
    """Wrap names to a width. One that is too long keeps the words that tell it from the others."""
    texts = [printable(name) for name in names]
    labels = [_fit(text, set(texts) - {text}, inches, lines) for text in texts]
    counts = Counter(labels)
    return [
        f"{text} #{i}" if counts[text] > 1 and "…" in text else text
        for i, text in enumerate(labels, start=1)
    ]


def fit_name(name: object, inches: float, lines: int = 1) -> str:
    """Wrap one name to a width. If it is too long, it loses its middle."""
    return fit_names([name], inches, lines)[0]


def _fit(text: str, others: set[str], inches: float, lines: int) -> str:
    if text_width(text) <= inches:
        return text
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]}…{text[-_LONGEST // 2 :]}"
    words = _words(text, inches)
    for pieces in re.split("(?<= )", text), words:  # a break at a space reads best
        wrapped = _wrap(pieces, inches)
        if len(wrapped) <= lines and max(map(text_width, wrapped)) <= inches:
            return "\n".join(wrapped)

    # The words to keep first are where the name parts from each other name, and then its end.
    ends = np.cumsum([len(word) for word in words])
    shared = [len(commonprefix([text, other])) for other in others] or [0]  # noqa: RUF071
    last = len(words) - 1
    partings = sorted(set(np.searchsorted(ends, shared, "right").clip(max=last)), reverse=True)
    anchors = [*partings, last]
    distance = np.abs(np.arange(len(words))[:, None] - anchors).min(axis=1)
    distance[: min(anchors)] += len(words)  # these words begin every name
    kept: set[int] = set()
    for i in [*anchors, *np.argsort(distance, kind="stable")]:
        beside_kept = i in anchors or i - 1 in kept or i + 1 in kept
        if not kept or (beside_kept and len(_wrap(_only(words, kept | {i}), inches)) <= lines):
            kept.add(i)
    shown = _wrap(_only(words, kept), inches)
    return "\n".join(shown) if len(shown) <= lines else "".join(_only(words, kept)).strip()


def _words(text: str, inches: float) -> list[str]:
    """Split a name into words; one that is wider than a line, into its letters and numbers."""
    words = _WORD_END.split(text)
    for pattern in _NUMBER_OR_LETTER, ".":
        parts = [[w] if text_width(w.rstrip()) <= inches else re.findall(pattern, w) for w in words]
        words = [word for part in parts for word in part if word]
    return words


def _only(words: Sequence[str], kept: set[int]) -> list[str]:
    """Return the kept words, with an ellipsis for each gap."""
    shown: list[str] = []
    for i in sorted(kept):
        before = "…" if i > 0 and not shown else ""
        gap_follows = i + 1 not in kept and i + 1 < len(words)
        shown.append(before + (words[i].rstrip() + "… " if gap_follows else words[i]))
    return shown


def _wrap(words: Sequence[str], inches: float) -> list[str]:
    lines = [""]
    for word in words:
        if lines[-1] and text_width((lines[-1] + word).rstrip()) > inches:
            lines.append("")
        lines[-1] += word
    return [line.strip() for line in lines]
