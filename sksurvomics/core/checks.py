"""Checks of plain arguments, for functions that have no estimator to validate them."""

from numbers import Integral
from typing import Any


def check_count(value: Any, name: str, least: int = 1) -> None:
    """Refuse anything but a whole number of at least ``least``."""
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def check_level(level: float, name: str = "confidence_level") -> None:
    """Refuse a confidence level outside (0, 1)."""
    if not 0 < level < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.95, not {level!r}.")
