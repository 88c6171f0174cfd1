"""Words and number formats that all results share."""

import shutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from sksurvomics.core.messages import printable

FEW_COHORTS = 4  # with fewer, how much cohorts differ is mostly unknown

_ENDPOINTS = {
    "os": "overall survival",
    "dss": "disease-specific survival",
    "pfs": "progression-free survival",
    "pfi": "progression-free interval",
    "dfs": "disease-free survival",
    "dfi": "disease-free interval",
    "rfs": "relapse-free survival",
    "dmfs": "distant metastasis-free survival",
}


class Finding(NamedTuple):
    """An answer in one sentence, and the evidence for it."""

    answer: str
    evidence: str = ""


def endpoint_name(endpoint: str) -> str:
    """Spell out a usual abbreviation, keeping it beside."""
    name = _ENDPOINTS.get(endpoint.lower())
    return f"{name.capitalize()} ({endpoint})" if name else endpoint


def cause_text(cause: int, name: str | None) -> str:
    """Name a competing cause, as in ``cause 1 (relapse)``."""
    return f"cause {cause} ({name})" if name else f"cause {cause}"


def score_text(value: float, digits: int = 3) -> str:
    """Format a score, with a dash for none."""
    return "–" if pd.isna(value) else f"{value:.{digits}f}"


def interval_text(row: pd.Series, stem: str, style: str = ".3f") -> str:
    """Return the bounds ``<stem>_lower`` and ``<stem>_upper``, as in ``0.61 to 0.68``."""
    return f"{row[f'{stem}_lower']:{style}} to {row[f'{stem}_upper']:{style}}"


def estimate_text(estimate: Sequence[float], style: str = ".3f", blank: str = "–") -> str:
    """Return an estimate and the two bounds after it, as in ``0.65 (0.61 to 0.68)``."""
    value, lower, upper = estimate[:3]
    if pd.isna(value):
        return blank
    bounds = f" ({lower:{style}} to {upper:{style}})" if pd.notna(lower + upper) else ""
    return f"{value:{style}}{bounds}"


def joined(items: Iterable[str], word: str = "and") -> str:
    """Return ``a, b and c``."""
    *others, last = list(items) or [""]
    return f"{', '.join(others)} {word} {last}" if others else last


def count_text(count: int, noun: str) -> str:
    """Return ``1 event`` or ``1,200 events``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def software_text(seed: int, versions: Mapping[str, str]) -> str:
    """Name the seed and each package's version."""
    software = ", ".join(f"{package} {version}" for package, version in versions.items())
    return f"The seed was {seed}. Software: {software}."


def wrapped(text: str, indent: str = "") -> str:
    """Break a paragraph into printable lines that fit the terminal."""
    width = min(shutil.get_terminal_size().columns, 100)
    return textwrap.fill(printable(text), width, break_on_hyphens=False, subsequent_indent=indent)


def sentences(*parts: object) -> str:
    """Join the parts that apply; the others are None, False or empty."""
    return " ".join(str(part) for part in parts if part)
