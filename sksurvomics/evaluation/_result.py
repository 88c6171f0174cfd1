"""What every result that rests on held-out predictions offers."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import sksurvomics
from sksurvomics import metrics
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation._measures import C_INDEX, Scored
from sksurvomics.evaluation._ratios import risk_levels
from sksurvomics.evaluation._record import HeldOutSet
from sksurvomics.evaluation._reference import REFERENCE
from sksurvomics.evaluation._scoring import Record, Score

POOLED = list(metrics.PooledEstimate._fields)
_BOUNDS = ["ci_lower", "ci_upper"]
_MOVES = ["lower risk", "the same", "higher risk"]


class Reported:
    """A result that has findings in words, and a page."""

    def findings(self) -> list[Any]:
        """Return what is shown: for each finding a ``code``, an ``answer`` and its ``evidence``."""
        return list(self.page().findings)

    def page(self, **options: Any) -> Any:
        """Return the findings and sections that :meth:`to_html` writes and ``print`` shows."""
        raise NotImplementedError

    def verdict(self) -> str:
        """Return the answers in plain words, and then the evidence for them."""
        return sksurvomics.report.verdict(self.findings())

    def to_html(self, path: str | os.PathLike[str], *, export: Any = None, **options: Any) -> Path:
        """Write a page that needs no other file.

        Parameters
        ----------
        path : path
            The file to write.
        export, **options
            Those of :func:`~sksurvomics.report.write_report` for a comparison, and otherwise of
            :func:`~sksurvomics.report.write_validation`.
        """
        return self.page(**options).write(path, export)

    def __repr__(self) -> str:
        return self.page().as_text()

    def _repr_html_(self) -> str:
        return self.page().as_notebook()


class Result(Reported):
    """A record of held-out predictions, its estimates, and their words and page.

    Attributes
    ----------
    estimates : DataFrame
        A row per ``model``, ``cohort``, ``measure`` and ``horizon``: the ``estimate``, its bounds
        and its ``standard_error``. The rows with no cohort are for all patients; over several
        cohorts they have the fields of :func:`~sksurvomics.metrics.pool_estimates`.
    record : Record
        The predictions, and the outcomes that they are held against.
    references : list of str
        The names of the established scores.
    endpoint, time_unit, cause, cause_name, given, confidence_level, versions
        What was scored, and how.
    """

    n_tried = 1  # the models that a test must allow for

    def __init__(
        self,
        record: Record,
        rivals: Mapping[str, Sequence[str] | None],
        endpoint: str,
        cause_name: str | None,
        versions: dict[str, str],
    ):
        """Score each model in ``rivals`` against the names that it lists; for None, by C alone."""
        first, rows = record.sets[0], []
        for model, names in rivals.items():
            measures = [C_INDEX] if names is None else None
            for held in None, *record.cohorts:
                found = record.scores(model, names or (), held, measures)
                rows += [(model, held and held.cohort, *key, *found[key]) for key in found]
        self.record, self.endpoint, self.versions = record, endpoint, versions
        self.time_unit, self.cause = first.outcome.time_unit, first.outcome.cause_of_interest
        self.cause_name, self.given = cause_name, first.given
        self.confidence_level, self.references = first.settings.level, record.references
        numbers = ["horizon", *Score._fields]
        table = pd.DataFrame(rows, columns=["model", "cohort", "measure", *numbers])
        self.estimates = table.astype(dict.fromkeys(numbers, float))

    def scores_of(self, model: str, cohort: str | None = None) -> dict[tuple[str, Any], Score]:
        """Return a model's rows of ``estimates`` by measure and horizon, which may be None."""
        table = self.estimates
        where = table.cohort.isna() if cohort is None else table.cohort == cohort
        rows = table[where & (table.model == model)].itertuples(index=False)
        return {(r.measure, None if pd.isna(r.horizon) else r.horizon): Score(*r[4:]) for r in rows}

    @property
    def needs_given(self) -> float | None:
        """The ``given=`` that would score probabilities for which follow-up was too thin."""
        times = [p.needs_given for held in self.record.sets for p in held.predictions.values()]
        times += [held.needs_given for held in self.record.parts if not held.has_own_starts]
        return max(filter(None, times), default=None)

    def _flat(self, model: str, cohort: str | None = None) -> dict[str, float]:
        return self._flatten(self.scores_of(model, cohort))

    def _flatten(self, scores: dict[tuple[str, Any], Score]) -> dict[str, float]:
        """Name each estimate and its bounds, as in ``auc_5_years_lower``."""
        times = self.record.sets[0].settings.horizons
        labels = {time: describe_time(time, self.time_unit) for time in times}
        if self.time_unit is None or len(set(labels.values())) < len(labels):
            labels = {time: f"{time:.12g}" for time in times}
        flat: dict[str, float] = {}
        named = list(scores.items())
        for first in self.references[:1]:  # programs need not know its name
            for (name, time), score in scores.items():
                if name.endswith(f"_vs_{first}"):
                    named.append(((name.removesuffix(first) + REFERENCE, time), score))
        for (name, time), score in named:
            if time is not None:
                name += "_" + labels[time].replace(" ", "_").replace(",", "")
            stem = "ci" if name == "c_index" else name
            flat |= {name: score[0], f"{stem}_lower": score[1], f"{stem}_upper": score[2]}
            if name.startswith("delta_"):
                flat[name.replace("delta_", "p_", 1)] = score.p_value
        return flat


def stacked(tables: dict[Any, pd.DataFrame], level: str) -> pd.DataFrame:
    """Return the tables that have rows as one, with their keys as its first level."""
    filled = {name: table for name, table in tables.items() if len(table)}
    return pd.concat(filled, names=[level]) if filled else pd.DataFrame()


def by_cohort(tables: dict[Any, pd.DataFrame]) -> pd.DataFrame:
    """Return one cohort's table as it is, or several under the cohorts' names."""
    return next(iter(tables.values())) if len(tables) == 1 else stacked(tables, "cohort")


@dataclass
class Assessment:
    """One model's held-out predictions against what happened, with some rivals beside it.

    Attributes
    ----------
    curves_start : float or None
        The time from which the patients' own curves can be drawn, if it is not the origin.
    """

    held: HeldOutSet
    model: str
    rivals: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)  # for any that has another name

    @property
    def horizon(self) -> float | None:
        """The time of the decision curves and the risk groups."""
        position = self.held.main_horizon
        return None if position is None else float(self.held.settings.horizons[position])

    @property
    def curves_start(self) -> float | None:
        return self.held.needs_given or self.held.observed[1]

    @property
    def risks(self) -> dict[str, Any]:
        """What the model, and each rival that was not fitted to these patients, ranks them by."""
        names = [self.model, CLINICAL, *self.held.references]
        found = self.held.predictions
        return {self.labels.get(name, name): found[name].risk for name in names if name in found}

    def calibration(self, times: Any) -> dict[str, Any]:
        """Return the arguments of :func:`~sksurvomics.plotting.plot_calibration_curve`.

        ``times`` are among the horizons. If each patient is scored from their own time, each
        horizon has its own patients, and only the last is taken.
        """
        held, curves = self.held, self.held.predictions[self.model].curves
        if curves is None:
            raise ValueError(f"{self.model!r} predicts no survival curves, so has no calibration.")
        outcome, rows = held.outcome, slice(None)
        if held.has_own_starts:
            times, (outcome, rows) = times[-1:], held.at(times[-1])
        survival = curves[rows][:, np.searchsorted(held.settings.horizons, times)]
        return {"y": outcome, "survival": survival, "times": times, "given": held.observed[1]}

    @cached_property
    def at_horizons(self) -> pd.DataFrame:
        """By horizon: the mean ``predicted``, the ``observed``, and the Brier score of no model."""
        held, rows = self.held, []
        for k, time in enumerate(held.settings.horizons):
            scored, row = Scored(held, self.model, k), [np.nan] * 3
            if scored.probability is not None:
                outcome = scored.outcome
                with warnings.catch_warnings(action="ignore"):  # a score that cannot be had is NaN
                    observed = metrics.observed_curve(outcome, times=time).iloc[0, 0]
                    alike = np.full(len(outcome), np.nan_to_num(observed))
                    null_brier = metrics.brier_score(outcome, alike, time)[0]
                    # This ratio weights predictions as the observed curve weights late entrants.
                    ratio = metrics.observed_over_expected(outcome, scored.probability, time)[0]
                    is_survival = held.curve_name == "survival"
                    expected = (1 - observed if is_survival else observed) / np.float64(ratio)
                row = [1 - expected if is_survival else expected, observed, null_brier]
            rows.append([*row, held.at_risk[k]])
        index = pd.Index(held.settings.horizons, name="horizon")
        return pd.DataFrame(rows, index, ["predicted", "observed", "null_brier", "n_at_risk"])

    @cached_property
    def decision_curves(self) -> dict[str, pd.DataFrame]:
        """The net benefit of the model and of its rivals, if the model has probabilities."""
        held, level, curves = self.held, self.held.settings.level, {}
        for name in dict.fromkeys([self.model, *self.rivals, *held.references]):
            if name in held.predictions and held.main_horizon is not None:
                scored = Scored(held, name, held.main_horizon)
                if scored.probability is not None:
                    curves[self.labels.get(name, name)] = metrics.net_benefit(
                        scored.outcome, scored.probability, scored.time, confidence_level=level
                    )
        return {} if held.predictions[self.model].curves is None else curves

    def risk_groups(self, groups: pd.Categorical) -> pd.DataFrame:
        """Return each group's size, and its observed and predicted probability."""
        rows, level = {}, self.held.settings.level
        for name in groups.remove_unused_categories().categories:
            group = self.held.take(np.flatnonzero(groups == name))
            row: dict[str, Any] = group.sizes()
            scored = Scored(group, self.model, self.held.main_horizon)
            if scored.risk_at is not None:
                curve = metrics.observed_curve(scored.outcome, None, scored.time, level).iloc[0]
                row |= {"horizon": scored.time, "observed": curve.iloc[0], **curve[_BOUNDS]}
            if scored.probability is not None:
                row["predicted"] = np.average(scored.probability, weights=scored.outcome.weight)
            rows[name] = row
        return pd.DataFrame(rows.values(), pd.Index(list(rows), name="risk_group"))

    @cached_property
    def reclassification(self) -> pd.DataFrame:
        """Who in each group of each reference is put lower or higher by the model, and their fate.

        The model's groups have the sizes of the reference's in each stratum, so they compare.
        """
        held, tables = self.held, {}
        for name in held.references:
            if name == self.model or name not in held.predictions:
                continue
            groups, strata = risk_levels(held, name), held.outcome.strata
            by_model = np.empty(len(groups))
            order = np.lexsort((groups.codes, held.predictions[self.model].risk, strata))
            by_model[order] = groups.codes[np.lexsort((groups.codes, strata))]
            cells = pd.MultiIndex.from_product([groups.categories, _MOVES])
            moves = 3 * groups.codes.astype(int) + 1 + np.sign(by_model - groups.codes).astype(int)
            table = self.risk_groups(pd.Categorical.from_codes(moves, range(len(cells))))
            tables[name] = table.set_axis(cells[table.index]).rename_axis(["group", "model_says"])
        return stacked(tables, "reference")


def median_follow_up(outcome: Outcome) -> float:
    """Return the median follow-up, from each patient's first entry to their last exit."""
    rows = pd.DataFrame({"event": outcome.event, "time": outcome.time})
    last = rows.groupby(outcome.patients).max()
    first = outcome.rows(outcome.first_rows())
    whole = replace(first, event=last.event.to_numpy(), time=last.time.to_numpy())
    return metrics.median_follow_up(replace(whole, cause_of_interest=None)).estimate
