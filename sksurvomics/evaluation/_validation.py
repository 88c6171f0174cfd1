"""The result of ``validate``."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

import sksurvomics
from sksurvomics.core.output import write_json
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation._folder import read_stored
from sksurvomics.evaluation._migrations import FORMAT_VERSION
from sksurvomics.evaluation._patients import patient_flow
from sksurvomics.evaluation._record import (
    HeldOutSet,
    Json,
    Prediction,
    Settings,
    table_from_json,
    table_to_json,
)
from sksurvomics.evaluation._result import (
    POOLED,
    Assessment,
    Result,
    by_cohort,
    median_follow_up,
    stacked,
)
from sksurvomics.evaluation._scoring import Record
from sksurvomics.metrics import MetricEstimate

#: The names in the record, besides ``"clinical"``; the second is fitted to the new patients.
MODEL, FITTED_HERE = "model", "clinical, fitted here"

_LABELS = {MODEL: "Model", CLINICAL: "Clinical model", FITTED_HERE: "Clinical, fitted here"}
_RISK_GROUPS = ["Low", "Middle", "High"]
_FILE = "validation.json"


@dataclass
class Study:
    """What was validated. ``training`` holds the sizes of a cohort that it was fitted on here."""

    endpoint: str
    cause_name: str | None
    models: Json  # the parameters of the model, and of any clinical one
    signature: list[str]
    training: Json | None
    is_checked: bool  # whether the training patients were searched for the new ones
    same_case_mix: bool
    versions: dict[str, str]


@dataclass
class CohortFacts:
    """What is known of a model in one cohort, beyond its predictions."""

    endpoint: str | None
    meant_for: str | None  # the model's endpoint, if it is another
    dropped: dict[str, int]
    lacking: dict[str, int]  # the patients without each of the model's views
    cutoffs: list[float]  # of the training patients, if the model holds them
    is_seen: bool  # whether the model seems to have been trained on these patients
    lost_omics: bool  # whether the cohort has none of the model's omics features
    recentred: bool
    signal_left: float | None
    why_no_probabilities: str | None
    notes: list[str]
    tables: dict[str, pd.DataFrame]


class ValidatedCohort(Assessment):
    """One cohort of a validation, with its risk groups and tables."""

    def __init__(self, held: HeldOutSet, facts: CohortFacts):
        super().__init__(held, MODEL, (CLINICAL, FITTED_HERE), _LABELS)
        self.facts, risk = facts, held.predictions[MODEL].risk
        self.cutoffs = np.array(facts.cutoffs or np.quantile(risk, [1 / 3, 2 / 3]))
        # Patients whose risk is the cut-off itself stay below it, whatever the rounding.
        codes = np.searchsorted(self.cutoffs + 1e-6, risk)
        self.groups = pd.Categorical.from_codes(codes, _RISK_GROUPS, ordered=True)
        self.median_follow_up = median_follow_up(held.outcome)
        self.tables = facts.tables | {
            "patients": patient_flow(held.outcome.n_patients(), facts.dropped),
            "predictions": self._predictions(),
            "risk_groups": self.risk_groups(self.groups),
            "hazard_ratios": held.ratios[MODEL],
            "decision_curves": stacked(self.decision_curves, "model"),
        }

    def notes(self) -> list[str]:
        """Return what was adapted, assumed or left out."""
        held, facts, notes = self.held, self.facts, list(self.facts.notes)
        if facts.meant_for:
            notes.append(
                f"The model was trained on the endpoint {facts.meant_for!r}, and is scored on "
                f"{facts.endpoint!r}. Its probabilities are not meant for that one."
            )
        if not all(held.usable):
            times = held.settings.horizons[~np.array(held.usable)]
            names = ", ".join(describe_time(time, held.outcome.time_unit) for time in times)
            notes.append(
                f"Nothing is scored at {names}, for want of events before then or of patients "
                "followed for longer."
            )
        if not facts.cutoffs:
            notes.append(
                "The model holds no cut-offs from its training patients, so the risk groups are "
                "thirds of the new patients."
            )
        return [*notes, *filter(None, [facts.why_no_probabilities])]

    def _predictions(self) -> pd.DataFrame:
        held, found = self.held, self.held.predictions[MODEL]
        table = held.table().set_index("patient").rename_axis("patient_id")
        table.insert(0, "event", table.pop("event"))
        table["risk"], table["risk_group"] = found.risk, self.groups
        if self.held.curve_name == "incidence" and found.log_hazard is not None:
            table["log_hazard"] = found.log_hazard
        if CLINICAL in held.predictions:
            table["clinical_risk"] = held.predictions[CLINICAL].risk
        if found.curves is not None:
            table[[f"{held.curve_name}_{time:.12g}" for time in held.settings.horizons]] = (
                found.curves
            )
        return table


class Validation(Result):
    """A model's scores on new patients. Get one from :func:`validate` or :meth:`load`.

    With several cohorts, the tables gain ``cohort`` as their first level or column.

    Attributes
    ----------
    summary : Series
        ``c_index``, ``ci_lower`` and ``ci_upper`` are Harrell's C. Each other measure has its
        ``_lower`` and ``_upper`` bound: ``uno_c_index``, ``integrated_brier`` and Cox's
        ``calibration_slope``; per standard deviation, the risk's ``hazard_ratio``, its
        ``adjusted_hazard_ratio``, the ``omics_hazard_ratio`` of its omics part and the
        ``residual_hazard_ratio`` of what the clinical columns do not explain; and at each horizon,
        as in ``auc_5_years``, ``auc``, ``brier``, ``observed_over_expected`` and
        ``calibration_slope_at``. One that cannot be had is NaN.
        With a clinical model there are ``clinical_c_index``, ``delta_vs_clinical`` and
        ``p_vs_clinical``. Last come ``n_patients``, ``n_events``, ``median_follow_up`` and the
        share of the model's ``signal_left``. For several cohorts the measures are pooled, with
        ``prediction_lower`` and ``prediction_upper`` for the C of a further cohort, and
        ``i_squared``.
    estimates : DataFrame
        A row per ``model``, ``cohort``, ``measure`` and ``horizon``, from which the other tables
        of scores are taken. Rows with no cohort are for all patients.
    record : Record
        The held-out predictions, and the outcomes that they are held against.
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
        As given or as fitted, before any adaptation. The second may be None; neither is saved.
    times : list of float
        The horizons, in ``time_unit``.
    endpoint, time_unit, cause, given, confidence_level, versions
        What was scored, and how.
    """

    def __init__(
        self,
        record: Record,
        study: Study,
        facts: list[CohortFacts],
        model: BaseEstimator | None = None,
        clinical_model: BaseEstimator | None = None,
    ):
        has_rival = any(CLINICAL in held.predictions for held in record.sets)
        rivals = {MODEL: [CLINICAL], CLINICAL: None} if has_rival else {MODEL: ()}
        super().__init__(record, rivals, study.endpoint, study.cause_name, study.versions)
        self.study, self.model, self.clinical_model = study, model, clinical_model
        self.times = record.sets[0].settings.horizons.tolist()
        pairs = zip(record.sets, facts, strict=True)
        self.parts = {str(held.cohort): ValidatedCohort(held, own) for held, own in pairs}
        several, parts = len(self.parts) > 1, self.parts.values()

        def joined(name: str) -> pd.DataFrame:
            return by_cohort({c: p.tables.get(name, pd.DataFrame()) for c, p in self.parts.items()})

        self.patients, self.characteristics = joined("patients"), joined("characteristics")
        self.risk_groups, self.subgroups = joined("risk_groups"), joined("subgroups")
        self.hazard_ratios, self.decision_curves = (
            joined("hazard_ratios"),
            joined("decision_curves"),
        )
        self.gene_sets, self.gene_set_effects = joined("gene_sets"), joined("gene_set_effects")
        self.predictions = joined("predictions").reset_index(["cohort"] if several else [])
        diagnoses = {name: part.tables["diagnosis"] for name, part in self.parts.items()}
        self.diagnosis = pd.concat(diagnoses, names=["cohort", None]).reset_index("cohort")
        self.notes = self._notes()

        table = self.estimates.copy()
        table.loc[table.model == CLINICAL, "measure"] = "clinical_c_index"
        overall = table[table.cohort.isna()].reset_index(drop=True)
        scores = (
            table.dropna(subset="cohort")
            if several
            else overall.assign(cohort=next(iter(self.parts)))
        )
        self.scores = scores[["cohort", "measure", "horizon", *MetricEstimate._fields]]
        self.scores = self.scores.reset_index(drop=True)
        self.pooled = overall[["measure", "horizon", *POOLED]][: None if several else 0]
        rows = [
            self._flatten(self.measures(name if several else None))
            | part.held.sizes()
            | {"median_follow_up": part.median_follow_up, "signal_left": part.facts.signal_left}
            for name, part in self.parts.items()
        ]
        self.by_cohort = pd.DataFrame(rows, pd.Index(list(self.parts), name="cohort"))
        self.by_cohort = self.by_cohort.astype({"signal_left": float})
        self.summary = self.by_cohort.iloc[0].rename(None)
        if several:
            sizes = self.by_cohort[["n_patients", "n_events"]].sum().to_dict()
            spread = overall.iloc[0][
                ["prediction_lower", "prediction_upper", "i_squared"]
            ].to_dict()
            summary = self._flatten(self.measures()) | sizes | spread | {"n_cohorts": len(parts)}
            self.summary = pd.Series(summary)

    def measures(self, cohort: str | None = None) -> dict:
        """Return the model's scores by measure and horizon, with the clinical model's C second."""
        own = self.scores_of(MODEL, cohort)
        first = {("c_index", None): own["c_index", None]}
        for score in self.scores_of(CLINICAL, cohort).values():
            first["clinical_c_index", None] = score
        return first | own

    def findings(self) -> list[Any]:
        """Return what is shown: for each finding a ``code``, an ``answer`` and its ``evidence``."""
        return sksurvomics.report.validation_findings(self)

    def methods(self) -> str:
        """Return paragraphs on the design, the models and the statistics, with the versions."""
        return sksurvomics.report.validation_methods(self)

    def page(self, **options: Any) -> Any:
        """Return the sections that :meth:`to_html` writes and ``print`` shows."""
        return sksurvomics.report.validation_page(self, **options)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write ``validation.json``, for :meth:`load`. It holds the patients' IDs and outcomes.

        Parameters
        ----------
        folder : path
            Only an earlier validation's file is replaced.
        """
        if (path := Path(folder).expanduser() / _FILE).exists():
            read_stored(path)
        cohorts = []
        for name, part in self.parts.items():
            held, tables = part.held, part.facts.tables | {"ratios": part.held.ratios[MODEL]}
            found = {model: p.to_json(held.curve_name) for model, p in held.predictions.items()}
            facts = vars(part.facts) | {"tables": {k: table_to_json(t) for k, t in tables.items()}}
            labels: Json = {"endpoint": held.outcome.endpoint, "time_unit": held.outcome.time_unit}
            labels |= {"name": name, "cause": held.outcome.cause_of_interest}
            cohorts.append(held.to_json() | labels | {"predictions": found, "facts": facts})
        head = {"format_version": FORMAT_VERSION, "settings": self.record.sets[0].settings}
        write_json(path, head | {"study": vars(self.study), "cohorts": cohorts})

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Validation":
        """Reopen a validation. It needs neither the data nor the model.

        Parameters
        ----------
        folder : path
            What :meth:`save` or the command ``validate`` wrote.

        Returns
        -------
        Validation
        """
        stored, sets, facts = read_stored(Path(folder).expanduser() / _FILE), [], []
        horizons, grid, level, seed = stored["settings"]
        settings = Settings(np.array(horizons), np.array(grid), level, seed)
        for cohort in stored["cohorts"]:
            held = HeldOutSet.from_json(cohort, settings, cohort["time_unit"], cohort["cause"])
            tables = {k: table_from_json(t) for k, t in cohort["facts"]["tables"].items()}
            held.cohort, held.ratios = cohort["name"], {MODEL: tables.pop("ratios")}
            for name, found in cohort["predictions"].items():
                held.predictions[name] = Prediction.from_json(found, held.curve_name)
            sets.append(held)
            facts.append(CohortFacts(**cohort["facts"] | {"tables": tables}))
        return cls(Record(sets), Study(**stored["study"]), facts)

    def _notes(self) -> list[str]:
        """Return each note once, after the names of the cohorts that it is about."""
        about: dict[str, list[str]] = {}
        if (training := self.study.training) is not None:
            used = [f"{view} {n:,} of {total:,}" for view, (n, total) in training["views"].items()]
            note = (
                f"The model was fitted on {training['n_patients']:,} patients with "
                f"{training['n_events']:,} events, and on the features that the new patients have "
                f"too: {', '.join(used)}."
            )
            about[note] = list(self.parts)
        for name, part in self.parts.items():
            for note in part.notes():
                about.setdefault(note, []).append(name)
        return [
            note if len(names) == len(self.parts) else f"{', '.join(names)}: {note}"
            for note, names in about.items()
        ]
