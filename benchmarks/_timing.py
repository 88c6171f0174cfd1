"""Timing that the speed benchmarks share."""

import time


def fastest(function, repeats=5):
    """Return the shortest time of several calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result
