"""The one way that loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, update_wrapper
from typing import Any


class Kernel:
    """A function that numba compiles, or loads from its cache, when it is first called.

    Attributes
    ----------
    interpreted : callable
        The function itself. On a little data it finishes before numba would have started.
    """

    def __init__(self, function: Callable[..., Any], fastmath: bool | set[str] = False):
        update_wrapper(self, function)
        self.interpreted, self._fastmath = function, fastmath

    def __call__(self, *arguments: Any) -> Any:
        """Run the compiled function."""
        return self._compiled(*arguments)

    @property
    def is_loaded(self) -> bool:
        """Whether a call would find numba started."""
        return "_compiled" in vars(self)

    @cached_property
    def _compiled(self) -> Any:
        from numba import njit

        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        compiled: Any = njit(fastmath=self._fastmath, **options)(self.interpreted)
        with suppress(RuntimeError, OSError):  # a read-only install and no home folder
            compiled._cache = _optional_cache(self.interpreted)  # cache=True sets the strict one
        return compiled

    @property
    def _numba_type_(self) -> Any:  # lets one kernel call another
        return self._compiled._numba_type_


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile a function with numba, cached on disk wherever that works.

    A first fit waits for this. Plain loops compile many times faster than NumPy's functions do.
    """
    return Kernel(function)


def simd_kernel(function: Callable[..., Any]) -> Kernel:
    """Compile a function whose sums may be reordered to vectorise; NaN keeps its meaning."""
    return Kernel(function, {"reassoc", "contract", "nsz", "arcp"})


def _optional_cache(function: Callable[..., Any]) -> Any:
    """Return numba's cache on disk as a mere speed-up: if it is damaged or full, compile."""
    from numba.core.caching import FunctionCache

    class OptionalCache(FunctionCache):
        def load_overload(self, *arguments: Any) -> Any:
            return self._attempt(super().load_overload, arguments)

        def save_overload(self, *arguments: Any) -> None:
            self._attempt(super().save_overload, arguments)

        def _attempt(self, method: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
            try:
                return method(*arguments)
            except Exception:  # a file that was cut short can raise almost anything when unpickled
                with suppress(OSError):
                    self.flush()  # the index may name a file that is damaged or was never replaced
                return None

    return OptionalCache(function)
