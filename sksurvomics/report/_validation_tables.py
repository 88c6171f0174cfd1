"""A validation as tables of text, for its page and for a terminal."""

from collections.abc import Mapping, Sequence

import pandas as pd

from sksurvomics.core.messages import printable
from sksurvomics.core.units import describe_time
from sksurvomics.evaluation import Assessment, Validation
from sksurvomics.report._patients import under_headings
from sksurvomics.report._validation_verdict import cautions, findings, level_text
from sksurvomics.report._wording import (
    cause_text,
    count_text,
    estimate_text,
    score_text,
    sentences,
    wrapped,
)

Estimates = Mapping[tuple[str, float | None], Sequence[float]]

# Each measure's name and format.
_OVERALL = {
    "c_index": ("Harrell's C", ".3f"),
    "clinical_c_index": ("Harrell's C of the clinical model", ".3f"),
    "delta_vs_clinical": ("Gain in C over the clinical model", "+z.3f"),
    "uno_c_index": ("Uno's C", ".3f"),
    "calibration_slope": ("Calibration slope", "z.2f"),
    "hazard_ratio": ("Hazard ratio per SD", ".2f"),
    "adjusted_hazard_ratio": ("Adjusted hazard ratio per SD", ".2f"),
    "omics_hazard_ratio": ("The same, of the omics part", ".2f"),
}
_AT_HORIZONS = {
    "auc": ("AUC", ".3f"),
    "brier": ("Brier score", ".3f"),
    "observed_over_expected": ("Observed / expected", ".2f"),
}


def validation_text(result: Validation) -> str:
    """Return the tables, the notes and the verdict, for a terminal."""
    tables = [overall_table(result, result.estimates), horizon_table(result, result.estimates)]
    if len(result.parts) > 1:
        tables.insert(0, cohort_table(result))
    shown = [t.rename(index=printable).rename_axis(None).to_string() for t in tables if len(t)]
    notes = "\n".join(wrapped(f"- {note}", "  ") for note in result.notes)
    paragraphs = [
        *(sentences(*finding) for finding in findings(result)),
        sentences(*cautions(result)),
    ]
    parts = [
        printable(f"{result.endpoint}: {facts(result)}"),
        *shown,
        notes,
        *map(wrapped, paragraphs),
    ]
    return "\n\n".join(filter(None, parts))


def facts(result: Validation) -> str:
    """Say whom the model was validated on."""
    parts, summary = list(result.parts.values()), result.summary
    text = f"{summary.n_patients:,.0f} new patients, {count_text(int(summary.n_events), 'event')}"
    if result.cause is not None:
        text += f" of {cause_text(result.cause, parts[0].cohort.cause_name)}"
    text += f", in {len(parts)} cohorts" * (len(parts) > 1)
    text += ", delayed entry" * any(part.outcome.entry is not None for part in parts)
    return text + ", scored within strata" * any(part.outcome.strata.any() for part in parts)


def overall_table(result: Validation, estimates: Estimates) -> pd.DataFrame:
    """Return the measures that have no horizon."""
    rows = {
        name: estimate_text(estimates[measure, None], style)
        for measure, (name, style) in _OVERALL.items()
        if (measure, None) in estimates
    }
    pooled = estimates is result.estimates and len(result.parts) > 1
    heading = f"{'Pooled' if pooled else 'Estimate'} ({level_text(result)} CI)"
    table = pd.Series(rows).rename_axis("Measure").to_frame(heading)
    if pooled:
        counts = result.pooled.set_index("measure").n_cohorts
        table["Cohorts"] = [str(counts[measure]) for measure in _OVERALL if measure in counts]
    return table


def horizon_table(result: Validation, estimates: Estimates) -> pd.DataFrame:
    """Return a row for each horizon, with the measures that could be had."""
    rows = {
        describe_time(time, result.time_unit): {
            name: estimate_text(estimates[measure, time], style)
            for measure, (name, style) in _AT_HORIZONS.items()
            if pd.notna(estimates[measure, time][0])
        }
        for time in result.times
        if ("auc", time) in estimates
    }
    return pd.DataFrame(rows.values(), pd.Index(list(rows), name="Horizon")).fillna("–")


def horizons_of_cohort(result: Validation, part: Assessment) -> pd.DataFrame:
    """Add the Brier score without any model, and the patients still at risk."""
    table = horizon_table(result, part.scores)
    if "Brier score" in table and len(table) == len(part.times):
        table.insert(2, "Brier score, no model", list(map(score_text, part.null_brier)))
    return table.assign(**{"At risk": [f"{n:,.0f}" for n in part.at_risk[: len(table)]]})


def cohort_table(result: Validation) -> pd.DataFrame:
    """Return each cohort's size and main measures."""
    columns = {"c_index": "Harrell's C", "delta_vs_clinical": "Gain over clinical"}
    columns |= {"calibration_slope": "Calibration slope"}
    rows = {
        name: {"Patients": f"{len(part.risk):,}", "Events": f"{part.n_events:,}"}
        | {
            heading: estimate_text(part.scores[measure, None], _OVERALL[measure][1])
            for measure, heading in columns.items()
            if (measure, None) in part.scores
        }
        for name, part in result.parts.items()
    }
    return pd.DataFrame(rows.values(), pd.Index(list(rows), name="Cohort")).fillna("–")


def group_table(part: Assessment) -> pd.DataFrame:
    """Return each risk group's size, and its observed and predicted probability."""
    groups = part.risk_groups
    table = groups[["n_patients", "n_events"]].map("{:,}".format)
    table.columns = ["Patients", "Events"]
    if "observed" in groups:
        observed = groups[["observed", "ci_lower", "ci_upper"]].to_numpy()
        table["Observed"] = [estimate_text(row, ".0%") for row in observed]
    if "predicted" in groups:
        table["Predicted"] = groups.predicted.map("{:.0%}".format)
    return table.rename_axis("Risk")


def subgroup_table(part: Assessment) -> pd.DataFrame:
    """Return Harrell's C in each subgroup, under its variable's name."""
    rows = {
        name: (f"{n_patients:,}", f"{n_events:,}", estimate_text(score, blank="too few events"))
        for name, n_patients, n_events, *score in part.subgroups.itertuples()
    }
    return under_headings(rows, "Subgroup", ["Patients", "Events", "Harrell's C"])
