"""What plots read from their arguments: groups of patients, and the parts of a model."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sksurvomics._leaks import name_key
from sksurvomics._messages import listing
from sksurvomics._views import CLINICAL, SEPARATOR, label, split_name
from sksurvomics.plotting._style import PALETTE

if TYPE_CHECKING:
    from sksurvomics.cohort import Cohort
    from sksurvomics.model_selection import Comparison

_FEW_VALUES = 6  # a number with no more distinct values is a category, such as a grade
_QUANTILE_NAMES = {1: ["All"], 2: ["Low", "High"], 3: ["Low", "Middle", "High"]}


def check_count(value: Any, name: str, least: int = 1) -> None:
    """Refuse anything but a whole number of at least ``least``."""
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of {least} or more; got {value!r}.")


def cohort_column(cohort: "Cohort", column: str) -> pd.Series:
    """Return a clinical column, or any ``view__feature``, by patient."""
    view, feature = split_name(column)
    if view not in cohort.views or SEPARATOR not in column:
        view, feature = CLINICAL, column
    table = cohort.views.get(view, pd.DataFrame())
    if feature not in table:
        feature = next((c for c in table if name_key(c) == name_key(feature)), feature)
    if feature not in table:
        raise ValueError(
            f"The cohort has no column {column!r}. Give 'view__feature' or a clinical column; "
            f"{view!r} has {listing(table.columns, 20) or 'none'}."
        )
    return table[feature].rename(feature if view == CLINICAL else f"{feature} ({view})")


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


def steps_of(model: Any) -> Iterator[Any]:
    """Yield the estimators of a fitted pipeline or search, in the order that data pass them."""
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "steps"):
        for _, step in model.steps:
            yield from steps_of(step)
    elif model is not None and not isinstance(model, str):  # "passthrough"
        yield model


def chosen_model(comparison: "Comparison", model: str | None) -> str:
    """Return the model to draw: by default the leader, or else the best baseline."""
    return model if model is not None else comparison.leader or finished(comparison).index[0]


def finished(comparison: "Comparison") -> pd.DataFrame:
    """Return the summary of the models that have scores."""
    summary = comparison.summary[comparison.summary.status == "ok"]
    if summary.empty:
        raise ValueError("No model finished, so there is nothing to draw. See .failures.")
    return summary
