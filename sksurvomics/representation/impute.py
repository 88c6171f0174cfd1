"""A patient's missing view, by ridge regression on the principal components of the others."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import gen_batches

from sksurvomics.core.matching import match_columns, match_views
from sksurvomics.core.messages import listing
from sksurvomics.core.views import parse_views, side_by_side
from sksurvomics.core.walker import walk
from sksurvomics.representation._factors import Flags
from sksurvomics.representation._ridge import RIDGES, ViewRidge, decompose, observed_omics

_RANK = 100  # principal components of each view, in and out
_ROUNDS = 2
_POOR = 0.05  # a mean R² below this draws a warning


def fit_imputer(fits: dict[str, ViewRidge], present: Flags) -> dict[str, dict[str, Any]]:
    """Return each view's principal axes, its regression on the others', and its left-out R²."""
    imputer, scores = {}, np.zeros((present.shape[1], len(fits), _RANK), np.float32)
    for v, (view, fit) in enumerate(fits.items()):
        # At most half as many as there are patients, so that the axes do not give rows away.
        axes = fit.axes(_RANK) * (np.arange(_RANK) < len(fit.x) // 2)
        imputer[view] = {"mean": fit.mean, "axes": axes.astype(np.float32)}
        scores[present[v], v] = fit.x @ (axes / fit.scale[:, None]).astype(np.float32)
    for v, (view, fit) in enumerate(fits.items()):
        target, inputs = scores[present[v], v], scores[present[v]].reshape(len(fit.x), -1)
        # Each other view gets a variance equal to its own adjusted R².
        squares = np.square(inputs).sum(axis=0).reshape(len(fits), -1)
        explained = np.square(inputs.T @ target).sum(axis=1).reshape(len(fits), -1)
        shares = explained / (squares * squares[v].sum() + 1e-20) - (squares > 0) / len(inputs)
        trust = np.sqrt(shares.sum(axis=1).clip(min=0.003) / squares.sum(axis=1).clip(min=1))
        trust = np.repeat(trust * (np.arange(len(fits)) != v), _RANK).astype(np.float32)
        ridge = ViewRidge(inputs * trust)
        ridge.left_out(target, RIDGES)
        weights = ridge.weights(target)
        r2 = np.zeros(len(fit.mean))
        for at in gen_batches(len(r2), 2048):
            error = np.square(fit.x[:, at] - ridge.left_out(fit.x[:, at], [ridge.ridge])).sum(0)
            r2[at] = 1 - (error + 1e-20) / (np.square(fit.x[:, at]).sum(axis=0) + 1e-20)
        offset, weights = ridge.mean @ weights, (trust[:, None] * weights).astype(np.float32)
        imputer[view] |= {"weights": weights, "offset": offset, "r2": r2}
    return imputer


def impute_views(
    model: BaseEstimator, X: pd.DataFrame, *, return_r2: bool = False
) -> pd.DataFrame | tuple[pd.DataFrame, pd.Series]:
    """Fill in each patient's missing omics views from those that they have.

    The values are expectations, so they vary less than measurements, and a call of 0 or 1 becomes
    a probability. Survival models gain nothing from them: they take missing views as they are.

    Parameters
    ----------
    model : Pipeline or estimator
        Fitted, such as the preset ``cca``. :class:`MultiViewCCA` and the networks that start from
        it have learned to impute from their training patients. Any other model only lends its
        ``ViewScaler``, and the regressions are learned from the patients in ``X``.
    X : DataFrame of shape (n_patients, n_features)
        Patients as the model takes them.
    return_r2 : bool, default=False
        Whether to return each feature's R² too.

    Returns
    -------
    filled : DataFrame
        A copy of ``X``, in its own units. Measured values are untouched. Patients with no omics
        view, and features that the model leaves out, stay blank.
    r2 : Series
        For each column that can be filled, the share of its scaled variance that is predicted in
        patients left out of the regression. It is too high for a patient with unusually few views.

    Warns
    -----
    UserWarning
        If a view is filled whose mean R² is below 0.05, or if one cannot be filled.

    Examples
    --------
    >>> from sksurvomics import make_cohort, make_model
    >>> X, y = make_cohort(200, random_state=0).to_xy("os", views=["rna", "protein"])
    >>> filled = impute_views(make_model("cca").fit(X, y), X)
    >>> print(X.isna().any(axis=None), filled.isna().any(axis=None))
    True False
    """
    steps = walk(model).steps
    n_before = next((i + 1 for i, step in enumerate(steps) if hasattr(step, "restore_view")), 0)
    reader = steps[n_before] if n_before < len(steps) else None
    imputer = getattr(reader, "_imputer", None)
    if not (isinstance(X, pd.DataFrame) and (n_before or imputer)):
        raise ValueError(
            "impute_views needs a DataFrame, and a fitted model with ViewScaler or MultiViewCCA "
            "among its steps, such as the preset 'cca'."
        )
    raw = scaled = X
    for step in steps[:n_before]:
        raw, scaled = scaled, step.transform(scaled)
    data = match_views(reader, scaled) if imputer else parse_views(scaled)
    data.need_omics(2, "impute_views")
    blocks, present = observed_omics(data)
    imputer = imputer or fit_imputer(*decompose(blocks, present, 1 - np.eye(len(blocks)))[:2])
    has = dict(zip(blocks, present, strict=True))
    scores = np.zeros((len(X), len(imputer), _RANK))
    for v, (view, part) in enumerate(imputer.items()):
        scores[has[view], v] = (blocks[view] - part["mean"]) @ part["axes"]
    has_any = np.any([has[view] for view in imputer], axis=0)

    for _ in range(_ROUNDS):  # a patient's missing views are inputs to one another
        for v, (view, part) in enumerate(imputer.items()):
            inputs = scores[~has[view]].reshape(-1, len(imputer) * _RANK)
            scores[~has[view], v] = inputs @ part["weights"] - part["offset"]

    guesses, r2, poor = [], [], []
    for v, (view, part) in enumerate(imputer.items()):
        components = scores[:, v] / (np.square(part["axes"]).sum(axis=0).max() or 1)
        guess = pd.DataFrame(part["mean"] + components @ part["axes"].T, columns=data.names(view))
        if n_before:
            guess = steps[n_before - 1].restore_view(raw, view, guess.to_numpy())
        at = match_columns(guess.columns, X.columns)
        guess = guess.loc[:, at >= 0].set_axis(X.columns[at[at >= 0]], axis=1)
        guess.iloc[has[view] | ~has_any] = np.nan
        guesses.append(guess.reset_index(drop=True))
        r2.append(pd.Series(part["r2"][at >= 0], guess.columns, name="r2"))
        if part["r2"].mean() < _POOR and (has_any & ~has[view]).any():
            poor.append(view)
    if poor := poor + [view for view in has if view not in imputer and not has[view].all()]:
        warnings.warn(
            f"The other views predict little or nothing of {listing(poor)}: the mean R² is below "
            f"{_POOR}, or too few patients have it to tell. See return_r2=True.",
            stacklevel=2,
        )
    guess = pd.concat(guesses, axis=1)
    measured = X[guess.columns].to_numpy()
    values = np.where(np.isnan(measured), guess, measured).astype(measured.dtype)
    filled = X.drop(columns=guess.columns)
    filled = side_by_side([filled, pd.DataFrame(values, X.index, guess.columns)])[X.columns]
    return (filled, pd.concat(r2)) if return_r2 else filled
