"""Who the patients are: how many were left out, and their clinical columns as a paper has them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.clinical import grade, has_order, means_unknown, same_labels
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.views import BLANK_AMONG_NUMBERS, CLINICAL, STRATA, Views, label, split_name
from sksurvomics.core.walker import walk
from sksurvomics.model_selection import Indices
from sksurvomics.preprocessing import ViewScaler

CHARACTERISTICS = ["variable", "level", "n_patients", "share", "median", "q1", "q3", "n_missing"]
OTHER = "all others"

_FEW_VALUES = 6  # a number with no more distinct values is listed as a category
_MOST_LEVELS = 8
FEWEST_PATIENTS = 3  # a rarer label could be one patient's name, or point to them


def dropped_patients(X: object) -> dict[str, int]:
    """Return how many patients ``Cohort.to_xy`` left out and why, unless rows were taken since."""
    if isinstance(X, pd.DataFrame) and X.attrs.get("n_kept") == len(X):
        return dict(X.attrs["dropped"])
    return {}


def patient_flow(n_analysed: int, dropped: dict[str, int]) -> pd.DataFrame:
    """Return how many patients were read, left out for each reason, and analysed."""
    counts = {"Read": n_analysed + sum(dropped.values())}
    counts |= {f"Left out, with {reason}": count for reason, count in dropped.items()}
    counts["Analysed"] = n_analysed
    return pd.Series(counts, name="n_patients").rename_axis("patients").to_frame()


def clinical_columns(
    data: Views,
    outcome: Outcome,
    rows: Any = slice(None),
    views: Sequence[str] = (CLINICAL, STRATA),
) -> pd.DataFrame:
    """Return the columns that any of some rows has, by bare name: floats, or ordered categories."""
    columns, patients = {}, outcome.patients[rows]
    for view in views:
        for name, column in data.frame(view).iloc[rows].items() if view in data.positions else ():
            cleaned = as_in_a_paper(split_name(name)[1], column, patients, view == STRATA)
            if cleaned.notna().any():
                columns[split_name(name)[1]] = cleaned.array
    return pd.DataFrame(columns, pd.RangeIndex(len(patients)))


def count_patients(column: pd.Series, patients: Indices) -> pd.Series:
    """Return how many patients have each label of a column, in any of their rows."""
    return pd.Series(patients).groupby(column.reset_index(drop=True), observed=False).nunique()


def as_levels(column: pd.Series) -> pd.Series:
    """Return a number that takes only a few values as a category, and any other as it is."""
    if column.dtype.kind != "f" or column.nunique() > _FEW_VALUES:
        return column
    return column.astype("category").cat.rename_categories(label)


def characteristics(data: Views, outcome: Outcome) -> pd.DataFrame:
    """Return each number's quartiles and each level's count, from the patients' first rows."""
    columns = clinical_columns(data, outcome, outcome.first_rows())
    return _table([row for name in columns for row in _describe(name, columns[name])])


def stored_characteristics(model: Any) -> pd.DataFrame:
    """Return the same table of a model's training patients, from the summaries that it holds."""
    rows: dict[str, list[dict[str, Any]]] = {}
    steps = () if model is None else walk(model).everything()
    scalers = [step for _, step in steps if isinstance(step, ViewScaler)]
    for encoder in (encoder for scaler in scalers for encoder in scaler.encoders_):
        name, summary = encoder.feature, encoder.summary
        if "quartiles" in summary:
            own = {"variable": name, "level": "", "n_patients": summary["n_known"]}
            own |= dict(zip(["q1", "median", "q3"], summary["quartiles"], strict=True))
            rows.setdefault(name, [own | {"n_missing": summary["n_missing"]}])
        elif summary:  # so that the labels are listed and pooled as any cohort's are
            labels = [value for value, count in summary["counts"].items() for _ in range(count)]
            labels += [OTHER] * (summary["n_known"] - len(labels)) + [None] * summary["n_missing"]
            are_numbers = pd.notna(pd.to_numeric(list(summary["counts"]), errors="coerce")).all()
            order = sorted(summary["counts"], key=float) if are_numbers else None
            column = _category(name, pd.Series(labels), np.arange(len(labels)), order)
            rows.setdefault(name, _describe(name, column))
    return _table([row for own in rows.values() for row in own])


def _describe(name: str, column: pd.Series) -> list[dict[str, Any]]:
    known = as_levels(column).dropna()
    shared = {"variable": name, "n_missing": len(column) - len(known)}
    if known.dtype.kind == "f":
        q1, median, q3 = np.quantile(known, [0.25, 0.5, 0.75])
        return [
            shared | {"level": "", "n_patients": len(known), "median": median, "q1": q1, "q3": q3}
        ]
    return [
        shared | {"level": level, "n_patients": count, "share": count / len(known)}
        for level, count in known.value_counts(sort=False).items()
    ]


def _table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=CHARACTERISTICS).set_index(CHARACTERISTICS[:2])


def known_values(column: pd.Series, is_label: bool = False) -> pd.Series:
    """Return a column as floats, or as categories in any declared order. 'Unknown' is a blank."""
    if column.dtype.kind in "iuf" and not is_label:
        return column.astype(np.float64).replace([np.inf, -np.inf], np.nan)
    codes, values = pd.factorize(column.astype(object))
    spellings: dict[str, str] = {}  # "Male" and "male" are one label
    labels = [spellings.setdefault(label(value).casefold(), label(value)) for value in values]
    known = [None if means_unknown(text.casefold()) else text for text in labels]
    text = pd.Series(np.array([*known, None], dtype=object)[codes])
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if not (is_label or declared) and text.nunique() > _FEW_VALUES:
        numbers = pd.to_numeric(text, errors="coerce")
        if (numbers.notna() | text.isna() | text.str.casefold().isin(BLANK_AMONG_NUMBERS)).all():
            return numbers.astype(np.float64)
    if declared and column.cat.ordered:
        return text.astype(pd.CategoricalDtype(column.cat.categories.map(label), ordered=True))
    return text.astype("category")


def without_rare(labels: pd.Series, patients: Indices) -> pd.Series:
    """Return labels as text, with those of one or two patients pooled."""
    counts = count_patients(labels, patients)
    return labels.astype(object).mask(labels.isin(counts.index[counts < FEWEST_PATIENTS]), OTHER)


def as_in_a_paper(name: str, column: pd.Series, patients: Indices, is_label: bool) -> pd.Series:
    """Return a column as floats, or as a few categories in the order in which they are listed."""
    values = known_values(column, is_label)
    if values.dtype.kind == "f":
        return values
    order = values.cat.categories.tolist() if values.cat.ordered else None
    return _category(name, values.astype(object), patients, order)


def _category(name: str, text: pd.Series, patients: Indices, order: list[str] | None) -> pd.Series:
    """List stages in order, no before yes, and other labels commonest first; pool rare ones."""
    labels = text.dropna().unique()
    if order is None and has_order(name, map(str.casefold, labels)):
        places = {level: place for level in labels if (place := grade(level.casefold()))}
        if len(places) > _FEW_VALUES:  # IIA and IIB become II
            whole = {level: level[: len(level) - len(part)] for level, (_, part) in places.items()}
            text = text.map(lambda level: whole.get(level, level))
            places = {whole[level]: (stage, "") for level, (stage, _) in places.items()}
        order = sorted(places, key=places.__getitem__)
    order = order or [level for level in labels if same_labels([level.casefold()], ["no"])]
    counts = count_patients(text, patients).sort_values(ascending=False, kind="stable")
    common = counts.index[counts >= FEWEST_PATIENTS].drop(OTHER, errors="ignore")[:_MOST_LEVELS]
    ladder = [level for level in order or () if level in common]
    levels = [*ladder, *common.difference(ladder, sort=False)]
    if len(levels) < len(counts):
        text, levels = text.where(text.isin(levels) | text.isna(), OTHER), [*levels, OTHER]
    return text.astype(pd.CategoricalDtype(list(dict.fromkeys(levels))))
