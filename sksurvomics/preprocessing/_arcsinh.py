"""arcsinh by way of log: NumPy vectorises the one only with AVX-512, the other everywhere."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.kernels import kernel

_SMALL, _LARGE = np.float32(0.25), np.float32(1e18)
_ONE, _C3, _C5, _C7, _C9 = np.array([1, -1 / 6, 3 / 40, -5 / 112, 35 / 1152], np.float32)


@kernel
def _argument(x: NDArray[np.float32], out: NDArray[np.float32]) -> bool:
    """Write |x| + √(x² + 1); return whether any x² could overflow."""
    large = 0
    for i in range(len(x)):
        size = abs(x[i])
        out[i] = size + np.sqrt(size * size + _ONE)
        large += size > _LARGE
    return large > 0


@kernel
def _finish(x: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """Restore the signs, and take Taylor's series near 0, where the log loses digits."""
    for i in range(len(x)):
        value, square = x[i], x[i] * x[i]
        series = value * (_ONE + square * (_C3 + square * (_C5 + square * (_C7 + square * _C9))))
        signed = np.copysign(out[i], value)
        out[i] = series if abs(value) < _SMALL else signed


def arcsinh(values: NDArray[Any]) -> NDArray[Any]:
    """Return ``np.arcsinh(values)``, to within rounding."""
    if values.dtype == np.float32:
        x, out = values.ravel(), np.empty(values.size, np.float32)
        x.flags.writeable = False  # one compilation for any input
        if not _argument(x, out):
            _finish(x, np.log(out, out=out))
            return out.reshape(values.shape)
    return np.asarray(np.arcsinh(values))
