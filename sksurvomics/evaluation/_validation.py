"""The result of ``validate``."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit
from sklearn.base import BaseEstimator, clone

import sksurvomics
from sksurvomics.core.units import describe_time
from sksurvomics.evaluation._assessment import Assessment, Settings
from sksurvomics.evaluation._design import versions
from sksurvomics.evaluation._fingerprint import describe
from sksurvomics.evaluation._refit import Training
from sksurvomics.metrics import MetricEstimate, PooledEstimate, pool_estimates
from sksurvomics.model_selection import steadied_errors
from sksurvomics.transfer import final_head

# Each measure, in the order of the tables, and the scale on which cohorts are pooled.
_SCALES = {
    "c_index": "logit",
    "clinical_c_index": "logit",
    "delta_vs_clinical": "identity",
    "uno_c_index": "logit",
    "calibration_slope": "identity",
    "hazard_ratio": "log",
    "adjusted_hazard_ratio": "log",
    "omics_hazard_ratio": "log",
    "auc": "logit",
    "brier": "logit",
    "observed_over_expected": "log",
}
_STEADIED = ("c_index", "clinical_c_index", "delta_vs_clinical")  # as compare pools them
Key = tuple[str, float | None]


class Validation:
    """A model's scores on new patients. Get one from :func:`validate`.

    With several cohorts, the tables gain ``cohort`` as their first level or column.

    Attributes
    ----------
    summary : Series
        ``c_index``, ``ci_lower`` and ``ci_upper`` are Harrell's C. Each other measure has its
        ``_lower`` and ``_upper`` bound: ``uno_c_index``; ``calibration_slope``; per standard
        deviation, the risk's ``hazard_ratio``, its ``adjusted_hazard_ratio`` and, if it also has
        clinical terms, the adjusted ``omics_hazard_ratio`` of its omics part; and at each horizon,
        as in ``auc_5_years``, ``auc``, ``brier`` and ``observed_over_expected``.
        With a clinical model there are ``clinical_c_index``, ``delta_vs_clinical`` and
        ``p_vs_clinical``. Last come ``n_patients``, ``n_events``, ``median_follow_up`` and the
        share of the model's ``signal_left``. For several cohorts the measures are pooled, with
        ``prediction_lower`` and ``prediction_upper`` for the C of a further cohort, and
        ``i_squared``.
    by_cohort : DataFrame
        Each cohort's own summary.
    scores : DataFrame
        A row per cohort, measure and horizon: ``estimate``, its bounds and ``standard_error``.
    pooled : DataFrame
        A row per measure and horizon, from :func:`~sksurvomics.metrics.pool_estimates`. Empty for
        one cohort.
    predictions : DataFrame
        A row per patient: the outcome, ``risk``, ``risk_group``, and survival at each horizon, or
        a competing cause's cumulative incidence.
    risk_groups : DataFrame
        Observed and predicted survival, or incidence, below, between and above the cut-offs.
    hazard_ratios : DataFrame
        The risk alone, and in one Cox model with the new cohort's clinical columns.
    subgroups : DataFrame
        Harrell's C in each level of the clinical columns.
    decision_curves : DataFrame
        :func:`~sksurvomics.net_benefit` of the model and of a clinical model.
    patients, characteristics : DataFrame
        How many were read, left out and analysed; their clinical columns, with missing values.
    gene_sets : DataFrame
        :func:`added_value` of each gene set in the new patients, if sets were given.
    diagnosis : DataFrame
        What :func:`diagnose` found in each cohort, before any adaptation.
    notes : list of str
        What was adapted, assumed or left out.
    model, clinical_model : estimator
        As given or as fitted, before any adaptation. The second may be None.
    times : list of float
        The horizons, in ``time_unit``.
    endpoint, time_unit, cause, confidence_level, versions
        What was scored, and how.
    """

    def __init__(
        self,
        parts: list[Assessment],
        times: list[float],
        model: BaseEstimator,
        clinical_model: BaseEstimator | None,
        training: Training | None,
        settings: Settings,
    ):
        self.parts = {part.cohort.name: part for part in parts}
        self.model, self.clinical_model, self.training = model, clinical_model, training
        self.times, self.settings, self.confidence_level = times, settings, settings.level
        self.time_unit, self.cause = parts[0].outcome.time_unit, parts[0].cause
        endpoints = dict.fromkeys(part.outcome.endpoint for part in parts)
        trained_for = getattr(final_head(model), "endpoint_", None)
        self.endpoint = ", ".join(filter(None, endpoints)) or trained_for or "survival"
        self.description, self.versions = _parameters(model), versions()
        self.clinical_description = None if clinical_model is None else _parameters(clinical_model)
        diagnoses = {name: part.carried.diagnosis for name, part in self.parts.items()}
        self.diagnosis = pd.concat(diagnoses, names=["cohort", None]).reset_index("cohort")
        self.notes = [*_training_notes(training), *_cohort_notes(parts)]

        found = {key for part in parts for key in part.scores}
        keys = sorted(found, key=lambda key: (list(_SCALES).index(key[0]), key[1] or 0))
        self.scores = pd.DataFrame(
            [(n, *k, *p.scores[k]) for n, p in self.parts.items() for k in keys if k in p.scores],
            columns=["cohort", "measure", "horizon", *MetricEstimate._fields],
        )
        self.by_cohort = pd.DataFrame(
            [
                self._flat({k: p.scores[k] for k in keys if k in p.scores}) | _facts(p)
                for p in parts
            ],
            pd.Index(list(self.parts), name="cohort"),
        )
        #: The estimates that the summary holds: one cohort's, or the pooled ones.
        self.estimates: dict[Key, MetricEstimate | PooledEstimate] = dict(parts[0].scores)
        self.summary = self.by_cohort.iloc[0].rename(None)
        self.pooled = pd.DataFrame(columns=["measure", "horizon", *PooledEstimate._fields])
        if len(parts) > 1:
            self._pool(keys)

        self.predictions = self._joined(Assessment.predictions)
        if len(parts) > 1:
            self.predictions = self.predictions.reset_index("cohort")
        self.patients = self._joined(lambda part: part.flow)
        self.characteristics = self._joined(lambda part: part.characteristics)
        self.risk_groups = self._joined(lambda part: part.risk_groups)
        self.hazard_ratios = self._joined(lambda part: part.hazard_ratios)
        self.subgroups = self._joined(lambda part: part.subgroups)
        self.gene_sets = self._joined(lambda part: part.gene_sets)
        self.decision_curves = self._joined(lambda part: _stacked(part.decision_curves, "model"))

    def verdict(self) -> str:
        """Return the answer in plain words: how the model ranks, and if its probabilities hold."""
        return sksurvomics.report.validation_verdict(self)

    def methods(self) -> str:
        """Return paragraphs on the model and the statistics, with versions and the seed."""
        return sksurvomics.report.validation_methods(self)

    def to_html(self, path: str | os.PathLike[str], **options: Any) -> Path:
        """Write a self-contained page; see :func:`sksurvomics.report.write_validation`.

        Parameters
        ----------
        path : path
            The file to write.
        **options
            Passed to ``write_validation``.
        """
        return sksurvomics.report.write_validation(self, path, **options)

    def __repr__(self) -> str:
        return sksurvomics.report.validation_text(self)

    def _joined(self, table_of: Callable[[Assessment], pd.DataFrame]) -> pd.DataFrame:
        tables = {name: table_of(part) for name, part in self.parts.items()}
        return _stacked(tables, "cohort") if len(tables) > 1 else tables.popitem()[1]

    def _pool(self, keys: list[Key]) -> None:
        self.estimates, level = {}, self.confidence_level
        for key in keys:
            scale = _SCALES[key[0]]
            found = [(p.scores[key], p.n_events) for p in self.parts.values() if key in p.scores]
            # A score at the end of its scale, as from one or two events, has no usable error.
            usable = [(*e, n) for e, n in found if e.ci_lower < e.estimate < e.ci_upper < np.inf]
            self.estimates[key] = PooledEstimate._make([*[np.nan] * 8, 0])
            if usable:
                values, _, _, errors, n_events = np.transpose(usable)
                errors = steadied_errors(errors, n_events) if key[0] in _STEADIED else errors
                self.estimates[key] = pool_estimates(
                    values, errors, scale=scale, confidence_level=level
                )
        rows = [(*key, *pooled) for key, pooled in self.estimates.items()]
        self.pooled = pd.DataFrame(rows, columns=self.pooled.columns)
        summary = self._flat(self.estimates)
        if gain := self.estimates.get(("delta_vs_clinical", None)):
            summary["p_vs_clinical"] = _pooled_pvalue(gain, level)  # type: ignore[arg-type]
        summary |= self.by_cohort[["n_patients", "n_events"]].sum().to_dict()
        spread = self.pooled.iloc[0][["prediction_lower", "prediction_upper", "i_squared"]]
        self.summary = pd.Series(summary | spread.to_dict() | {"n_cohorts": len(self.parts)})

    def _flat(self, estimates: dict[Key, Any]) -> dict[str, float]:
        """Name each estimate and its bounds, as in ``auc_5_years_lower``."""
        labels = {time: describe_time(time, self.time_unit) for time in self.times}
        if self.time_unit is None or len(set(labels.values())) < len(labels):
            labels = {time: f"{time:.12g}" for time in self.times}
        flat: dict[str, float] = {}
        for (name, time), (estimate, lower, upper, *_) in estimates.items():
            if time is not None:
                name += "_" + labels[time].replace(" ", "_").replace(",", "")
            stem = "ci" if name == "c_index" else name
            flat |= {name: estimate, f"{stem}_lower": lower, f"{stem}_upper": upper}
        return flat


def _parameters(model: BaseEstimator) -> Any:
    """Describe how a model was set up; what it has learned would take far longer."""
    try:
        return describe(clone(model))
    except (TypeError, RuntimeError):  # not every model with predict can be cloned
        return None


def _facts(part: Assessment) -> dict[str, float]:
    adaptation = part.carried.adaptation
    facts = {} if part.rival is None else {"p_vs_clinical": part.p_vs_clinical}
    return facts | {
        "n_patients": len(part.risk),
        "n_events": part.n_events,
        "median_follow_up": part.follow_up.estimate,
        "signal_left": np.nan if adaptation is None else adaptation.signal_left,
    }


def _stacked(tables: dict[str, pd.DataFrame], level: str) -> pd.DataFrame:
    filled = {name: table for name, table in tables.items() if len(table)}
    return pd.concat(filled, names=[level]) if filled else pd.DataFrame()


def _pooled_pvalue(gain: PooledEstimate, level: float) -> float:
    """Return the p-value that goes with a pooled interval."""
    freedom = gain.n_cohorts - 1 or np.inf
    quantile = stdtrit(freedom, (1 + level) / 2) if freedom < np.inf else ndtri((1 + level) / 2)
    error = (gain.ci_upper - gain.estimate) / quantile
    return float(2 * stdtr(freedom, -abs(gain.estimate) / error))


def _cohort_notes(parts: list[Assessment]) -> list[str]:
    """Return each note once, after the names of the cohorts that it is about."""
    about: dict[str, list[str]] = {}
    for part in parts:
        for note in filter(None, [*part.notes, part.carried.why_no_probabilities]):
            about.setdefault(note, []).append(part.cohort.name)
    return [
        note if len(names) == len(parts) else f"{', '.join(names)}: {note}"
        for note, names in about.items()
    ]


def _training_notes(training: Training | None) -> list[str]:
    if training is None:
        return []
    used = [f"{view} {n:,} of {total:,}" for view, (n, total) in training.views.items()]
    return [
        f"The model was fitted on {training.n_patients:,} patients with {training.n_events:,} "
        f"events, and on the features that the new patients have too: {', '.join(used)}."
    ]
