"""Attribution of a model's output to the user's own columns."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from sksurvomics.core.checks import check_count
from sksurvomics.core.messages import listing
from sksurvomics.core.progress import progress_meter
from sksurvomics.core.views import LATENT, SEPARATOR, Features, Views, parse_views
from sksurvomics.heads import ClosedFormHead
from sksurvomics.inspection import _exact, _gradients
from sksurvomics.inspection._attributions import Attributions
from sksurvomics.inspection._baselines import Baselines
from sksurvomics.inspection._explained import ExplainedModel, Group, Matrix, Patients, Rows
from sksurvomics.inspection._sampling import SampledShap
from sksurvomics.inspection._steps import closed_form, model_views, risk_steps

_N_BASELINES = {"exact": 256, "integrated_gradients": 16, "shap": 8}
_SMALL_BACKGROUND = 64  # one that the user chose, up to this size, is used whole
_MAX_GAP = 0.05
_SINGLE_PRECISION_CELLS = 2**24

#: A way to compute a group's attributions, some patients at a time.
Method = Callable[[Group], Iterator[tuple[Rows, Matrix]]]


class CompletenessWarning(UserWarning):
    """Attributions do not add up to the model's output."""


def explain(
    model: BaseEstimator,
    X: Features,
    background: Features | None = None,
    method: str = "auto",
    target: str | int = "risk",
    *,
    time: float | None = None,
    baseline: str | Mapping[str, str] = "sample",
    n_baselines: int | None = None,
    n_steps: int | None = None,
    max_features: int = 64,
    random_state: int | None = 0,
    progress: bool = False,
) -> Attributions:
    """Say how much each column of ``X`` adds to each patient's risk, or to a latent factor.

    A patient is compared with reference patients, called baselines, who have the same views and
    come from the same stratum. Missing views, strata and columns that the model drops get 0.

    Parameters
    ----------
    model : estimator, pipeline or search
        Fitted. It is not changed.
    X : DataFrame or array of shape (n_patients, n_features)
        The patients to explain, as ``model.predict`` takes them.
    background : DataFrame or array, optional
        The patients to compare them with, such as the training set; by default, ``X``.
    method : {"auto", "exact", "integrated_gradients", "shap"}, default="auto"
        ``"auto"`` takes the first that applies: exact Shapley values for a linear or quadratic
        head, integrated gradients for networks, and sampled SHAP values for any other model.
    target : "risk", int or str, default="risk"
        The risk, or a latent factor as ``0`` or ``"latent__0"``.
    time : float, optional
        Explain the log hazard ratio at this time, for an ``auto`` model whose effects change. By
        default, the average over follow-up, which ``predict`` returns.
    baseline : {"sample", "mean", "zero"}, or mapping of view to one of them, default="sample"
        Background patients, their mean, or 0 in the units of ``X``. Views that a mapping leaves
        out get ``"sample"``.
    n_baselines : int, optional
        How many background patients to use: by default 256 for a quadratic head, 16 for integrated
        gradients and 8 for ``"shap"``, or all of a ``background`` of up to 64. A linear head uses
        the mean of them all.
    n_steps : int, optional
        The number of points of integration, or of permutations, per baseline. By default,
        integrated gradients add points until the values add up.
    max_features : int, default=64
        For ``"shap"``, how many of the most influential columns get a value of their own. The
        rest of each view gets one value, which its columns share by the size of their slopes.
    random_state : int or None, default=0
        Seeds the permutations of ``"shap"``. The other methods draw nothing.
    progress : bool, default=False
        Whether long runs show progress on standard error.

    Returns
    -------
    Attributions

    Warns
    -----
    CompletenessWarning
        If some patient's values miss the output by over 5% of its standard deviation.

    Examples
    --------
    >>> from sksurvomics import make_cohort, make_model
    >>> X, y = make_cohort(200, random_state=0).to_xy("os")
    >>> model = make_model("clinical").fit(X, y)
    >>> explain(model, X).top(1).column.tolist()
    ['clinical__stage']
    """
    if method not in ("auto", *_N_BASELINES):
        raise ValueError(f"Unknown method {method!r}. Use {listing(['auto', *_N_BASELINES])}.")
    counts = {"n_baselines": n_baselines, "n_steps": n_steps, "max_features": max_features}
    for name, count in counts.items():
        check_count(1 if count is None else count, name)
    steps, factor = _steps_to_target(model, target)
    if time is not None and isinstance(steps[-1], ClosedFormHead):
        steps[-1] = steps[-1].at_time(time)
    data = model_views(model, X)
    reference = data if background is None else _with_same_columns(data, background)
    explained = ExplainedModel(steps, data, factor)
    patients = explained.patients(data)
    others = patients if background is None else explained.patients(reference)
    explained.allow_made_up_rows()
    baselines = Baselines(explained, reference, others, baseline)
    baselines.check_covers(patients)
    if background is None and len(data) == 1 and set(baselines.rules) != {"zero"}:
        raise ValueError("One patient needs others to be compared with: pass background=X_train.")

    method = _choose(method, explained)
    whole = background is not None and len(reference) <= _SMALL_BACKGROUND
    if method == "exact" and (head := closed_form(steps[-1])) and head.is_linear:
        n_baselines = 1  # it is shifted to the mean, which is all that a linear model sees
    n_baselines = n_baselines or (_SMALL_BACKGROUND if whole else _N_BASELINES[method])
    spread = float(np.append(patients.output, others.output).std())
    compute: Method
    if method == "exact":
        compute = partial(_exact.attribute, explained, patients)
    elif method == "integrated_gradients":
        if n_steps == 1:
            raise ValueError("Integrated gradients need n_steps of 2 or more.")
        compute = _gradients.IntegratedGradients(explained, patients, n_steps, spread).attribute
    else:
        seed = int(np.random.default_rng(random_state).integers(2**31))
        probes = baselines.draw("", 16, match_mean=False)
        compute = SampledShap(explained, patients, probes, max_features, n_steps, seed).attribute
    # Shifted baselines could be impossible patients, which only our own steps are sure to accept.
    draw = partial(baselines.draw, count=n_baselines, match_mean=method != "shap")
    values, base = _attribute(explained, patients, data.X.shape[1], draw, compute, progress)

    name = "risk" if factor is None else f"{LATENT}{SEPARATOR}{factor}"
    result = Attributions(data, values, base, patients.output, spread, method, name)
    if (gap := result.completeness_gap) > _MAX_GAP:
        warnings.warn(
            f"The attributions do not add up: they miss the {name} by up to {gap:.0%} of its "
            "standard deviation. Use a larger n_steps, method='shap', or baseline='sample' (a "
            "network's output can jump near a baseline whose values are all alike).",
            CompletenessWarning,
            stacklevel=2,
        )
    return result


def _attribute(
    explained: ExplainedModel,
    patients: Patients,
    width: int,
    draw: Callable[[str], Matrix],
    compute: Method,
    progress: bool,
) -> tuple[Matrix, Matrix]:
    """Return the values, summed onto the user's columns, and the base values."""
    n = len(patients.matrix)
    values = np.zeros((n, width), np.float32 if n * width > _SINGLE_PRECISION_CELLS else np.float64)
    base = np.empty(n)
    with progress_meter("explain", n, "patients", progress) as advance:
        for stratum in np.unique(patients.strata):
            members = np.flatnonzero(patients.strata == stratum)
            for group in explained.groups(patients, members, draw(stratum)):
                base[group.rows] = group.base_value
                moved = np.flatnonzero(group.varied)
                cells = np.ones(len(moved)), (explained.sources[moved], moved)
                collect = sparse.csr_array(cells, shape=(width, len(group.varied)))
                for rows, part in compute(group):
                    values[rows] = (collect @ part.T).T
                    advance(len(rows))
    return values, base


def _steps_to_target(
    model: BaseEstimator, target: str | int
) -> tuple[list[BaseEstimator], int | None]:
    """Return the steps up to the one that gives the target, and the factor if it is one."""
    steps = risk_steps(model)
    if target == "risk":
        if not hasattr(steps[-1], "predict"):
            raise ValueError(
                f"{type(steps[-1]).__name__} predicts no risk. Add a head, or explain a latent "
                "factor with target=0."
            )
        return steps, None
    named = re.fullmatch(rf"{LATENT}{SEPARATOR}(\d+)", str(target))
    if not (named or isinstance(target, Integral)):
        raise ValueError(f"target must be 'risk' or a factor, as 0 or 'latent__0', not {target!r}.")
    factor = int(named[1] if named else target)
    for stop in range(len(steps), 0, -1):
        step = steps[stop - 1]
        size = getattr(step, "n_components_", getattr(step, "n_components", None))
        if isinstance(size, Integral) and hasattr(step, "transform"):
            if not 0 <= factor < int(size):
                who = type(step).__name__
                raise ValueError(f"{who} has the factors 0 to {int(size) - 1}, not {factor}.")
            return steps[:stop], factor
    raise ValueError("This model has no latent factors. Use target='risk'.")


def _with_same_columns(data: Views, background: Features) -> Views:
    """Return the background with the columns of ``X``, in their order."""
    table = parse_views(background).X
    if data.is_frame and isinstance(table, pd.DataFrame):
        order = table.columns.get_indexer(data.X.columns)
        if (order < 0).any():
            raise ValueError(f"background lacks X's columns {listing(data.X.columns[order < 0])}.")
        table = table if table.columns.equals(data.X.columns) else table.iloc[:, order]
    if isinstance(table, pd.DataFrame) != data.is_frame or table.shape[1] != data.X.shape[1]:
        raise ValueError("background must be the same kind of table as X, with the same columns.")
    return Views(table, data.positions)


def _choose(method: str, explained: ExplainedModel) -> str:
    obstacles = {
        "exact": _exact.obstacle(explained),
        "integrated_gradients": _gradients.obstacle(explained),
        "shap": None,
    }
    if method == "auto":
        return next(name for name, obstacle in obstacles.items() if obstacle is None)
    if obstacles[method]:
        raise ValueError(f"method={method!r} does not apply: {obstacles[method]}. Use 'auto'.")
    return method
