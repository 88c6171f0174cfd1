"""numba's cache on disk, made optional."""

from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache


class OptionalCache(FunctionCache):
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
