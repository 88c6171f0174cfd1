"""Shapley values in closed form, for a risk that is linear or quadratic."""

from collections.abc import Iterator

import numpy as np

from sksurvomics.inspection._problem import Group, Matrix, Patients, Problem, Rows
from sksurvomics.inspection._steps import risk_gradient


def obstacle(problem: Problem) -> str | None:
    """Say why there is no closed form, or return None."""
    first = problem.core[0]
    if len(problem.core) > 1 or problem.factor is not None or risk_gradient(first) is None:
        return f"{type(first).__name__} is not a linear or quadratic head"
    return None


def attribute(problem: Problem, patients: Patients, group: Group) -> Iterator[tuple[Rows, Matrix]]:
    """Yield rows of the mean, over baselines b, of (x − b) · gradient((x + b) / 2).

    The gradient is affine, so it is the mean of those at x and b, and no pair is formed.
    """
    gradient = risk_gradient(problem.core[0])
    assert gradient is not None
    sums = np.zeros((3, len(group.movable)))
    for part in problem.chunks(np.arange(len(group.baselines))):
        b = group.baselines[part]
        at_b = np.asarray(gradient(problem.decode(b)), dtype=np.float64)
        sums += [b.sum(axis=0, dtype=np.float64), at_b.sum(axis=0), (b * at_b).sum(axis=0)]
    mean, slope, product = sums / len(group.baselines)
    covariance = product - mean * slope
    covariance[np.ptp(group.baselines, axis=0) == 0] = 0  # not even rounding error
    for rows in problem.chunks(group.rows):
        x = patients.matrix[rows]
        yield (
            rows,
            ((x - mean) * (np.asarray(gradient(problem.decode(x))) + slope) - covariance) / 2,
        )
