"""Timing that the speed benchmarks share."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np


def fastest(function, repeats=5):
    """Return the shortest time of several calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def run_elsewhere(command, X, y, **more):
    """Give a peer in another interpreter the data as files; return its seconds and coefficients."""
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X, "time": y["time"], "event": y["event"], **more}.items():
            np.ascontiguousarray(values, dtype=float).tofile(Path(folder, name))
        seconds = float(subprocess.check_output(command, cwd=folder))
        return seconds, np.fromfile(Path(folder, "coefs")).reshape(-1, X.shape[1]).T
