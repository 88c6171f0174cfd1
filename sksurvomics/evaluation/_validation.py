"""The result of ``validate``."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

import sksurvomics
from sksurvomics.core.messages import listing
from sksurvomics.core.output import write_json, write_table
from sksurvomics.core.training_patients import risk_groups
from sksurvomics.core.units import conversion, describe_time
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation._folder import read_stored
from sksurvomics.evaluation._migrations import FORMAT_VERSION
from sksurvomics.evaluation._patients import patient_flow
from sksurvomics.evaluation._ratios import risk_levels
from sksurvomics.evaluation._record import (
    HeldOutSet,
    Json,
    Prediction,
    Settings,
    table_from_json,
    table_to_json,
)
from sksurvomics.evaluation._reference import REFERENCE
from sksurvomics.evaluation._result import (
    POOLED,
    Assessment,
    Result,
    by_cohort,
    median_follow_up,
    stacked,
)
from sksurvomics.evaluation._scoring import Record
from sksurvomics.io import save_model
from sksurvomics.metrics import MetricEstimate
from sksurvomics.transfer import final_head

#: The names in the record, besides ``"clinical"``; the second is fitted to the new patients.
MODEL, FITTED_HERE = "model", "clinical, fitted here"
RECALIBRATED = "recalibrated"

_LABELS = {MODEL: "Model", CLINICAL: "Clinical model", FITTED_HERE: "Clinical, fitted here"}
_FILE = "validation.json"


@dataclass
class Study:
    """What was validated."""

    endpoint: str
    cause_name: str | None
    models: Json  # the parameters of the model, and of any clinical one
    identifiers: dict[str, str | None]  # likewise, and of the recalibrated model
    signature: list[str]
    cohorts: Json  # this and the next two are what the model holds of its training patients
    recalibrated_on: Json
    characteristics: Json
    views: Json | None  # if it was fitted here, the features that were used, and that there were
    is_checked: bool  # whether the training patients were searched for the new ones
    same_case_mix: bool
    versions: dict[str, str]


@dataclass
class CohortFacts:
    """What is known of a model in one cohort, beyond its predictions."""

    endpoint: str | None
    dropped: dict[str, int]
    meant_for: str | None = None  # the model's endpoint, if it is another
    lacking: dict[str, int] = field(default_factory=dict)  # the patients without each of its views
    cutoffs: list[float] = field(default_factory=list)  # of the training patients, if it holds them
    is_seen: bool = False  # whether the model seems to have been trained on these patients
    lost_omics: bool = False  # whether the cohort has none of the model's omics features
    recentred: bool = False
    signal_left: float | None = None
    why_no_probabilities: str | None = None
    notes: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


class ValidatedCohort(Assessment):
    """One cohort of a validation, with its risk groups and tables."""

    def __init__(self, held: HeldOutSet, model: str, facts: CohortFacts):
        super().__init__(held, model, (CLINICAL, FITTED_HERE), _LABELS)
        self.facts, risk = facts, held.predictions[model].risk
        self.cutoffs = np.array(facts.cutoffs or np.quantile(risk, [1 / 3, 2 / 3]))
        is_model = model == MODEL
        self.groups = risk_groups(risk, self.cutoffs) if is_model else risk_levels(held, model)
        self.median_follow_up = median_follow_up(held.outcome)
        self.tables = defaultdict(pd.DataFrame, facts.tables) | {
            "patients": patient_flow(held.outcome.n_patients(), facts.dropped),
            "predictions": self._predictions(),
            "risk_groups": self.risk_groups(self.groups),
            "hazard_ratios": held.ratios[model],
            "decision_curves": stacked(self.decision_curves, "model"),
            "reclassification": self.reclassification,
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
        if self.model == MODEL and not facts.cutoffs:
            notes.append(
                "The model holds no cut-offs from its training patients, so the risk groups are "
                "thirds of the new patients."
            )
        return [*notes, *filter(None, [facts.why_no_probabilities])]

    def _predictions(self) -> pd.DataFrame:
        held, found = self.held, self.held.predictions[self.model]
        table = held.table().set_index("patient").rename_axis("patient_id")
        table.insert(0, "event", table.pop("event"))
        table["risk"], table["risk_group"] = found.risk, self.groups
        if self.held.curve_name == "incidence" and found.log_hazard is not None:
            table["log_hazard"] = found.log_hazard
        for name in CLINICAL, *held.references:
            if name in held.predictions and name != self.model:
                table[f"{name}_risk"] = held.predictions[name].risk
        if found.curves is not None:
            table[list(held.curve_columns)] = found.curves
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
        ``p_vs_clinical``, and likewise for each reference by its name, and for the first also as
        ``reference``. A reference adds ``delta_auc_vs_reference_5_years``, the same of ``brier``,
        and ``hazard_ratio_vs_reference``, which is the risk's, adjusted for it.
        Last come ``n_patients``, ``n_events``, ``median_follow_up`` and the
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
        The risk alone, and in one Cox model with the new cohort's clinical columns. These also have
        a ``univariable_ratio``, and an ``own_ratio`` that is adjusted only for what the risk holds
        beyond them. With competing causes, ``fine_gray_`` columns are of the cause's incidence.
    subgroups : DataFrame
        In each level: Harrell's C, Cox's slope, and observed over expected events at the horizon of
        ``risk_groups``, which ``p_calibration`` tests. ``p_c_index_differs`` and
        ``p_calibration_differs`` test whether a column's levels differ.
    reclassification : DataFrame
        Like ``risk_groups``, for those in each group of a reference whom the model puts in a lower
        group, the same or a higher one. Its groups are given the sizes of the reference's.
    decision_curves : DataFrame
        :func:`~sksurvomics.net_benefit` of the model, a clinical model and the references.
    patients, characteristics : DataFrame
        How many were read, left out and analysed; their clinical columns, with missing values.
    training_characteristics : DataFrame
        The same of the training patients, as far as the model holds it.
    gene_sets : DataFrame
        :func:`added_value` of each gene set in the new patients, if sets were given.
    diagnosis : DataFrame
        What :func:`diagnose` found in each cohort, before any adaptation.
    notes : list of str
        What was adapted, assumed or left out.
    model, clinical_model, recalibrated : estimator or None
        The first two as given or as fitted, before any adaptation. :meth:`load` leaves all None.
    model_id : str or None
        That of :func:`~sksurvomics.model_id`.
    references : list of str
    times : list of float
        The horizons, in ``time_unit``.
    endpoint, time_unit, cause, given, confidence_level, versions
        What was scored, and how.
    """

    def __init__(
        self, record: Record, study: Study, facts: list[CohortFacts], models: Mapping[str, Any] = {}
    ):
        names = dict.fromkeys(name for held in record.sets for name in held.predictions)
        #: What is validated: the model, or else the first reference.
        self.featured = MODEL if MODEL in names else record.references[0]
        others = names.keys() - {self.featured}
        self.rivals = [name for name in (CLINICAL, *record.references) if name in others]
        rivals: Json = {self.featured: self.rivals}
        rivals |= {name: None if name == CLINICAL else () for name in self.rivals}
        super().__init__(record, rivals, study.endpoint, study.cause_name, study.versions)
        self.study, self.model_id = study, study.identifiers.get(MODEL)
        self.model, self.clinical_model = models.get(MODEL), models.get(CLINICAL)
        self.recalibrated = models.get(RECALIBRATED)
        self.training_characteristics = table_from_json(study.characteristics)
        self.times = record.sets[0].settings.horizons.tolist()
        self.parts = {
            str(held.cohort): ValidatedCohort(held, self.featured, own)
            for held, own in zip(record.sets, facts, strict=True)
        }
        several, first = len(self.parts) > 1, next(iter(self.parts))

        def joined(name: str) -> pd.DataFrame:
            return by_cohort({c: p.tables[name] for c, p in self.parts.items()})

        self.patients, self.characteristics = joined("patients"), joined("characteristics")
        self.risk_groups, self.subgroups = joined("risk_groups"), joined("subgroups")
        self.hazard_ratios = joined("hazard_ratios")
        self.decision_curves = joined("decision_curves")
        self.gene_sets, self.gene_set_effects = joined("gene_sets"), joined("gene_set_effects")
        self.reclassification = joined("reclassification")
        self.predictions = joined("predictions").reset_index(["cohort"] if several else [])
        diagnoses = {name: part.tables["diagnosis"] for name, part in self.parts.items()}
        self.diagnosis = pd.concat(diagnoses, names=["cohort", None]).reset_index("cohort")
        self.notes = self._notes()

        is_own = self.estimates.model == self.featured
        table = self.estimates[is_own | (self.estimates.measure == "c_index")].copy()
        table.loc[~is_own, "measure"] = table.model + "_c_index"
        overall = table[table.cohort.isna()].reset_index(drop=True)
        scores = table.dropna(subset="cohort") if several else table.assign(cohort=first)
        columns = ["cohort", "measure", "horizon", *MetricEstimate._fields]
        self.scores = scores[columns].reset_index(drop=True)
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
            spread = overall.loc[0, ["prediction_lower", "prediction_upper", "i_squared"]]
            summary = self._flatten(self.measures()) | sizes | spread.to_dict()
            self.summary = pd.Series(summary | {"n_cohorts": len(self.parts)})

    def measures(self, cohort: str | None = None) -> dict:
        """Return the model's scores by measure and horizon, with its rivals' C after its own."""
        own = self.scores_of(self.featured, cohort)
        first = {("c_index", None): own["c_index", None]}
        names = {name: name for name in self.rivals}
        if self.references:
            names[REFERENCE] = self.references[0]
        for label, name in names.items():
            first[f"{label}_c_index", None] = self.scores_of(name, cohort)["c_index", None]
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

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write ``validation.json``, for :meth:`load`. It holds the patients' IDs and outcomes.

        A model that was fitted here is saved as ``model.skops``, with any ``formula.csv`` and
        ``calculator.html``. An updated one's three files start with ``recalibrated``.

        Parameters
        ----------
        folder : path
            Only an earlier validation's files are replaced.

        Returns
        -------
        list of Path
            The models, formulas and calculators that were written.
        """
        path = Path(folder).expanduser() / _FILE
        earlier, files = read_stored(path)["files"] if path.exists() else [], {}
        for name, prefix, model in (
            (MODEL, "", self.model if self.study.views else None),
            (RECALIBRATED, f"{RECALIBRATED}_", self.recalibrated),
        ):
            if model is not None:
                files[f"{name}.skops"] = partial(save_model, model)
                files[f"{prefix}formula.csv"] = partial(self._publish, model, write_table)
                calculator = sksurvomics.report.write_calculator
                files[f"{prefix}calculator.html"] = partial(self._publish, model, calculator)
        if foreign := [n for n in files if n not in earlier and path.with_name(n).exists()]:
            raise FileExistsError(
                f"{folder} holds {listing(foreign)}, which no validation wrote. Choose another."
            )
        cohorts = []
        for name, part in self.parts.items():
            held, tables = part.held, part.facts.tables | {"ratios": part.tables["hazard_ratios"]}
            found = {model: p.to_json(held.curve_name) for model, p in held.predictions.items()}
            facts = vars(part.facts) | {"tables": {k: table_to_json(t) for k, t in tables.items()}}
            labels: Json = {"endpoint": held.outcome.endpoint, "time_unit": held.outcome.time_unit}
            labels |= {"name": name, "featured": self.featured}
            labels["cause"] = held.outcome.cause_of_interest
            cohorts.append(held.to_json() | labels | {"predictions": found, "facts": facts})
        head = {"format_version": FORMAT_VERSION, "settings": self.record.sets[0].settings}
        head["files"] = sorted({*earlier, *files})
        write_json(path, head | {"study": vars(self.study), "cohorts": cohorts})
        for name, write in files.items():
            write(path.with_name(name))
        return [file for file in map(path.with_name, files) if file.exists()]

    def _publish(self, model: BaseEstimator, write: Any, path: Path) -> None:
        path.unlink(missing_ok=True)  # it is an earlier model's
        with suppress(ValueError, ImportError):  # not every model has one, and pages need an extra
            factor = conversion(self.time_unit, getattr(final_head(model), "time_unit_", None))
            given = self.given * (factor or 1) if isinstance(self.given, float) else None
            write(sksurvomics.formula(model, given=given), path)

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
            held.cohort, held.ratios = cohort["name"], {cohort["featured"]: tables.pop("ratios")}
            for name, found in cohort["predictions"].items():
                held.predictions[name] = Prediction.from_json(found, held.curve_name)
            sets.append(held)
            facts.append(CohortFacts(**cohort["facts"] | {"tables": tables}))
        return cls(Record(sets), Study(**stored["study"]), facts)

    def _notes(self) -> list[str]:
        """Return each note once, after the names of the cohorts that it is about."""
        about: dict[str, list[str]] = {}
        if (views := self.study.views) is not None:
            used = ", ".join(f"{view} {n:,} of {total:,}" for view, (n, total) in views.items())
            note = f"The model was fitted on the features that any new cohort has too: {used}."
            about[note] = list(self.parts)
        for name, part in self.parts.items():
            for note in part.notes():
                about.setdefault(note, []).append(name)
        return [
            note if len(names) == len(self.parts) else f"{', '.join(names)}: {note}"
            for note, names in sorted(about.items(), key=lambda each: -len(each[1]))
        ]
