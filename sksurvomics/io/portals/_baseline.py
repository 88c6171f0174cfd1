"""The portals' clinical columns that are known at baseline; all others may be outcomes."""

import re
from collections.abc import Collection

import pandas as pd

from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.io.tables import (
    Endpoint,
    NumberFormat,
    Records,
    barred_columns,
    categories,
    typed_columns,
)

# Each covariate's columns, in order of preference.
_NUMBERS = {
    "age": "age age_at_diagnosis age_at_initial_pathologic_diagnosis age_at_index diagnosis_age "
    "age_at_dx age_at_seq_report age_at_sequencing",
    "tumor_size": "tumor_size",
    "positive_nodes": "lymph_nodes_examined_positive number_of_lymphnodes_positive_by_he",
    "gleason_score": "gleason_score",
    "pdl1_score": "pdl1_score",
}
_CATEGORIES = {
    "sex": "sex gender",
    "stage": "ajcc_pathologic_tumor_stage ajcc_pathologic_stage pathologic_stage tumor_stage "
    "stage stage_at_diagnosis clinical_stage figo_stage iss_stage",
    "grade": "grade tumor_grade neoplasm_histologic_grade histological_grade",
    "cancer_type": "cancer_type_acronym cancer_type_abbreviation cancer_type type",
    "histology": "histology histological_type histological_diagnosis histological_subtype "
    "cancer_type_detailed primary_diagnosis",
    "subtype": "subtype",
    "smoker": "smoker smoking_status smoking_history",
    "er_status": "er_status er_status_by_ihc breast_carcinoma_estrogen_receptor_status",
    "pr_status": "pr_status pr_status_by_ihc breast_carcinoma_progesterone_receptor_status",
    "her2_status": "her2_status",
}
# Xena's GDC tables add where a column came from, as in 'gender.demographic'.
_ORIGIN = re.compile(r"\.(demographic|diagnoses|exposures|samples)$")
_STAGE = re.compile(r"(?:stage )?(IV|I{1,3}|[0-4])(?:\.0|[A-D][1-3]?i*)?", re.I)
_ROMAN = {"1": "I", "2": "II", "3": "III", "4": "IV"}
_OLDEST = 125  # a higher age is a code for "unknown", such as 999


def baseline_covariates(
    records: Records, endpoints: dict[str, Endpoint], expected: Collection[str] = ()
) -> pd.DataFrame:
    """Return the known baseline covariates under common names, and any that the user named."""
    table, names = records.table, records.cells.columns
    outcome = barred_columns(records, endpoints, endpoints.values())
    offered = {name_key(_ORIGIN.sub("", name)): name for name in reversed(names)}
    columns: dict[str, pd.Series] = {}
    used = []
    for covariate, aliases in (_NUMBERS | _CATEGORIES).items():
        for name in (offered[alias] for alias in aliases.split() if alias in offered):
            values = _values(records, name, covariate)
            if values.isna().all() or (covariate in columns and covariate != "stage"):
                continue
            # Where there is no pathological stage, the clinical one stands in.
            columns[covariate] = columns.get(covariate, values).where(pd.notna, values)
            used.append(name)
    named = {name_key(name) for name in (*table.reading.covariates, *expected)} - set(columns)
    extra = [name for name in names if name_key(name) in named and name not in outcome]
    table.note("read", f"the covariates {listing([*used, *extra], 30) or 'are none'}.")
    if rest := [name for name in names if name not in (*used, *extra, *outcome, "PATIENT_ID")]:
        table.note(
            "skipped",
            f"{listing(rest, 30)}: not known to be baseline. To keep one, name it in covariates=.",
        )
    return pd.DataFrame(columns, records.cells.index).join(typed_columns(records, extra))


def _values(records: Records, name: str, covariate: str) -> pd.Series:
    cells = records.column(name)
    if covariate in _NUMBERS:
        capped = Records(records.table, cells.str.strip("<>=+ ").to_frame(), records.lines)
        values, bad = capped.numbers(name, NumberFormat())
        if len(bad):
            records.table.note("skipped", f"{listing(bad.unique(), 3)} in {name!r}: not numbers.")
        if covariate == "age":
            if values.dropna().gt(_OLDEST).mean() > 0.5:  # the GDC gives it in days
                values = values / 365.25
            values = values.where(values.between(0, _OLDEST))
        return values
    if covariate == "sex":
        cells = cells.str.lower().replace({"f": "female", "m": "male"})
    elif covariate == "stage":
        cells = cells.map(
            lambda cell: match[1].upper() if (match := _STAGE.fullmatch(cell)) else ""
        ).replace(_ROMAN)
    elif covariate == "grade":
        cells = cells.mask(cells.str.upper() == "GX", "")
    return categories(cells)
