"""The one way that loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    """numba's cache on disk, as a mere speed-up: if it is damaged or the disk is full, compile."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # a file that was cut short can raise almost anything when unpickled
            return self._forget()

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except Exception:
            self._forget()

    def _forget(self) -> None:
        """Empty the index, which may name a file that is damaged or was never replaced."""
        with suppress(OSError):
            self.flush()


def kernel(function: Callable[..., Any], fastmath: bool | set[str] = False) -> Callable[..., Any]:
    """Compile a function with numba, cached on disk wherever that works."""
    compiled: Any = njit(nogil=True, fastmath=fastmath, error_model="numpy")(function)
    with suppress(RuntimeError, OSError):  # a read-only install and no home folder
        compiled._cache = _OptionalCache(function)  # cache=True would set the strict one
    return compiled


def simd_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function whose sums may be reordered to vectorise; NaN keeps its meaning."""
    return kernel(function, {"reassoc", "contract", "nsz", "arcp"})
