"""The result of ``compare``."""

import os
from typing import Any

import pandas as pd

import sksurvomics
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import make_outcome
from sksurvomics.evaluation._folder import RunFolder
from sksurvomics.evaluation._tables import (
    BASELINES,
    Json,
    history_table,
    prediction_table,
    score_table,
    summarise,
)


class Comparison:
    """Models evaluated on shared folds. Get one from :func:`compare` or :meth:`load`.

    Attributes
    ----------
    summary : DataFrame
        A row per model, best first. ``c_index``, ``ci_lower`` and ``ci_upper`` are the held-out
        Harrell's C. For each baseline, as for ``clinical``: ``delta_vs_clinical``, its
        ``_lower`` and ``_upper`` bounds, and the Holm-adjusted ``p_vs_clinical``.
        ``gain_established`` says whether the model beats every baseline. Then the means
        ``train_c_index``, ``uno_c_index``, ``integrated_brier`` and ``fit_time`` (seconds), and
        ``n_folds``, ``status`` and ``error``. A model that lacks a fold has no scores.
    pairwise : DataFrame
        A test of each pair of models, with Benjamini–Hochberg's adjustment.
    scores : DataFrame
        A row per model and fold.
    failures : DataFrame
        ``model``, ``repeat``, ``fold`` and ``error`` of each fit that failed.
    predictions : DataFrame
        A row per model, fold and held-out patient, with the outcome, the risk, and survival at
        the horizons. Risks from different folds are on different scales: see :meth:`held_out`.
    horizons : dict
        The survival columns of ``predictions``, and the time of each.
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
    endpoint : str
        The label of the outcome.
    y, patients
        The outcomes and the IDs of all patients.
    cohort, design, versions : dict
        Sizes and coverage of the data; folds, settings and the seed; package versions.
    """

    def __init__(self, run: Json, models: Json, records: list[Json]):
        self.endpoint: str = run["endpoint"]
        self.cohort, self.design, self.versions = run["cohort"], run["design"], run["versions"]
        self.y, self.patients = make_outcome(run["event"], run["time"]), pd.Index(run["patients"])
        self.horizons = {f"survival_{time:.12g}": time for time in run["horizons"]}
        self.models = models
        self.baselines = [name for name in BASELINES if name in models]

        results: dict[str, list[Json]] = {name: [] for name in models}
        for record in sorted(records, key=lambda record: (record["repeat"], record["fold"])):
            results[record["model"]].append(record)
        records = [record for folds in results.values() for record in folds]
        self.summary, self.pairwise = summarise(run, results)
        self.scores = score_table(run, records)
        failed = self.scores[self.scores.error.notna()]
        self.failures = failed[["model", "repeat", "fold", "error"]].reset_index(drop=True)
        self.predictions = prediction_table(run, records, list(self.horizons))
        ranked = self.summary.index[self.summary.status == "ok"]
        self.leader: str | None = next((name for name in ranked if name not in BASELINES), None)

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
            Indexed by patient: the outcome, any stratum, ``risk_percentile`` (from 0 to 1, within
            the patient's fold and stratum) and survival at the horizons, averaged over repeats.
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
        patients = rows.groupby(["patient", "time", "event", *stratum], sort=False, dropna=False)
        table = patients[["risk_percentile", *self.horizons]].mean().reset_index()
        position = self.patients.unique().get_indexer(table.patient)
        return table.iloc[position.argsort(kind="stable")].set_index("patient")

    def verdict(self) -> str:
        """Return the answer in plain words: which model leads, and whether it has a gain."""
        return sksurvomics.report.verdict(self)

    def methods(self) -> str:
        """Return a paragraph on the design and the statistics, with versions and the seed."""
        return sksurvomics.report.methods(self)

    def to_html(self, path: str | os.PathLike[str], **options: Any) -> Any:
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
