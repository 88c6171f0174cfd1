"""Clinical columns: which may be features, and whether each is a number or a category."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from sksurvomics.core.leaks import is_follow_up, name_key, outcome_names
from sksurvomics.core.messages import listing
from sksurvomics.core.tables import ID_COLUMNS
from sksurvomics.core.views import BLANK_AMONG_NUMBERS, CLINICAL
from sksurvomics.io.patients._endpoints import TIME_UNIT, Endpoint
from sksurvomics.io.tables import NO_NUMBER, Reading, Records, is_missing, not_a_number

# A number, perhaps with a word or sign around it: '58', '>89', 'ca. 58', '58 years'.
_MEASURE = re.compile(r"([^\w]*|[a-z.]+ )\d[\d., ]*(e[-+]?\d+)?\D*|-?inf(inity)?", re.I)
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.]\d\d(\d\d)?)\b")
_DASHES = ["–", "−"]
_MAX_CODES = 10  # a column with more distinct numbers is a measurement


def own_covariates(
    records: Records, endpoints: Iterable[str], pairs: Iterable[Endpoint]
) -> pd.DataFrame:
    """Return the columns of a user's clinical table that are fit to be features."""
    table, named = records.table, asked_for(records.table.reading)
    outcome = barred_columns(records, endpoints, pairs)
    kept = []
    left_out: dict[str, list[str]] = {}
    for name in dict.fromkeys(records.cells.columns):
        if name in outcome:
            continue
        if name_key(name) in named or not (reason := _objection(name, records.column(name))):
            kept.append(name)
        else:
            left_out.setdefault(reason, []).append(name)
    if names := [name for name in records.cells.columns if name in outcome]:
        table.note("skipped", f"{listing(names, 20)}: an outcome is never a feature.")
    for reason, names in left_out.items():
        table.note(
            "skipped" if reason == "blank" else "dropped",
            f"left out {listing(names, 20)} as {reason}. To keep one, name it in covariates=.",
        )
    table.note("read", f"{len(records.cells)} patients; {listing(kept, 20)}.")
    return typed_columns(records, kept)


def asked_for(reading: Reading) -> set[str]:
    """Return the clinical columns that the user named, or that a fitted model needs."""
    return {
        name_key(name) for name in (*reading.covariates, *reading.model_features.get(CLINICAL, ()))
    }


def barred_columns(
    records: Records, endpoints: Iterable[str], pairs: Iterable[Endpoint]
) -> set[str]:
    """Return the columns that hold an outcome, and refuse to take one as a covariate."""
    barred = set(outcome_names(records.cells.columns, endpoints, genes=False))
    barred.update(column for endpoint in pairs for column in endpoint.columns)
    causes = [TIME_UNIT, *records.table.reading.cause_columns.values()]
    barred.update(column for name in causes if name and (column := records.find(name)))
    keys = {name_key(name) for name in barred}
    if wrong := [name for name in records.table.reading.covariates if name_key(name) in keys]:
        raise ValueError(
            f"covariates= names {listing(wrong)}, which is an outcome and so never a feature."
        )
    return barred


def check_named(reading: Reading, columns: Sequence[str]) -> None:
    """Refuse options that name a clinical column which no table has."""
    keys = {name_key(column) for column in columns}
    for option in "covariates", "categorical":
        if unknown := [name for name in getattr(reading, option) if name_key(name) not in keys]:
            raise ValueError(
                f"{option}= names the unknown column {listing(unknown)}. "
                f"Choose from: {listing(columns, 40) or 'none, as there is no clinical table'}."
            )


def typed_columns(records: Records, names: Sequence[str]) -> pd.DataFrame:
    """Return columns as numbers or categories, under lower-case names."""
    categorical = {name_key(name) for name in records.table.reading.categorical}
    measured = [name for name in names if name_key(name) not in categorical]
    number_format = records.number_format(measured)
    columns, problems = {}, []
    for name in names:
        feature = name.lower().replace(" ", "_")
        if feature in columns:
            records.table.fail("the column appears more than once. Keep one.", column=name)
        cells = records.column(name)
        labels = cells.replace(_DASHES, "-")
        labels = labels.where(labels.str.lower().isin(BLANK_AMONG_NUMBERS))
        if labels.notna().any() and not _filled(cells):
            # A few new patients' '-' or 'None' may be a result or a blank: the model knows which.
            columns[feature] = labels
            continue
        if name in measured:
            values, bad = number_format.read(cells)
            if not len(bad):
                columns[feature] = values
                continue
            if _is_measurement(cells):
                remedy = f"If the column holds categories, pass categorical=[{name!r}]."
                problems.append(records.describe(f"{not_a_number(bad.iloc[0])} {remedy}", bad))
        columns[feature] = categories(cells)
    if problems:
        raise ValueError("\n".join(problems))
    return pd.DataFrame(columns, records.cells.index)


def categories(cells: pd.Series) -> pd.Series:
    """Return text with NaN where missing, and one spelling, the commonest, for each category."""
    missing = cells.isin([cell for cell in cells.unique() if is_missing(cell)])
    if cells.str.endswith("+").any():  # beside '+' or '2+', a dash is a negative result
        cells = cells.replace(_DASHES, "-")
        missing &= cells != "-"
    cells = cells.mask(missing)
    spelling: dict[str, str] = {}
    counts = cells.value_counts()
    keys = {cell: cell.casefold().rstrip(".") for cell in counts.index}
    for cell in sorted(counts.index, key=lambda cell: (-counts[cell], cell)):
        spelling.setdefault(keys[cell], cell)
    return cells.map({cell: spelling[key] for cell, key in keys.items()}).astype(object)


def _filled(cells: pd.Series) -> list[str]:
    return cells[~cells.isin([c for c in cells.unique() if is_missing(c, NO_NUMBER)])].tolist()


def _is_measurement(cells: pd.Series) -> bool:
    """Tell a numeric column with a flaw from codes such as stages 1, 2, 3a and 3b."""
    filled = _filled(cells)
    measures = [cell for cell in filled if _MEASURE.fullmatch(cell)]
    if len(measures) <= len(filled) / 2:
        return False
    sizes = {digits[0] for cell in measures if (digits := re.search(r"\d[\d.,]*", cell))}
    few_rows = len(sizes) > max(len(measures) / 2, 2) and any(len(size) > 1 for size in sizes)
    return len(sizes) > _MAX_CODES or few_rows


def _objection(name: str, cells: pd.Series) -> str | None:
    """Say why a column should not be a feature unless the user asks for it."""
    key, filled = name_key(name), _filled(cells)
    if is_follow_up(name):
        return "recorded after baseline, to judge by the name"
    if key in ID_COLUMNS or key.endswith(("_id", "_barcode", "_uuid")) or key == "mrn":
        return "an identifier"
    if all(map(is_missing, cells)):
        return "blank"
    if (
        "date" in key.split("_")
        or np.mean([bool(_DATE.match(c)) for c in filled[:1000]] or 0) > 0.5
    ):
        return "a date"
    varied = len(set(filled)) > max(20, 0.5 * len(cells)) and not _is_measurement(cells)
    if varied or re.fullmatch("(note|comment|remark)s?|((patient|first|last|full)_)?name", key):
        return "free text"
    return None
