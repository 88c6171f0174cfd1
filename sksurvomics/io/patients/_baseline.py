"""The portals' clinical columns that are known at baseline; all others may be outcomes."""

import re
from collections.abc import Iterable

import pandas as pd

from sksurvomics.core.leaks import is_follow_up, name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.units import DAYS
from sksurvomics.io.patients._clinical import asked_for, barred_columns, categories, typed_columns
from sksurvomics.io.patients._endpoints import Endpoint, unit_of
from sksurvomics.io.tables import NumberFormat, Records

# Each covariate's columns, in order of preference. Studies have their own ages and stages.
_NUMBERS = {
    "age": "age age_at_diagnosis age_at_initial_pathologic_diagnosis age_at_index diagnosis_age "
    "age_at_dx age_at_seq_report age_at_sequencing "
    "(patient_)?age(_in)?_(years?|yrs?|y|months|days) "
    "(patient_)?age_(at_)?(diag|dx|initial|first|seq|surg|oper|resect|biops|sampl|specimen|collect"
    "|procure|enrol|baseline|study|consent|random|treatment_start|start).* patient_age",
    "tumor_size": "tumou?r_size size",
    "positive_nodes": "lymph_nodes_examined_positive number_of_lymphnodes_positive_by_he "
    "positive_nodes lymph_nodes_positive",
    "gleason_score": "gleason_score",
    "pdl1_score": "pdl1_score",
}
_CATEGORIES = {
    "sex": "sex gender",
    "stage": "ajcc_pathologic_tumor_stage ajcc_pathologic_stage pathologic_stage tumor_stage "
    "stage stage_at_diagnosis clinical_stage figo_stage iss_stage "
    "((ajcc|uicc|figo|p?tnm|path|pathologic(al)?|tumou?r|disease|overall|final)_)*p?stag(e|ing)"
    r"(_(\d+(th)?|ajcc|uicc|figo|group|at_dx|edition))* (ajcc|ann_arbor|inss)_(\w+_)?stage",
    "grade": "grade tumou?r_grade neoplasm_histologic_grade histologic(al)?_grade",
    "cancer_type": "cancer_type_acronym cancer_type_abbreviation cancer_type type",
    "histology": "histology histological_type histological_diagnosis histological_subtype "
    "cancer_type_detailed primary_diagnosis",
    "subtype": "subtype",
    "smoker": "smoker smoking_status smoking_history smoking",
    "er_status": "er_status er_status_(by_)?ihc (breast_carcinoma_)?o?estrogen_receptor_status er",
    "pr_status": "pr_status pr_status_(by_)?ihc "
    "(breast_carcinoma_)?progesterone_receptor_status pg?r",
    "her2_status": "her2_status her2",
    "node_status": "(lymph_)?node_status nodal_status",
}
# Xena's GDC tables add where a column came from, as in 'gender.demographic'.
_ORIGIN = re.compile(r"\.(demographic|diagnoses|exposures|samples)$")
_STAGE = re.compile(r"(?:p?stage[ _]?)?(IV|I{1,3}|[0-4])(?:\.0|[A-D][1-3]?i*)?", re.I)
_ROMAN = {"1": "I", "2": "II", "3": "III", "4": "IV"}
_OLDEST = 125  # a higher age is a code for "unknown", such as 999


def baseline_covariates(
    records: Records, endpoints: Iterable[str], pairs: Iterable[Endpoint]
) -> pd.DataFrame:
    """Return the known baseline covariates under common names, and any that the user named."""
    table, names = records.table, records.cells.columns.unique()
    outcome = barred_columns(records, endpoints, pairs)
    offered = sorted((name_key(_ORIGIN.sub("", n)), n) for n in names if not is_follow_up(n))
    columns: dict[str, pd.Series] = {}
    used = []
    for covariate, aliases in (_NUMBERS | _CATEGORIES).items():
        for name in (
            n for alias in aliases.split() for key, n in offered if re.fullmatch(alias, key)
        ):
            values = _values(records, name, covariate)
            if (
                name in used
                or values.isna().all()
                or (covariate in columns and covariate != "stage")
            ):
                continue
            # Where there is no pathological stage, the clinical one stands in.
            columns[covariate] = columns.get(covariate, values).where(pd.notna, values)
            used.append(name)
    named = asked_for(table.reading) - set(columns)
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
        # '>89' is 89, and '58 years' is 58.
        cells = cells.str.replace(r"(?i)^[<>=≥ ]+|\+$| ?(y|yrs?|years?( old)?)$", "", regex=True)
        values, bad = NumberFormat().read(cells)
        if len(bad):
            records.table.note("skipped", f"{listing(bad.unique(), 3)} in {name!r}: not numbers.")
        if covariate == "age":
            in_days = values.dropna().gt(_OLDEST).mean() > 0.5  # as the GDC gives it
            values = values / (
                DAYS["years"] / DAYS[unit_of(name) or ("days" if in_days else "years")]
            )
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
