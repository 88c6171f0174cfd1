"""The result of ``compare``."""

import os
import warnings
from collections.abc import Collection
from functools import cached_property
from itertools import combinations
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import ndtri

import sksurvomics
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target
from sksurvomics.core.prior import Prior
from sksurvomics.core.views import CLINICAL, parse_views
from sksurvomics.evaluation._choices import take_weights
from sksurvomics.evaluation._folder import RunFolder
from sksurvomics.evaluation._measures import MEASURES
from sksurvomics.evaluation._models import BASELINES, fit_model, is_preset, make_compared
from sksurvomics.evaluation._patients import patient_flow
from sksurvomics.evaluation._record import HeldOutSet, Json, table_from_json
from sksurvomics.evaluation._reference import without_references
from sksurvomics.evaluation._result import (
    POOLED,
    Assessment,
    Result,
    by_cohort,
    median_follow_up,
    stacked,
)
from sksurvomics.evaluation._sample import check_sample
from sksurvomics.evaluation._scoring import Record, Score
from sksurvomics.model_selection import ALPHA, holm, pairwise_table

SINGLE_SPLIT = "single split"
BY_COHORT = "leave one cohort out"
POWER = 0.8

_OF_FITS = ["train_c_index", "fit_time", "loss_if_omics_shuffled"]
_FEW_EVENTS = 30  # with fewer, the test misses even a strong effect more often than not


class Comparison(Result):
    """Models evaluated on shared folds. Get one from :func:`compare` or :meth:`load`.

    Attributes
    ----------
    summary : DataFrame
        A row per model, best first. ``c_index``, ``ci_lower`` and ``ci_upper`` are the held-out
        Harrell's C. For each baseline, as for ``clinical``: ``delta_vs_clinical``, its
        ``_lower`` and ``_upper`` bounds, and the Holm-adjusted ``p_vs_clinical``.
        ``gain_established`` says that the omics holds information, and that the model uses it and
        beats every baseline. Then come the other measures of :class:`Validation` and their bounds,
        and the means of ``train_c_index``, ``fit_time`` (seconds) and ``loss_if_omics_shuffled``
        (in C). ``p_added_value`` repeats the test of all omics. Last come ``n_folds``, ``status``
        and ``error``. A model that lacks a fold has no scores. A reference has a row too, and the
        models have the columns for it that :class:`Validation` lists.
    estimates, record
        As in :class:`Validation`.
    added_value : DataFrame
        The result of :func:`added_value` on all patients. It is empty if the test was not run.
    gene_sets : DataFrame
        The same test of each gene set, if any were given.
    characteristics : DataFrame
        The patients' clinical columns: counts or quartiles, and missing values.
    hazard_ratios, decision_curves, reclassification : DataFrame
        Those of the leader, as in :class:`Validation`.
    omics_information : str
        What that test found: ``"shown"``, ``"not shown"``, ``"too few events"``, ``"no omics"``
        or ``"not tested"``.
    horizon_scores : DataFrame
        A row per model and horizon: the measures, and the mean ``predicted_survival`` beside the
        ``observed_survival``. For a competing cause, the last two are incidences.
    pairwise : DataFrame
        A test of each pair of models, with Benjamini–Hochberg's adjustment.
    by_cohort, pooled : DataFrame
        If one cohort was left out at a time: each model's measures in each cohort;
        and their random-effects means, which ``summary`` repeats, with a
        prediction interval for a new cohort, ``tau`` and ``i_squared``. Otherwise empty.
    scores : DataFrame
        A row per model and fold.
    failures : DataFrame
        ``model``, ``repeat``, ``fold`` and ``error`` of each fit that failed.
    predictions : DataFrame
        A row per model, fold and held-out patient, with the outcome, the risk, and survival at
        the horizons, or a competing cause's cumulative incidence. Risks from different folds are
        on different scales: see :meth:`held_out`.
    horizons : dict
        The survival or incidence columns of ``predictions``, and the time of each.
    histories : dict of str to DataFrame
        For each neural model, a row per fold, step and epoch.
    assessments : dict of str to Assessment
        Each finished model's mean held-out predictions, against what happened.
    best_params : dict of str to DataFrame
        For each search, the parameters that it chose in each fold.
    models : dict
        Each model's class and parameters, seeds included.
    baselines, references : list of str
        Those of ``"clinical"`` and ``"availability"`` that were run; the established scores.
    leader : str or None
        The model with the highest C, baselines and references aside.
    n_tried : int
        The number of models that the p-values are adjusted for. It counts those that earlier calls
        put in the same output folder.
    endpoint, time_unit, cause, given
        The label of the outcome, the unit of every time if it is known, the cause that was scored
        if causes compete, and the time from which patients were scored.
    y, patients
        The outcomes and the IDs of all patients.
    cohort, design, versions : dict
        Sizes and coverage of the data; folds, settings and the seed; package versions.
    """

    def __init__(
        self, run: Json, models: Json, fits: list[Json], only: Collection[str] | None = None
    ):
        self.cohort, self.design = run["cohort"], run["design"]
        fits = sorted(fits, key=lambda fit: (fit["repeat"], fit["fold"]))
        self._run, self._fits = run, {m: [f for f in fits if f["model"] == m] for m in models}
        self.baselines = [name for name in BASELINES if name in models]
        self._rivals = [*BASELINES, *run["references"]]
        self.n_tried = len(models.keys() - self._rivals)
        record = Record.from_json(run, models, fits)
        states = pd.DataFrame(map(self._state, models), pd.Index(list(models), name="model"))
        finished = states.index[states.status == "ok"].tolist()
        rivals = {name: BASELINES if name in self._rivals else self._rivals for name in finished}
        cause_name, self._everyone = self.design["cause_name"], cast(HeldOutSet, record.everyone)
        super().__init__(record, rivals, run["endpoint"], cause_name, run["versions"])
        self.y, self.patients = self._everyone.outcome.to_array(), pd.Index(run["patients"])
        self.given, self.horizons = self._everyone.given, self._everyone.curve_columns
        self.added_value = _tested(run["added_value"]["rows"], "view")
        self.added_value.attrs["why_not"] = run["added_value"]["why_not"]
        self.gene_sets = _tested(run["gene_sets"], "set")
        self.characteristics = table_from_json(run["characteristics"])
        self.flow = patient_flow(self.cohort["n_patients"], self.cohort["dropped"])

        # The tests allow for every model that was tried, also where only some are shown.
        summary, pairs = self._summary(finished).join(states), self._pairwise(finished)
        shown = [name for name in models if only is None or name in (*only, *self._rivals)]
        self._all_models, self.models = models, {name: models[name] for name in shown}
        self.summary = summary.loc[shown].sort_values("c_index", ascending=False, kind="stable")
        pairs = pairs[pairs.method_a.isin(shown) & pairs.method_b.isin(shown)]
        self.pairwise = pairs.reset_index(drop=True)
        self.estimates = self.estimates[self.estimates.model.isin(shown)].reset_index(drop=True)
        ranked = self.summary.index[self.summary.c_index.notna()]
        self.leader: str | None = next((name for name in ranked if name not in self._rivals), None)
        #: The model that the figures and ratios are of: the leader, or else the best baseline.
        self.featured: str | None = self.leader or next(iter(ranked), None)
        self.assessments = {
            name: Assessment(record.together(name), name, (CLINICAL,)) for name in ranked
        }
        ratios = {c: own[self.featured] for c, own in run["ratios"].items() if self.featured in own}
        self.ratios_by_cohort = {name: table_from_json(table) for name, table in ratios.items()}
        self.hazard_ratios = by_cohort(self.ratios_by_cohort)
        self.scores = self._scores()
        failed = self.scores[self.scores.error.notna()]
        self.failures = failed[["model", "repeat", "fold", "error"]].reset_index(drop=True)
        self.by_cohort, self.pooled = self._cohort_tables()

        self.histories: dict[str, pd.DataFrame] = {}
        self.best_params: dict[str, pd.DataFrame] = {}
        for name in shown:
            own = [({"repeat": f["repeat"], "fold": f["fold"]}, f) for f in self._fits[name]]
            epochs = [_epochs(at, *step) for at, f in own for step in f.get("history", {}).items()]
            chosen = [at | fit["best_params"] for at, fit in own if fit.get("best_params")]
            if epochs:
                self.histories[name] = pd.concat(epochs, ignore_index=True)
            if chosen:
                self.best_params[name] = pd.DataFrame(chosen)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], endpoint: str | None = None) -> "Comparison":
        """Reopen a run folder, finished or not. It needs neither the data nor the models.

        Parameters
        ----------
        folder : path
            What was passed to :func:`compare` as ``output``.
        endpoint : str, optional
            Needed if the folder holds several.

        Returns
        -------
        Comparison
            Of every model that was run into the folder for that endpoint.
        """
        return cls(*RunFolder.existing(folder, endpoint).load())

    def findings(self) -> list[Any]:
        """Return what is shown: for each finding a ``code``, an ``answer`` and its ``evidence``."""
        return sksurvomics.report.comparison_findings(self)

    def methods(self) -> str:
        """Return paragraphs on the design, the models and the statistics, with the versions."""
        return sksurvomics.report.comparison_methods(self)

    def page(self, **options: Any) -> Any:
        """Return the sections that :meth:`to_html` writes and ``print`` shows."""
        return sksurvomics.report.comparison_page(self, **options)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the run folder that ``compare(output=)`` writes, for :meth:`load`.

        Parameters
        ----------
        folder : path
            It must not hold results of this endpoint yet.
        """
        run_folder = RunFolder(folder, self.endpoint)
        with run_folder.lock():
            if run_folder.stored_design() is not None:
                raise FileExistsError(f"{run_folder.path} holds a run. Choose another folder.")
            run_folder.start({"fingerprints": {}} | self._run, self._all_models)
            for fits in self._fits.values():
                for fit in fits:
                    run_folder.write(fit)
            run_folder.write_tables(self.load(folder, self.endpoint).tables())

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that a run folder holds, by name."""
        names = ["summary", "added_value", "horizon_scores", "pairwise", "scores", "predictions"]
        names += [name for name in ("by_cohort", "pooled", "gene_sets") if len(getattr(self, name))]
        return {name: getattr(self, name) for name in names}

    def held_out(self, model: str) -> pd.DataFrame:
        """Return one held-out prediction per patient, for risk groups and calibration.

        Parameters
        ----------
        model : str
            A model that finished every fold.

        Returns
        -------
        DataFrame
            Indexed by patient: the outcome, any weight and stratum, ``risk_percentile`` (from 0 to
            1, within the patient's fold and stratum) and the columns of ``horizons``, averaged
            over repeats. A patient with start–stop rows keeps them.
        """
        finished = self.summary.index[self.summary.status == "ok"]
        if model not in finished:
            raise ValueError(
                f"{model!r} is not a finished model. Choose from {listing(finished, 20)}."
            )
        rows = self.predictions[self.predictions.model == model]
        stratum = ["stratum"] if "stratum" in rows else []
        risks = rows.groupby(["repeat", "fold", *stratum]).risk
        rows = rows.assign(risk_percentile=(risks.rank() - 0.5) / risks.transform("size"))
        known = ["patient", "time", "event", "entry", "weight", "stratum", "given"]
        patients = rows.groupby([name for name in known if name in rows], sort=False, dropna=False)
        table = patients[["risk_percentile", *self.horizons]].mean().reset_index()
        position = self.patients.unique().get_indexer(table.patient)
        return table.iloc[position.argsort(kind="stable")].set_index("patient")

    def explain(
        self,
        X: pd.DataFrame,
        y: Target,
        cv: Any = None,
        *,
        prior: Prior | None = None,
        sample_weight: Any = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> Json:
        """Refit the best preset on all patients, and find the features and views that it uses.

        A step that fails gives a warning and a note. For a cause, the features are of its hazard.

        Parameters
        ----------
        X, y, sample_weight
            What was compared, in the same order. Any ``groups`` stay together again.
        cv, n_jobs, progress
            As in :func:`~sksurvomics.view_importance`.
        prior : Prior, optional
            The prior that the compared presets had.

        Returns
        -------
        dict
            Arguments for :meth:`to_html`: the name ``explained``, the fitted ``model``, its
            ``attributions`` and ``importance``, and ``notes``. With no preset, only the notes.
        """
        found: Json = {"notes": []}
        seed, (X, weights) = self.design["random_state"], take_weights(X, sample_weight)
        stored = {n: m.get("estimator") if self.cause else m for n, m in self.models.items()}
        X = without_references(X, self.references)
        ranked = sorted(self.assessments, key=lambda name: name in BASELINES)
        name = next((name for name in ranked if is_preset(name, stored[name], seed, prior)), None)
        if name is None:
            return found
        found["explained"], preset = name, make_compared(name, seed, prior)

        def features() -> None:
            own = check_sample(parse_views(X), y, None, None, self.cause).outcome.of_interest
            found["model"] = fit_model(preset, X, own.to_array(), sample_weight=weights)
            found["attributions"] = sksurvomics.explain(found["model"], X, progress=progress)

        def views() -> None:
            if len(self.cohort["views"]) > 1 and name not in BASELINES:
                options = {"cause": self.cause, "sample_weight": weights, "random_state": seed}
                options["groups"] = self._run["groups"]
                found["importance"] = sksurvomics.view_importance(
                    preset, X, y, cv, n_jobs=n_jobs, progress=progress, **options
                )

        for step in features, views:
            try:
                step()
            except Exception as error:
                note = f"The {step.__name__} of {name} could not be explained. {error}"
                found["notes"].append(note)
                warnings.warn(note, stacklevel=2)
        return found

    @property
    def omics_information(self) -> str:
        """What the test of all omics found."""
        if self.added_value.empty:
            return "not tested" if self.added_value.attrs["why_not"] else "no omics"
        pvalue = self.added_value.pvalue["all"]
        if pvalue < ALPHA:
            return "shown"
        is_few = self.cohort["n_events"] < _FEW_EVENTS or np.isnan(pvalue)
        return "too few events" if is_few else "not shown"

    @property
    def median_follow_up(self) -> float:
        """By reverse Kaplan–Meier, of all patients."""
        return median_follow_up(self._everyone.outcome)

    @property
    def detectable_gain(self) -> float:
        """The gain in C over clinical data that a study like this has an 80% chance of showing."""
        gain = self.scores_of(self.leader or "").get((f"delta_vs_{CLINICAL}", None), Score())
        error = (gain.ci_upper - gain.ci_lower) / 2 / ndtri((1 + self.confidence_level) / 2)
        return float(error * (ndtri(1 - ALPHA / 2) + ndtri(POWER)))

    @property
    def decision_curves(self) -> pd.DataFrame:
        """The net benefit of the leader and of the clinical baseline."""
        found = self.assessments.get(self.featured or "")
        return stacked(found.decision_curves if found else {}, "model")

    @property
    def reclassification(self) -> pd.DataFrame:
        """Who changes risk group from each reference to the leader."""
        return self.assessments[self.leader].reclassification if self.leader else pd.DataFrame()

    @cached_property
    def horizon_scores(self) -> pd.DataFrame:
        """A row per model and horizon."""
        names, rows = [measure.name for measure in MEASURES if measure.at_horizons], []
        for model, assessment in self.assessments.items():
            scores = self.scores_of(model)
            for time, row in assessment.at_horizons.iterrows():
                values = [scores[name, time].estimate for name in names]
                rows.append([model, time, self.time_unit, *values, row.predicted, row.observed])
        curves = [f"{kind}_{self._everyone.curve_name}" for kind in ("predicted", "observed")]
        return pd.DataFrame(rows, columns=["model", "horizon", "time_unit", *names, *curves])

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per model, fold and held-out patient."""
        rows, values = [], [np.zeros((0, 1 + len(self.horizons)))]
        fits = [fit for fit in self._shown_fits() if fit.get("risk") is not None]
        for fit in fits:
            curves = fit.get(self._everyone.curve_name)
            blank = np.full((len(fit["test"]), len(self.horizons)), np.nan)
            values.append(np.column_stack([fit["risk"], blank if curves is None else curves]))
            rows += fit["test"]
        places = pd.DataFrame(fits, columns=["model", "repeat", "fold"])
        parts = [
            places.loc[places.index.repeat([len(fit["test"]) for fit in fits])],
            self._everyone.table().iloc[rows],
            pd.DataFrame(np.concatenate(values), columns=["risk", *self.horizons], dtype=float),
        ]
        table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        return table if self.time_unit is None else table.assign(time_unit=self.time_unit)

    def _state(self, model: str) -> Json:
        fits = self._fits[model]
        errors = [fit["error"] for fit in fits if fit["error"] is not None]
        status = "ok" if len(fits) == self.design["n_folds"] else "incomplete"
        return {
            "n_folds": len(fits) - len(errors),
            "status": "failed" if errors else status,
            "error": next(iter(errors), None),
        }

    def _summary(self, finished: list[str]) -> pd.DataFrame:
        names = list(self._flatten(self.record.scores(None, self._rivals)))
        index = pd.Index(list(self._fits), name="model")
        table = pd.DataFrame(map(self._flat, finished), finished, names, dtype=float).reindex(index)
        is_candidate = ~index.isin(self._rivals)
        for name in (name for name in names if name.startswith("p_") and "vs_" in name):
            table.loc[is_candidate, name] = holm(table.loc[is_candidate, name])
        fits = [item for held in self.record.pooled_sets for item in held.predictions.items()]
        means = pd.DataFrame([found.scores for _, found in fits], [n for n, _ in fits], _OF_FITS)
        means = means.astype(float).groupby(level=0).mean().reindex(index)
        uses_omics = (means.loss_if_omics_shuffled > 0) & (self.omics_information == "shown")
        first = names[: names.index(f"p_vs_{BASELINES[-1]}") + 1]
        others = sorted(names[len(first) :], key=lambda name: name.endswith(("_lower", "_upper")))
        summary = table[first].assign(gain_established=beats_baselines(table) & uses_omics)
        pvalue = np.where(index.isin(finished), self.added_value.pvalue.get("all", np.nan), np.nan)
        return summary.join([table[others], means]).assign(p_added_value=pvalue)

    def _pairwise(self, finished: list[str]) -> pd.DataFrame:
        record, pairs, rows = self.record, list(combinations(finished, 2)), []
        c_index = {name: record.score(name).estimate for name in finished}
        for a, b in pairs:
            gain = record.gain(a, b)
            rows.append((a, b, c_index[a], c_index[b], *gain[:3], gain.p_value))
        table = pairwise_table(rows, ["delta_lower", "delta_upper", "p_value"])
        if self.design["kind"] == SINGLE_SPLIT:
            (held,), count = record.sets, self.design["n_resamples"]
            pvalues = [held.permutation_pvalue(a, b, count) for a, b in pairs]
            table.insert(table.shape[1] - 2, "permutation_p_value", np.array(pvalues))
        return table

    def _shown_fits(self) -> list[Json]:
        """Return the fits of the models that are shown, each with what is known of its fold."""
        folds = {(fold["repeat"], fold["fold"]): fold for fold in self._run["folds"]}
        fits = [fit for name in self.models for fit in self._fits[name]]
        return [fit | folds[fit["repeat"], fit["fold"]] for fit in fits]

    def _scores(self) -> pd.DataFrame:
        rows = [f | {"n_test": len(f["test"])} | f.get("scores", {}) for f in self._shown_fits()]
        numbers = ["c_index", "train_c_index", "uno_c_index", "integrated_brier", "fit_time"]
        columns = ["model", "repeat", "fold", "n_train", "n_test", *numbers, "error"]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(numbers, float))

    def _cohort_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        pooled_names = [held.cohort for held in self.record.pooled_sets]
        rows = [
            {"model": model, "cohort": held.cohort, **held.sizes()}
            | {"is_pooled": held.cohort in pooled_names, **self._flat(model, held.cohort)}
            for model in self.estimates.model.unique()
            for held in self.record.cohorts
        ]
        if not rows:
            return pd.DataFrame(columns=["model"]), pd.DataFrame(columns=["model"])
        pooled = self.estimates[self.estimates.cohort.isna() & (self.estimates.n_cohorts > 0)]
        pooled = pooled.rename(columns={"measure": "score"})[["model", "score", "horizon", *POOLED]]
        return pd.DataFrame(rows), pooled.astype({"n_cohorts": int}).reset_index(drop=True)


def beats_baselines(summary: pd.DataFrame) -> pd.Series:
    """Say of each model whether its C is significantly above that of every baseline."""
    baselines = [name for name in BASELINES if name in summary.index]
    beats = pd.Series(~summary.index.isin(BASELINES) & bool(baselines), summary.index)
    for name in baselines:
        beats &= (summary[f"delta_vs_{name}"] > 0) & (summary[f"p_vs_{name}"] < ALPHA)
    return beats


def _tested(rows: Json, kind: str) -> pd.DataFrame:
    """Return the stored tests of views or gene sets, as ``added_value`` gave them."""
    columns = ["statistic", "pvalue", "pvalue_adjusted", "n_features"]
    table = pd.DataFrame(rows.values(), pd.Index(list(rows), name=kind), columns, dtype=float)
    return table.astype({"n_features": int})


def _epochs(place: Json, step: str, history: Json) -> pd.DataFrame:
    """Return a row for each epoch of one neural step in one fold."""
    terms = {term: pd.to_numeric(values) for term, values in history["epochs"].items()}
    marks = {key: history[key] for key in ("best_epoch", "burn_in")}
    return pd.DataFrame(place | {"step": step} | marks | terms)
