"""Shapley values in closed form, which the head itself works out."""

from collections.abc import Iterator

import numpy as np

from sksurvomics.inspection._explained import ExplainedModel, Group, Matrix, Patients, Rows
from sksurvomics.inspection._steps import closed_form


def obstacle(model: ExplainedModel) -> str | None:
    """Say why there is no closed form, or return None."""
    first = model.core[0]
    if len(model.core) > 1 or model.factor is not None or closed_form(first) is None:
        return f"{type(first).__name__} is not a linear or quadratic head"
    return None


def attribute(
    model: ExplainedModel, patients: Patients, group: Group
) -> Iterator[tuple[Rows, Matrix]]:
    """Yield rows of attributions, averaged over the baselines."""
    head, background = closed_form(model.core[0]), model.decode(group.baselines)
    assert head is not None
    constant = np.ptp(group.baselines, axis=0) == 0
    for rows in model.chunks(group.rows):
        x = patients.matrix[rows]
        values = head.attribute(model.decode(x), background)
        values[constant & (x == group.baselines[0])] = 0  # not even rounding error
        yield rows, values
