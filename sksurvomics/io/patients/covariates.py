"""Clinical columns: which may be features, and whether each is a number or a category."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.leaks import is_follow_up, name_key, outcome_names
from sksurvomics.core.messages import listing
from sksurvomics.core.recoding import plain_name
from sksurvomics.core.tables import ID_COLUMNS, MAX_CODES
from sksurvomics.core.units import DAYS
from sksurvomics.core.views import BLANK_AMONG_NUMBERS, CLINICAL, label
from sksurvomics.io.options import joined_options
from sksurvomics.io.patients.endpoints import TIME_UNIT, find_endpoints, unit_of
from sksurvomics.io.tables.cells import NumberFormat, is_missing, not_a_number
from sksurvomics.io.tables.records import DASHES, Records, categories, filled

# A number, perhaps with a word or sign around it: '58', '>89', 'ca. 58', '58 years'.
_MEASURE = re.compile(
    r"(?:[^\w]*|[a-z.]+ )(\d[\d.,]*)[\d., ]*(?:e[-+]?\d+)?\D*|-?inf(?:inity)?", re.I
)
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.]\d\d(\d\d)?)\b")
_FREE_TEXT = {"note", "comment", "remark", "name"}
_FREE_TEXT |= {f"{whose}_name" for whose in ("patient", "first", "last", "full")}

# The portals' columns that are known at baseline, best first. All others may be outcomes.
_NUMBERS = {
    "age": "age age_at_diagnosis age_at_initial_pathologic_diagnosis age_at_index diagnosis_age "
    "age_at_dx age_at_seq_report age_at_sequencing",
    "tumor_size": "tumor_size tumour_size size",
    "positive_nodes": "lymph_nodes_examined_positive number_of_lymphnodes_positive_by_he "
    "positive_nodes lymph_nodes_positive",
    "gleason_score": "gleason_score",
    "pdl1_score": "pdl1_score",
}
_CATEGORIES = {
    "sex": "sex gender sex_at_birth",
    "stage": "ajcc_pathologic_tumor_stage ajcc_pathologic_stage pathologic_stage tumor_stage "
    "stage stage_at_diagnosis clinical_stage figo_stage iss_stage",
    "grade": "grade tumor_grade tumour_grade neoplasm_histologic_grade histologic_grade "
    "histological_grade",
    "cancer_type": "cancer_type_acronym cancer_type_abbreviation cancer_type type",
    "histology": "histology histological_type histological_diagnosis histological_subtype "
    "cancer_type_detailed primary_diagnosis",
    "subtype": "subtype",
    "smoker": "smoker smoking_status smoking_history smoking",
    "er_status": "er_status er_status_by_ihc er_status_ihc estrogen_receptor_status "
    "oestrogen_receptor_status breast_carcinoma_estrogen_receptor_status er",
    "pr_status": "pr_status pr_status_by_ihc pr_status_ihc progesterone_receptor_status "
    "breast_carcinoma_progesterone_receptor_status pr pgr",
    "her2_status": "her2_status her2",
    "node_status": "node_status lymph_node_status nodal_status",
}
COMMON_NAMES = _NUMBERS | _CATEGORIES
# Studies have their own names for ages and stages.
_OWN_NAMES = {
    "age": "(patient_)?age((_in)?(_(years?|yrs?|y|months|days))?|_(at_)?(diag|dx|initial|first|seq"
    "|surg|oper|resect|biops|sampl|specimen|collect|procure|enrol|baseline|study|consent|random"
    "|treatment_start|start).*)",
    "stage": "((ajcc|uicc|figo|p?tnm|path|pathologic(al)?|tumou?r|disease|overall|final)_)*p?stag"
    r"(e|ing)(_(\d+(th)?|ajcc|uicc|figo|group|at_dx|edition))*|(ajcc|ann_arbor|inss)_(\w+_)?stage",
}
# Xena's GDC tables add where a column came from, as in 'gender.demographic'.
_ORIGINS = ("demographic", "diagnoses", "exposures", "samples")
_STAGE = r"(?i)^(?:p?stage[ _]?)?(IV|I{1,3}|[0-4]|X)(?:\.0|[A-D][1-3]?i*)?$"
_ROMAN = {"1": "I", "2": "II", "3": "III", "4": "IV", "X": ""}
_OLDEST = 125  # a higher age is a code for "unknown", such as 999


def read_covariates(
    tables: Sequence[Records], endpoints: Sequence[str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the clinical view, and the feature that each column's plain name stands for.

    Of a column that several tables have, the first counts.
    """
    frames, features = [pd.DataFrame(index=pd.Index([], dtype=object))], dict[str, str]()
    for records in tables:
        names = _without_outcomes(records, endpoints)
        columns, used = _baseline(records, names) if records.table.reading.portal else ({}, {})
        kept = _chosen(records, [name for name in names if plain_name(name) not in columns], used)
        frames.append(pd.DataFrame(columns | _typed(records, kept), records.cells.index))
        features |= {plain_name(name): covariate for name, covariate in used.items()}
        features |= {name: name for name in frames[-1]}
        read = listing([*used, *kept], 30) or "no covariates"
        records.table.note("read", f"{len(records.cells)} patients; {read}.")
    frame = pd.concat(frames, axis=1)
    return frame.loc[:, ~frame.columns.duplicated()], features


def _without_outcomes(records: Records, endpoints: Sequence[str]) -> list[str]:
    reading, names = records.table.reading, records.cells.columns.unique().tolist()
    outcome = set(outcome_names(names, endpoints, genes=False))
    outcome.update(c for endpoint in find_endpoints(records).values() for c in endpoint.columns)
    outcome.update(records.find(c) or "" for c in (TIME_UNIT, *reading.cause_columns.values()) if c)
    barred = [name for name in names if name in outcome]
    if wrong := [name for name in barred if plain_name(name) in reading.covariates]:
        raise ValueError(f"covariates= names {listing(wrong)}: an outcome is never a feature.")
    if barred:
        records.table.note("skipped", f"{listing(barred, 20)}: an outcome is never a feature.")
    return [name for name in names if name not in outcome]


def _chosen(records: Records, names: Sequence[str], used: Collection[str]) -> list[str]:
    """Return the columns that are asked for, declared or a fitted model's, or else fit for use."""
    reading = records.table.reading
    needed = set(map(name_key, reading.model_features.get(CLINICAL, ())))
    by_reason = defaultdict[str | None, list[str]](list)
    for name in names:
        if plain_name(name) in reading.covariates:
            by_reason[None].append(name)
        elif name not in used:
            is_wanted = plain_name(name) in reading.columns or name_key(name) in needed
            by_reason[None if is_wanted else _objection(records, name)].append(name)
    kept = by_reason.pop(None, [])
    for reason, left_out in by_reason.items():
        records.table.note(
            "skipped" if reading.portal or reason == "blank" else "dropped",
            f"left out {listing(left_out, 30)} as {reason}. To keep one, name it in covariates=.",
        )
    return kept


def _objection(records: Records, name: str) -> str | None:
    """Say why a column should not be a feature unless the user asks for it."""
    if records.table.reading.portal:
        return "not known to be baseline"
    key, cells = name_key(name), records.column(name)
    held = filled(cells)
    if is_follow_up(name):
        return "recorded after baseline, to judge by the name"
    if key in ID_COLUMNS or key.endswith(("_id", "_barcode", "_uuid")) or key == "mrn":
        return "an identifier"
    if all(map(is_missing, cells)):
        return "blank"
    if "date" in key.split("_") or held.head(1000).str.match(_DATE).mean() > 0.5:
        return "a date"
    varied = held.nunique() > max(20, 0.5 * len(cells)) and not _is_measurement(cells)
    return "free text" if varied or key.removesuffix("s") in _FREE_TEXT else None


def _is_measurement(cells: pd.Series) -> bool:
    """Tell a numeric column with a flaw from codes such as stages 1, 2, 3a and 3b."""
    held = filled(cells)
    measures = [match[1] or "" for cell in held if (match := _MEASURE.fullmatch(cell))]
    sizes = set(measures)
    few_rows = len(sizes) > max(len(measures) / 2, 2) and any(len(size) > 1 for size in sizes)
    return len(measures) > len(held) / 2 and (len(sizes) > MAX_CODES or few_rows)


def _typed(records: Records, names: Sequence[str]) -> dict[str, pd.Series]:
    """Return columns as numbers or categories, under lower-case names."""
    reading = records.table.reading
    categorical = [name for name in names if plain_name(name) in reading.categorical]
    number_format = records.number_format([name for name in names if name not in categorical])
    columns, problems, guesses = {}, [], []
    for name in names:
        feature, cells = plain_name(name), records.column(name)
        if feature in columns:
            records.table.fail("the column appears more than once. Keep one.", column=name)
        is_declared = _is_declared(cells, reading.declared(name))
        values, bad = number_format.read(cells)
        if name in categorical:
            values = categories(cells).astype("category")
        elif filled(cells).empty:
            # A few new patients' '-' or 'None' may be a result or a blank: the model knows which.
            labels = cells.replace(DASHES, "-")
            values = labels.where(labels.str.lower().isin(BLANK_AMONG_NUMBERS)).infer_objects()
        elif len(bad) and not _is_measurement(cells):
            values = categories(cells)
        elif len(bad := bad[~is_declared]):
            remedy = f"If the column holds categories, pass categorical=[{name!r}]."
            problems.append(records.describe(f"{not_a_number(bad.iloc[0])} {remedy}", bad))
            guesses.append(_as_blanks(bad) if values.count() else {"categorical": [name]})
        columns[feature] = _with_declared(values, cells, is_declared & values.isna())
    if problems:
        raise reading.ask("\n".join(problems), joined_options(*guesses))
    return columns


def _as_blanks(cells: pd.Series) -> dict[str, Any]:
    return {"columns": {cells.name: {"labels": dict.fromkeys(cells.unique()[:20], "")}}}


def _is_declared(cells: pd.Series, declared: Mapping[str, Any]) -> pd.Series:
    labels = {label(old).casefold() for old in declared.get("labels", ())}
    return cells.isin([cell for cell in cells.unique() if cell.casefold() in labels])


def _with_declared(values: pd.Series, cells: pd.Series, is_declared: pd.Series) -> pd.Series:
    """Leave the cells that the user relabels as the file has them, for ``recode`` to find."""
    return values.astype(object).mask(is_declared, cells) if is_declared.any() else values


def _baseline(
    records: Records, names: Sequence[str]
) -> tuple[dict[str, pd.Series], dict[str, str]]:
    """Return a portal's baseline covariates under common names, and each used column's name."""
    reading, keys = records.table.reading, {}
    for name in sorted(names, key=name_key):
        stem, _, origin = name.rpartition(".")
        if not is_follow_up(name):
            keys[name] = name_key(stem if origin in _ORIGINS else name)
    columns: dict[str, pd.Series] = {}
    used = {}
    for covariate, aliases in COMMON_NAMES.items():
        offered = [name for alias in aliases.split() for name in keys if keys[name] == alias]
        if covariate in _OWN_NAMES:
            offered += [name for name in keys if re.fullmatch(_OWN_NAMES[covariate], keys[name])]
        if any(reading.declared(n).get("rename") == covariate for n in names if n not in offered):
            continue  # the user has chosen another column
        for name in dict.fromkeys(offered):
            # Where there is no pathological stage, the clinical one stands in.
            if covariate in columns and covariate not in ("stage", "sex"):
                break
            cells = records.column(name)
            declared = joined_options(reading.declared(covariate), reading.declared(name))
            values = _portal_values(records, cells, covariate, declared)
            values = _with_declared(values, cells, _is_declared(cells, declared))
            if values.notna().any():
                columns[covariate] = columns.get(covariate, values).where(pd.notna, values)
                used[name] = covariate
    return columns, used


def _portal_values(
    records: Records, cells: pd.Series, covariate: str, declared: Mapping[str, Any]
) -> pd.Series:
    if covariate == "sex":
        cells = cells.str.lower().replace({"f": "female", "m": "male"})
    elif covariate == "stage":
        numerals = cells.str.upper().str.extract(_STAGE)[0].astype(object).replace(_ROMAN)
        # Other labels stay as they are. A column of nothing else is not known to be such a stage.
        cells = numerals.where(numerals.notna(), cells if numerals.count() else "")
    elif covariate == "grade":
        cells = cells.mask(cells.str.upper() == "GX", "")
    if covariate in _CATEGORIES:
        return categories(cells)
    if covariate == "age":  # portals write the highest ages as '>89' or '90+'
        cells = cells.str.replace(r"(?i)^[<>=≥ ]+|\+$| ?(y|yrs?|years?( old)?)$", "", regex=True)
    values, bad = NumberFormat().read(cells)
    if len(bad := bad[~_is_declared(bad, declared)].drop_duplicates()):
        text = f"{listing(bad, 3)} in {cells.name!r}: not numbers, so unknown until relabelled."
        records.table.note("dropped", text, _as_blanks(bad))
    if covariate != "age" or declared.get("factor", 1) != 1:
        return values
    unit = unit_of(cells.name) or "years"
    if unit == "years" and values.median() > _OLDEST:
        if values.quantile(0.9) > 12 * _OLDEST:
            unit = "days"  # as the GDC gives it
        elif "factor" in declared:
            return values
        else:
            text = f"left out {cells.name!r}, which could be in months or days, but not in years."
            records.table.note("dropped", text, {"columns": {cells.name: {"factor": 1 / 12}}})
            return values * np.nan
    values /= DAYS["years"] / DAYS[unit]
    return values.where(values.between(0, _OLDEST))
