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

    The gradient is affine, so it is the mean of those at x and b, and no pair is formed. A term
    of one column alone, of any shape, adds its value at x minus that at b.
    """
    sums = np.zeros((4, len(group.movable)))
    for part in problem.chunks(np.arange(len(group.baselines))):
        b = group.baselines[part]
        at_b, bends = _split(problem, b)
        sums += [terms.sum(axis=0, dtype=np.float64) for terms in (b, at_b, b * at_b, bends)]
    mean, slope, product, bend = sums / len(group.baselines)
    offset = bend + (product - mean * slope) / 2
    constant = np.ptp(group.baselines, axis=0) == 0
    for rows in problem.chunks(group.rows):
        x = patients.matrix[rows]
        at_x, bends = _split(problem, x)
        values = (x - mean) * (at_x + slope) / 2 + bends - offset
        values[constant & (x == group.baselines[0])] = 0  # not even rounding error
        yield rows, values


def _split(problem: Problem, matrix: Matrix) -> tuple[Matrix, Matrix]:
    """Return the gradient of the risk's quadratic part, and the terms of single columns."""
    head, X = problem.core[0], problem.decode(matrix)
    gradient = risk_gradient(head)
    assert gradient is not None
    if hasattr(head, "bend_effects"):
        bends, slopes = head.bend_effects(X)
        return gradient(X) - slopes, bends
    return np.asarray(gradient(X), dtype=np.float64), np.broadcast_to(0.0, matrix.shape)
