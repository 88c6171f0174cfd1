"""The one way that loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any], fastmath: Any = False) -> Callable[..., Any]:
    """Compile a function with numba, cached on disk wherever a folder is writable."""
    compiler = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}
    try:
        return njit(cache=True, **compiler)(function)
    except RuntimeError:  # a read-only install and no home folder
        return njit(**compiler)(function)


def simd_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function whose sums may be reordered to vectorise; NaN keeps its meaning."""
    return kernel(function, {"reassoc", "contract", "nsz", "arcp"})
