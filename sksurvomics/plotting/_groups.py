"""From ``by=`` and ``tracks=`` to a value or a group for each patient."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.checks import check_count
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, SEPARATOR, label, split_name
from sksurvomics.plotting._style import PALETTE

_FEW_VALUES = 6  # a number with no more distinct values is a category, such as a grade
_QUANTILE_NAMES = {1: ["All"], 2: ["Low", "High"], 3: ["Low", "Middle", "High"]}


def cohort_column(cohort: Cohort, column: str) -> pd.Series:
    """Return a clinical column, or any ``view__feature``, by patient."""
    view, feature = split_name(column)
    if view not in cohort.views or SEPARATOR not in column:
        view, feature = CLINICAL, column
    table = cohort.views.get(view, pd.DataFrame())
    if (found := _find(feature, table.columns)) is None:
        raise ValueError(
            f"The cohort has no column {column!r}. Give 'view__feature' or a clinical column; "
            f"{view!r} has {listing(table.columns, 20) or 'none'}."
        )
    return table[found].rename(found if view == CLINICAL else f"{found} ({view})")


def table_column(X: Any, column: str) -> pd.Series:
    """Return any column of ``X``; a clinical one needs no prefix."""
    names, prefix = getattr(X, "columns", ()), CLINICAL + SEPARATOR
    if (found := _find(column, names) or _find(prefix + column, names)) is None:
        raise ValueError(f"X has no column {column!r}. Give 'view__feature' or a clinical column.")
    return X[found].rename(str(found).removeprefix(prefix))


def _find(name: str, names: Collection[Any]) -> Any:
    """Return a column's own spelling, or None: the readers put clinical names in lower case."""
    key = name_key(name)
    return name if name in names else next((c for c in names if name_key(c) == key), None)


def per_patient(values: Any, patients: pd.Index | int) -> pd.Series:
    """Return one value per patient; a Series is matched by ID wherever the IDs are known."""
    if isinstance(values, pd.Series) and isinstance(patients, pd.Index):
        if values.index.equals(patients):
            return values
        values, ids = values.rename(index=label), patients.map(label)
        if not values.index.is_unique or not ids.isin(values.index).any():
            raise ValueError(
                f"Index by= with each patient's ID once, such as {listing(ids[:2])}; "
                f"it has {listing(values.index[:2])}."
            )
        return values.reindex(ids)
    n = patients if isinstance(patients, int) else len(patients)
    if np.ndim(values) != 1 or len(values) != n:
        raise ValueError(f"by must hold one value for each of the {n} patients, in their order.")
    return pd.Series(values).infer_objects()


def is_continuous(values: pd.Series) -> bool:
    """Whether a column is a measurement rather than a category."""
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > _FEW_VALUES


def categories(values: pd.Series) -> pd.Categorical:
    """Return a column as text categories; the rarest share one if the colours run out."""
    found = pd.Categorical(values).remove_unused_categories()
    names = list(dict.fromkeys(map(label, found.categories)))
    text = pd.Series(found).astype(object).map(label, na_action="ignore")
    if len(names) > len(PALETTE):
        common = text.value_counts()[names].nlargest(len(PALETTE) - 1).index
        other = f"{len(names) - len(common)} others"
        text = text.where(text.isin(common) | text.isna(), other)
        names = [*(name for name in names if name in common), other]
    return pd.Categorical(
        text, names, ordered=found.ordered and len(found.categories) == len(names)
    )


def quantile_groups(values: pd.Series, n: int) -> pd.Categorical:
    """Split a measurement into groups of equal size. Equal values stay together."""
    check_count(n, "n_groups", least=2)
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    known = ~np.isnan(numbers)
    edges = np.quantile(numbers[known], np.linspace(0, 1, n + 1)[1:-1], method="lower")
    # An edge at the maximum would leave nobody above it.
    below_top = numbers[known & (numbers < numbers[known].max())]
    edges = np.minimum(edges, below_top.max()) if len(below_top) else edges
    bins, codes = np.unique(np.searchsorted(edges, numbers[known]), return_inverse=True)
    names = _QUANTILE_NAMES.get(len(bins), [f"Q{i + 1}" for i in range(len(bins))])
    every = np.full(len(numbers), -1)
    every[known] = codes
    return pd.Categorical.from_codes(every, names, ordered=True)
