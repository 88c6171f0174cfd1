"""One call that judges a model on cohorts that it has not seen."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.checks import check_level
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.gene_sets import GeneSets, read_gene_sets
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target, as_outcome, make_outcome
from sksurvomics.core.recoding import Declarations
from sksurvomics.core.units import DAYS, describe_time, parse_times, unit_name
from sksurvomics.core.views import Features
from sksurvomics.cox import Floats
from sksurvomics.evaluation._assessment import Assessment, Settings, subgroup_key
from sksurvomics.evaluation._design import default_horizons, default_tau
from sksurvomics.evaluation._new_cohorts import (
    TRAINING,
    Choice,
    NewCohort,
    Patients,
    as_cohort,
    independent,
    new_cohorts,
)
from sksurvomics.evaluation._refit import refit
from sksurvomics.evaluation._validation import Validation
from sksurvomics.metrics import model_cause
from sksurvomics.transfer import final_head


def validate(
    model: BaseEstimator | str,
    X: Features | Cohort | Mapping[str, Patients],
    y: Target | str | None = None,
    times: ArrayLike | Sequence[str] | None = None,
    *,
    endpoint: str | None = None,
    cause: int | str | None = None,
    strata: str | None = None,
    training: Patients | None = None,
    clinical: BaseEstimator | None = None,
    subgroups: Sequence[str] | None = None,
    gene_sets: GeneSets | None = None,
    adapt: bool = True,
    recode: Declarations | None = None,
    drop_shared: bool = False,
    model_time_unit: str | None = None,
    confidence_level: float = 0.95,
    random_state: int = 0,
) -> Validation:
    """Judge a model on new patients: how well it ranks them, and whether its probabilities hold.

    The model is first carried to each cohort's platform by :func:`adapt`, which changes only what
    needs it and sees no outcome. The outcomes are used for scoring alone. With strata, the model's
    or the cohort's own, patients are compared within them. Several cohorts are scored one by one
    and pooled by random effects.

    Parameters
    ----------
    model : estimator, pipeline, search or str
        A fitted model, of this library or another. It is not changed. With ``training``, a model
        to fit or a preset's name.
    X : DataFrame, array, Cohort or mapping
        The new patients, a row each, under their own column names. For several cohorts, give a
        combined cohort, or a mapping of names to cohorts or to pairs ``(X, y)``.
    y : structured array or DataFrame, optional
        Event, time and any entry time. With cohorts, leave it out or name the endpoint.
    times : list of float or str, optional
        The horizons, in the unit of ``y`` or as ``"5y"``. By default 1, 3 and 5 years, or less if
        follow-up is short; if no unit is known, the quartiles of the event times.
    endpoint : str, optional
        Of the cohorts. By default the model's own, or else the only one. ``"rfs_or_os"`` takes from
        each cohort the first that it has.
    cause : int or str, optional
        With competing causes, the one to score: its code or, in a ``Cohort``, its label. By default
        that of a :class:`CauseSpecific` model.
    strata : str, optional
        A clinical column of the cohorts, within whose levels patients are compared.
    training : Cohort or (X, y), optional
        Fit a copy of ``model`` on these patients, with the features that a new cohort has
        too. The clinical baseline of :func:`compare` is fitted likewise, and compared with it.
    clinical : estimator, optional
        A fitted clinical model to compare with, in place of that one.
    subgroups : list of str, optional
        Clinical columns in whose levels to give C; a number is split at its median. By default
        the first eight that have two levels with 10 events or more.
    gene_sets : path or mapping, optional
        A GMT file, or gene sets by name. Each is tested in the new patients by :func:`added_value`,
        and the page shows what it adds to the model's risk.
    adapt : bool, default=True
        False uses the model as it is, which then refuses data on another scale.
    recode : mapping, optional
        What the new patients' clinical columns mean, as in :meth:`Cohort.recode`.
    drop_shared : bool, default=False
        Whether a patient who is in two cohorts, ``training`` included, is left out of the later
        one. By default that is an error.
    model_time_unit : {"days", "weeks", "months", "years"}, optional
        The unit of the training times, for a model that does not know it.
    confidence_level : float, default=0.95
        Of the intervals.
    random_state : int, default=0
        Seeds the bootstrap, and the unseeded parts of a model that is fitted here.

    Returns
    -------
    Validation

    References
    ----------
    Royston and Altman (2013). External validation of a Cox prognostic model: principles and
    methods. BMC Medical Research Methodology 13:33.

    Examples
    --------
    >>> from sksurvomics import make_cohort, make_model
    >>> X, y = make_cohort(500, {"rna": ("count", 40)}, random_state=0).to_xy("os")
    >>> result = validate(make_model("auto").fit(X[:250], y[:250]), X[250:], y[250:])
    >>> bool(result.summary.ci_lower > 0.5)
    True
    """
    check_level(confidence_level)
    if model_time_unit is not None and unit_name(model_time_unit) not in DAYS:
        raise ValueError(f"model_time_unit must be one of {listing(DAYS)}.")
    settings = Settings(
        adapt=adapt,
        model_time_unit=model_time_unit,
        subgroups=[subgroups] if isinstance(subgroups, str) else subgroups,
        gene_sets=None if gene_sets is None else read_gene_sets(gene_sets),
        level=confidence_level,
        seed=random_state,
    )
    if training is None:
        _check_fitted(model, "model")
    if cause is None and not isinstance(model, str):
        cause = model_cause(model)
    choice, sizes = Choice(y if isinstance(y, str) else endpoint, None, cause, strata), None
    if training is None:
        choice = choice._replace(usual_endpoint=getattr(final_head(model), "endpoint_", None))
        cohorts = independent(new_cohorts(X, y, choice, recode), drop_shared)
    else:
        seen = as_cohort(TRAINING, training, choice)
        cohorts = new_cohorts(X, y, choice._replace(usual_endpoint=seen.outcome.endpoint), recode)
        _check_same_cause(seen, cohorts)
        cohorts = independent([seen, *cohorts], drop_shared)[1:]
        model, baseline, sizes = refit(model, seen, cohorts, random_state)
        clinical = baseline if clinical is None else clinical
    if clinical is not None:
        _check_fitted(clinical, "clinical")
    parts = []
    for cohort in cohorts:
        with _naming(cohort, len(cohorts)):
            parts.append(Assessment(model, clinical, cohort, settings))
    _check_subgroups(settings.subgroups, parts)
    horizons = _horizons(times, parts)
    for part in parts:
        with _naming(part.cohort, len(parts)):
            part.score(horizons)
    return Validation(parts, horizons.tolist(), model, clinical, sizes, settings)


@contextmanager
def _naming(cohort: NewCohort, n_cohorts: int) -> Iterator[None]:
    """Say which of several cohorts an error is about."""
    try:
        yield
    except ValueError as error:
        if n_cohorts == 1:
            raise
        raise ValueError(f"{cohort.name}: {error}") from error


def _check_fitted(model: object, name: str) -> None:
    if not hasattr(model, "fit"):
        raise ValueError(
            f"{name} must be a fitted model, not {model!r:.40}. Open a file with load_model, or "
            "give a preset's name together with training=."
        )
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise NotFittedError(f"{name} is not fitted. Fit it first, or give training=.") from None


def _check_same_cause(training: NewCohort, cohorts: list[NewCohort]) -> None:
    """Refuse codes that stand for different causes, since a model knows its causes by code."""
    for cohort in cohorts:
        names = {c.cause_name.casefold() for c in (training, cohort) if c.cause_name}
        if len(names) > 1 or len({training.cause, cohort.cause} - {None}) > 1:
            raise ValueError(
                f"The training cohort and {cohort.name!r} number or name their causes differently. "
                "Give the causes the same labels in both."
            )


def _check_subgroups(names: Sequence[str] | None, parts: list[Assessment]) -> None:
    known = {subgroup_key(name): name for part in parts for name in part.clinical}
    if unknown := [name for name in names or () if subgroup_key(name) not in known]:
        raise ValueError(
            f"subgroups= names {listing(unknown)}, which is not among the clinical columns: "
            f"{listing(known.values(), 20) or 'none'}."
        )


def _horizons(times: ArrayLike | Sequence[str] | None, parts: list[Assessment]) -> Floats:
    """Return times that all cohorts share, within their follow-up and that of the training."""
    outcomes = [part.sample.of_interest for part in parts]
    unit = next(filter(None, (outcome.time_unit for outcome in outcomes)), None)
    event, time = (
        np.concatenate([getattr(o, name) for o in outcomes]) for name in ("event", "time")
    )
    with_curves = [part.carried for part in parts if not part.carried.why_no_probabilities]
    trained = min((carried.last_time for carried in with_curves), default=np.inf)
    if times is None:
        event, time = event & (time <= trained), np.minimum(time, trained)
        if not event.any():
            return np.zeros(0)
        within = as_outcome(make_outcome(event, time, time_unit=unit))
        return np.unique(np.minimum(default_horizons(within, default_tau(within)), trained))
    chosen = parse_times(times, unit)
    for last, whose in (time.max(), "the new patients'"), (trained, "the training patients'"):
        if chosen.max() > last:
            raise ValueError(
                f"times must lie within {whose} follow-up, which ends at "
                f"{describe_time(float(f'{last:.4g}'), unit)}."
            )
    return np.unique(chosen)
