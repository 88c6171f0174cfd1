"""How each view's and clinical column's effect changes over follow-up."""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from sksurvomics.core.views import CLINICAL, Features, split_name
from sksurvomics.heads import SurvivalHead
from sksurvomics.inspection._explain import explain
from sksurvomics.inspection._steps import model_views, risk_steps


def time_effects(model: BaseEstimator, X: Features) -> pd.DataFrame:
    """Return the effect of each omics view and clinical column in each period of follow-up.

    An effect is the log hazard ratio between patients whose share of the risk, from that view or
    column, differs by one standard deviation. It is the same in every period unless ``auto``
    found evidence of change. Below 0, the effect has reversed.

    Parameters
    ----------
    model : estimator, pipeline or search
        Fitted, and ending in one of this package's heads.
    X : DataFrame
        Patients like those it was trained on, such as the training patients.

    Returns
    -------
    DataFrame
        ``term``, ``start``, ``end`` and ``log_hazard_ratio``, for
        :func:`~sksurvomics.plotting.plot_time_effects`.
    """
    average = _shares(model, X, None)
    if not isinstance(head := risk_steps(model)[-1], SurvivalHead):
        raise ValueError(
            f"time_effects needs one of sksurvomics' heads, not {type(head).__name__}."
        )
    average = average.loc[:, average.std() > 0]
    standard = (average - average.mean()) / average.std()
    edges, parts = [0, *head.baseline_.cuts, head.unique_times_[-1]], []
    for start, end in pairwise(edges):
        shares = average if len(edges) == 2 else _shares(model, X, end)[average.columns]
        effect = (standard * shares).sum() / (standard.count() - 1)
        columns = {"term": effect.index, "start": start, "end": end, "log_hazard_ratio": effect}
        parts.append(pd.DataFrame(columns))
    table = pd.concat(parts, ignore_index=True)
    table.attrs["time_unit"] = head.time_unit_
    return table


def _shares(model: BaseEstimator, X: Features, time: float | None) -> pd.DataFrame:
    """Return each omics view's and clinical column's attribution; NaN without the view."""
    values, data = np.asarray(explain(model, X, time=time).values), model_views(model, X)
    shares: dict[str, NDArray[np.floating]] = {}
    for view in data.features:
        part = np.where(data.present(view)[:, None], values[:, data.positions[view]], np.nan)
        if view == CLINICAL:
            names = [split_name(column)[1] for column in data.frame(view).columns]
            shares |= dict(zip(names, part.T, strict=True))
        else:
            shares[view] = part.sum(axis=1)
    return pd.DataFrame(shares)
