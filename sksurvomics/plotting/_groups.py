"""From ``by=`` and ``tracks=`` to a value or a group for each patient."""

from collections.abc import Collection
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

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


def table_column(X: pd.DataFrame, column: str) -> pd.Series:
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
    if isinstance(values, pd.Series) and isinstance(patients, pd.RangeIndex):
        patients = patients if values.index.isin(patients).all() else len(patients)  # not IDs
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
    if np.ndim(values) != 1 or np.size(values) != n:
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


def grouped(
    values: pd.Series, n_groups: int, cutoffs: ArrayLike | None
) -> tuple[pd.Categorical, list[str]]:
    """Return each patient's group, and the groups' labels, which give a measurement's range."""
    if cutoffs is not None:
        edges = np.unique(np.asarray(cutoffs, dtype=np.float64))
        if not (edges.size and np.isfinite(edges).all() and pd.api.types.is_numeric_dtype(values)):
            raise ValueError("cutoffs must be finite numbers, and by must be numbers too.")
        groups = _cut(values, edges, prefix="Group ")
        ranges = [f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges)]
        ranges = [f"up to {edges[0]:.4g}", *ranges, f"above {edges[-1]:.4g}"]
    elif is_continuous(values):
        groups = quantile_groups(values, n_groups)
        spans = pd.Series(values.to_numpy()).groupby(groups, observed=True).agg(["min", "max"])
        ranges = [f"{low:.4g} to {high:.4g}" for low, high in spans.to_numpy()]
    else:
        groups = categories(values)
        return groups, list(groups.categories)
    return groups, [f"{name}: {span}" for name, span in zip(groups.categories, ranges, strict=True)]


def quantile_groups(values: pd.Series, n: int) -> pd.Categorical:
    """Split a measurement into groups of equal size. Equal values stay together."""
    check_count(n, "n_groups", least=2)
    numbers = values.dropna().to_numpy(np.float64)
    edges = np.quantile(numbers, np.linspace(0, 1, n + 1)[1:-1], method="lower")
    # An edge at the maximum would leave nobody above it.
    below_top = numbers[numbers < numbers.max()]
    return _cut(values, np.unique(np.minimum(edges, below_top.max())) if len(below_top) else [])


def _cut(values: pd.Series, edges: ArrayLike, prefix: str = "Q") -> pd.Categorical:
    n = np.size(edges) + 1
    names = _QUANTILE_NAMES.get(n, [f"{prefix}{i + 1}" for i in range(n)])
    codes = np.searchsorted(edges, values.to_numpy(np.float64, na_value=np.nan))
    return pd.Categorical.from_codes(np.where(values.isna(), -1, codes), names, ordered=True)
