"""Words and number formats that all results share."""

import pandas as pd

_ENDPOINTS = {
    "os": "overall survival",
    "dss": "disease-specific survival",
    "pfs": "progression-free survival",
    "pfi": "progression-free interval",
    "dfs": "disease-free survival",
    "dfi": "disease-free interval",
    "rfs": "relapse-free survival",
}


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


def sentences(*parts: object) -> str:
    """Join the parts that apply; the others are None, False or empty."""
    return " ".join(str(part) for part in parts if part)
