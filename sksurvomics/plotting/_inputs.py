"""What users pass to figures: tables, and a value, a group or a colour for each patient."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvomics.core.checks import check_count
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.recoding import find_column
from sksurvomics.core.views import CLINICAL, SEPARATOR, label, split_name
from sksurvomics.plotting._style import PALETTE
from sksurvomics.plotting._text import feature_names

FEW_VALUES = 6  # a number with no more distinct values is a category, such as a grade
_QUANTILE_NAMES = {1: ["All"], 2: ["Low", "High"], 3: ["Low", "Middle", "High"]}


def check_frame(table: object, columns: Sequence[str], source: str) -> pd.DataFrame:
    """Return a frame that has some rows and these columns. ``source`` says what to pass."""
    if not isinstance(table, pd.DataFrame) or table.empty or not set(columns) <= set(table):
        needed = f", and the columns {listing(columns, 10)}" if columns else ""
        raise ValueError(f"Pass {source}: a DataFrame with at least one row{needed}.")
    return table


def named_column(data: Cohort | pd.DataFrame, column: str, option: str = "by") -> pd.Series:
    """Return any ``view__feature`` of a cohort or of ``X``; a clinical column needs no prefix."""
    view, feature = split_name(column) if SEPARATOR in column else (CLINICAL, column)
    if isinstance(data, Cohort):
        table = data.views.get(view, pd.DataFrame()).add_prefix(view + SEPARATOR)
        declared = {CLINICAL + SEPARATOR + name: facts for name, facts in data.columns.items()}
    else:
        table, declared = pd.DataFrame(data), getattr(data, "attrs", {}).get("columns", {})
    features = {name: split_name(name)[1] for name in table if split_name(name)[0] == view}
    found = column if column in table else find_column(feature, features, option)
    (name,) = feature_names([found], declared)
    return table[found].rename(name if view == CLINICAL else f"{name} ({view})")


def per_patient(values: Any, patients: pd.Index) -> pd.Series:
    """Return one value per patient; a Series is matched by ID wherever the IDs are known."""
    is_series, has_ids = isinstance(values, pd.Series), not isinstance(patients, pd.RangeIndex)
    is_by_id = is_series and (has_ids or values.index.isin(patients).all())
    if is_by_id and not values.index.equals(patients):
        values, ids = values.rename(index=label), patients.map(label)
        if not values.index.is_unique or not ids.isin(values.index).any():
            raise ValueError(
                f"Index by= with each patient's ID once, such as {listing(ids[:2])}; "
                f"it has {listing(values.index[:2])}."
            )
        values = values.reindex(ids)
    if np.shape(values) != patients.shape:
        raise ValueError(f"by must hold one value for each of the {len(patients)} patients.")
    if pd.Series(values).isna().all():
        raise ValueError("by has no value for any of these patients.")
    (name,) = feature_names([values.name or ""], values.attrs.get("columns")) if is_series else [""]
    return pd.Series(values, name=name).infer_objects()


def is_continuous(values: pd.Series) -> bool:
    """Whether a column is a measurement rather than a category."""
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > FEW_VALUES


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
    is_ordered = found.ordered and len(found.categories) == len(names)
    return pd.Categorical(text, names, is_ordered)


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
    ranges = [span.replace("-", "−") for span in ranges]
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
