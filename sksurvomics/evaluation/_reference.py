"""An established score to compare with: its value for each patient, and its place in the record.

Numbers, and labels with a declared order, rank patients as they stand. For probabilities, and for
the order of other labels, the clinical baseline is fitted to the score alone.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.messages import listing
from sksurvomics.core.prior import Prior
from sksurvomics.core.recoding import choices, find_column
from sksurvomics.core.views import (
    CLINICAL,
    RESERVED,
    SEPARATOR,
    Features,
    label,
    parse_views,
    split_name,
)
from sksurvomics.cox import Floats
from sksurvomics.evaluation._patients import known_values, without_rare
from sksurvomics.evaluation._record import Reference
from sksurvomics.io import read_prior
from sksurvomics.preprocessing import ViewScaler

#: What ``summary`` calls the first reference, whatever its own name.
REFERENCE = "reference"

#: By name: a column's name, a value for each patient's ID, or gene weights.
Sources = dict[str, str | pd.Series | Prior]


def named_references(reference: Any, ids: pd.Index, taken: Iterable[str]) -> Sources:
    """Return the ``reference`` argument by name. No name may be among the models' (``taken``)."""
    several = isinstance(reference, list | tuple)
    sources: Sources = {}
    for source in reference if several else [] if reference is None else [reference]:
        if isinstance(source, Mapping):
            source = pd.Series(source)
        name = getattr(source, "name", None) or REFERENCE
        if isinstance(source, os.PathLike) or (isinstance(source, str) and os.path.isfile(source)):
            name, source = Path(source).name.partition(".")[0], read_prior(source)
        elif isinstance(source, str):
            name = source
        elif not isinstance(source, pd.Series | Prior):
            raise ValueError(
                "reference= takes a column's name, a Series by gene or by patient, a file of gene "
                f"weights, or a list of these, not {type(source).__name__}."
            )
        elif isinstance(source, pd.Series) and not _is_by_patient(source, ids):
            source = Prior(source)
        name = label(name).removeprefix(CLINICAL + SEPARATOR)
        if name in (*taken, *sources) or (name == REFERENCE and sources):
            raise ValueError(f"The name {name!r} is taken. Give that reference another.")
        sources[name] = source
    return sources


def named_column(name: str, X: Features, aside: pd.DataFrame) -> pd.Series | None:
    """Return any ``view__feature``, or a clinical column, also one that a cohort has set aside."""
    table, name = pd.DataFrame(X, copy=False), str(name)
    view, feature = split_name(name)
    views = RESERVED if view in RESERVED or SEPARATOR not in name else [view]
    features = {c: split_name(c)[1] for c in table if split_name(c)[0] in views or c == name}
    with suppress(ValueError):
        return table[find_column(feature, features, "")]
    with suppress(ValueError):
        return aside[find_column(feature, {c: c for c in aside}, "")].reindex(table.index)
    return None


def check_found(option: str, names: Iterable[str], found: Iterable[str], X: Features) -> None:
    """Refuse a name that no cohort has a column, or any gene, for."""
    known = [split_name(c)[1] for c in getattr(X, "columns", ()) if split_name(c)[0] in RESERVED]
    if absent := [name for name in names if name not in set(found)]:
        raise ValueError(
            f"{option}= names {listing(absent)}, which is not among the columns, or has none of "
            f"their genes. Write an assay's as 'view__feature'. {choices(str(absent[0]), known)}"
        )


def reference_values(sources: Sources, X: Features, aside: pd.DataFrame) -> dict[str, pd.Series]:
    """Return each reference that these patients have, as numbers or as categories."""
    table, found = pd.DataFrame(X, copy=False), {}
    for name, source in sources.items():
        if isinstance(source, Prior):
            column = _weighted_sum(source, X)
        elif isinstance(source, pd.Series):
            column = source if source.index.equals(table.index) else source.reindex(table.index)
        else:
            column = named_column(source, X, aside)
        if column is not None and (values := known_values(column)).notna().any():
            found[name] = values = values.reset_index(drop=True).rename(name)
            # A declared unit or label goes with the column to the model that is fitted on it.
            declared = column.attrs.get("columns", {}).get(column.name, {})
            values.attrs = column.attrs | {"columns": {CLINICAL + SEPARATOR + name: declared}}
    return found


def without_references(X: Any, sources: Iterable[Any]) -> Any:
    """Return the features that a model may be fitted on. A Series may be a column of ``X``."""
    names = [
        source if isinstance(source, str) else getattr(source, "name", 0) for source in sources
    ]
    columns = [named_column(name, X, pd.DataFrame()) for name in names if isinstance(name, str)]
    dropped = [column.name for column in columns if column is not None]
    return X.drop(columns=dropped) if dropped else X


def ranks(values: pd.Series) -> Floats | None:
    """Return the risks that a reference stands for; None for labels with no declared order."""
    if values.dtype.kind == "f":
        return values.to_numpy()
    return np.where(values.isna(), np.nan, values.cat.codes) if values.cat.ordered else None


def as_recorded(values: pd.Series, patients: Any) -> Reference:
    """Return what the record holds of a reference, besides its predictions."""
    labels = None
    if values.dtype.kind != "f":
        labels = without_rare(values, patients).to_numpy(object, na_value=None)
    return Reference(labels, len(np.unique(patients[values.isna()])), values.attrs.get("genes"))


def _is_by_patient(values: pd.Series, ids: pd.Index) -> bool:
    return max(values.index.isin(ids).mean(), ids.isin(values.index).mean()) > 0.5


def _weighted_sum(weights: Prior, X: Features) -> pd.Series | None:
    """Return a signature's score, with each gene and the sum in their cohort's deviations."""
    data = parse_views(X)
    try:
        by_view = weights.scores_for(data)
    except ValueError:  # it has none of these genes
        return None
    total, n_found = pd.Series(0.0, range(len(data))), 0
    for view, scores in by_view.items():
        measured = data.frame(view).notna().any().to_numpy()
        n_found += int(np.count_nonzero(scores[measured]))
        for rows in data.cohorts().values():
            scaled = ViewScaler().fit_transform(data.frame(view).iloc[rows])
            total[rows] += np.asarray(scaled) @ scores
    for rows in data.cohorts().values():
        total[rows] /= total[rows].std()
    total.attrs = {"genes": [n_found, np.count_nonzero(weights.scores)]}
    return total
