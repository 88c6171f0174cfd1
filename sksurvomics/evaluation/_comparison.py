"""The result of ``compare``."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

import sksurvomics
from sksurvomics.core.messages import listing
from sksurvomics.evaluation._clinical_tables import characteristics_of, ratios_of
from sksurvomics.evaluation._fingerprint import Json
from sksurvomics.evaluation._folder import RunFolder
from sksurvomics.evaluation._information import information_found, information_table, tested_rows
from sksurvomics.evaluation._summary import summarise
from sksurvomics.evaluation._tables import (
    BASELINES,
    curve_name,
    history_table,
    prediction_table,
    score_table,
    stored_outcome,
)


class Comparison:
    """Models evaluated on shared folds. Get one from :func:`compare` or :meth:`load`.

    Attributes
    ----------
    summary : DataFrame
        A row per model, best first. ``c_index``, ``ci_lower`` and ``ci_upper`` are the held-out
        Harrell's C. For each baseline, as for ``clinical``: ``delta_vs_clinical``, its
        ``_lower`` and ``_upper`` bounds, and the Holm-adjusted ``p_vs_clinical``.
        ``gain_established`` says that the omics holds information, and that the model uses it and
        beats every baseline. Then the means over folds: ``train_c_index``, ``uno_c_index``,
        ``integrated_brier``, ``fit_time`` (seconds), the AUC and Brier score at each horizon, as
        in ``auc_5_years``, and ``loss_if_omics_shuffled`` (in C). ``p_added_value`` repeats the
        test of all omics. Last come ``n_folds``, ``status`` and ``error``. A model that lacks a
        fold has no scores.
    added_value : DataFrame
        The result of :func:`added_value` on all patients. It is empty if the test was not run.
    gene_sets : DataFrame
        The same test of each gene set, if any were given.
    characteristics : DataFrame
        The patients' clinical columns: counts or quartiles, and missing values.
    hazard_ratios : DataFrame
        Of the leader's held-out risk and, in one Cox model, of the clinical columns and the part
        of that risk that they do not explain.
    omics_information : str
        What that test found: ``"shown"``, ``"not shown"``, ``"too few events"``, ``"no omics"``
        or ``"not tested"``.
    horizon_scores : DataFrame
        A row per model and horizon: ``auc``, ``brier``, and the mean ``predicted_survival`` beside
        the ``observed_survival``. For a competing cause, the last two are incidences.
    pairwise : DataFrame
        A test of each pair of models, with Benjamini–Hochberg's adjustment.
    by_cohort, pooled : DataFrame
        If one cohort was left out at a time: each model's C and gain over the clinical baseline
        in each cohort; and their random-effects means, which ``summary`` repeats, with a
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
    best_params : dict of str to DataFrame
        For each search, the parameters that it chose in each fold.
    models : dict
        Each model's class and parameters, seeds included.
    baselines : list of str
        Those of ``"clinical"`` and ``"availability"`` that were run.
    leader : str or None
        The model with the highest C, baselines aside.
    n_tried : int
        The number of models that the p-values are adjusted for. It counts those that earlier calls
        put in the same output folder.
    endpoint, time_unit, cause
        The label of the outcome, the unit of every time if it is known, and the cause that was
        scored if causes compete.
    y, patients
        The outcomes and the IDs of all patients.
    cohort, design, versions : dict
        Sizes and coverage of the data; folds, settings and the seed; package versions.
    """

    def __init__(
        self, run: Json, models: Json, records: list[Json], only: Collection[str] | None = None
    ):
        self.endpoint: str = run["endpoint"]
        self.cohort, self.design, self.versions = run["cohort"], run["design"], run["versions"]
        self.time_unit, self.cause = self.design["time_unit"], self.design["cause"]
        self.y, self.patients = stored_outcome(run).to_array(), pd.Index(run["patients"])
        self.horizons = {f"{curve_name(run)}_{time:.12g}": time for time in run["horizons"]}
        self.added_value, self.omics_information = information_table(run), information_found(run)
        self.baselines = [name for name in BASELINES if name in models]
        self.n_tried = len(models) - len(self.baselines)

        results: dict[str, list[Json]] = {name: [] for name in models}
        for record in sorted(records, key=lambda record: (record["repeat"], record["fold"])):
            results[record["model"]].append(record)
        summary, pairs, *tables = summarise(run, results)
        # The tests allow for every model that was tried, also where only some are shown.
        shown = [name for name in models if only is None or name in (*only, *BASELINES)]
        self.models = {name: models[name] for name in shown}
        results = {name: results[name] for name in shown}
        self.summary = summary[summary.index.isin(shown)].copy()
        self.pairwise = pairs[pairs.method_a.isin(shown) & pairs.method_b.isin(shown)]
        self.pairwise = self.pairwise.reset_index(drop=True)
        self.horizon_scores, self.by_cohort, self.pooled = (
            table[table.model.isin(shown)].reset_index(drop=True) for table in tables
        )

        records = [record for folds in results.values() for record in folds]
        self.scores = score_table(run, records)
        failed = self.scores[self.scores.error.notna()]
        self.failures = failed[["model", "repeat", "fold", "error"]].reset_index(drop=True)
        self.predictions = prediction_table(run, records, list(self.horizons))
        ranked = self.summary.index[self.summary.c_index.notna()]
        self.leader: str | None = next((name for name in ranked if name not in BASELINES), None)
        self.characteristics = characteristics_of(run)
        self.gene_sets = tested_rows(run["gene_sets"], "set")
        self.hazard_ratios = ratios_of(run, self.leader or next(iter(ranked), None))

        self.histories: dict[str, pd.DataFrame] = {}
        self.best_params: dict[str, pd.DataFrame] = {}
        for name, folds in results.items():
            if len(history := history_table(folds)):
                self.histories[name] = history
            if searched := [fold for fold in folds if fold.get("best_params")]:
                self.best_params[name] = pd.DataFrame(
                    [
                        {"repeat": f["repeat"], "fold": f["fold"], **f["best_params"]}
                        for f in searched
                    ]
                )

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
        known = ["patient", "time", "event", "entry", "weight", "stratum"]
        patients = rows.groupby([name for name in known if name in rows], sort=False, dropna=False)
        table = patients[["risk_percentile", *self.horizons]].mean().reset_index()
        position = self.patients.unique().get_indexer(table.patient)
        return table.iloc[position.argsort(kind="stable")].set_index("patient")

    def verdict(self) -> str:
        """Return the answer in plain words: whether omics holds information, and what it gains."""
        return sksurvomics.report.verdict(self)

    def methods(self) -> str:
        """Return paragraphs on the design, the models and the statistics, with the versions."""
        return sksurvomics.report.methods(self)

    def to_html(self, path: str | os.PathLike[str], **options: Any) -> Path:
        """Write a self-contained report; see :func:`sksurvomics.report.write_report`.

        Parameters
        ----------
        path : path
            The file to write.
        **options
            Passed to ``write_report``.
        """
        return sksurvomics.report.write_report(self, path, **options)

    def __repr__(self) -> str:
        return sksurvomics.report.as_text(self)

    def _repr_html_(self) -> str:
        return sksurvomics.report.as_html(self)
