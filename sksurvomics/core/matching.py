"""The columns that a model was fitted on, and the matching of new data to them."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.clinical import age_unit, column_key, split_unit, stated_unit, unit_factor
from sksurvomics.core.genes import match_genes
from sksurvomics.core.messages import listing
from sksurvomics.core.views import (
    CLINICAL,
    RESERVED,
    STRATA,
    UNNAMED,
    Features,
    Views,
    assay_of,
    check_table,
    parse_views,
    side_by_side,
    split_name,
)
from sksurvomics.core.walker import walk


def _labels(X: Features) -> NDArray[Any] | None:
    """Return column names that are all text, or all integers such as Entrez IDs."""
    if not isinstance(X, pd.DataFrame):
        return None
    if (kind := X.columns.inferred_type) not in ("string", "integer"):
        return None
    return np.array(X.columns, dtype=object if kind == "string" else np.int64)


def fit_views(estimator: Any, X: Features) -> Views:
    """Split ``X`` in ``fit``, and record ``views_`` and the feature names on the estimator."""
    data = parse_views(X, getattr(estimator, "views", None))
    estimator.views_ = data.positions
    estimator.n_features_in_ = data.X.shape[1]
    if (columns := _labels(data.X)) is not None:
        # scikit-learn reserves feature_names_in_ for text.
        kept_as = "feature_names_in_" if columns.dtype == object else "column_numbers_"
        setattr(estimator, kept_as, columns)
    return data


def fitted_columns(model: Any) -> NDArray[Any] | None:
    """Return the columns that an estimator, pipeline or search was fitted on; None for an array."""
    first = walk(model).steps[0]
    return getattr(first, "feature_names_in_", getattr(first, "column_numbers_", None))


def match_columns(wanted: Iterable[object], offered: Iterable[object]) -> NDArray[np.intp]:
    """Return the position in ``offered`` of each wanted column, or -1 if it is not there.

    Genes match by identity, and clinical columns regardless of case and punctuation. A view may go
    by another name for its assay, and strata and clinical columns may stand for each other.
    """
    wanted, offered = list(wanted), list(offered)
    found = pd.Index(offered).get_indexer(wanted)
    if (found >= 0).all():
        return found
    ours, theirs = _by_view(wanted), _by_view(offered)
    for view, features in ours.items():
        where = np.array(list(features))
        if view in RESERVED:
            other_kind = STRATA if view == CLINICAL else CLINICAL
            sources = [other_kind, view] if set(RESERVED) & set(theirs) else [UNNAMED]
            spare = [item for v in sources for item in theirs.get(v, {}).items()]
            known = {column_key(feature): at for at, feature in spare if at not in found[where]}
            for at, feature in features.items():
                if found[at] < 0:
                    found[at] = known.pop(column_key(feature), -1)
        elif (other := same_view(view, ours, theirs)) is not None:
            matches = match_genes(features.values(), theirs[other].values())
            found[where] = np.append(list(theirs[other]), -1)[matches]
    return found


def unit_conversions(units: Mapping[str, str], X: pd.DataFrame) -> dict[Any, dict[str, Any]]:
    """Return the declarations that bring clinical columns to the ``units`` of their namesakes.

    Only a unit that is known is converted. Names match but for a unit in them, as ``size_cm`` and
    ``size_mm`` do.
    """
    own = {c: split_name(c)[1] for c in X if units and split_name(c)[0] in (CLINICAL, UNNAMED)}
    names, keys = {column_key(name): name for name in units}, set(map(column_key, own.values()))
    spare = {split_unit(name)[0]: name for key, name in names.items() if key not in keys}
    declared = {}
    for column, feature in own.items():
        name = names.get(column_key(feature)) or spare.get(split_unit(feature)[0])
        if name is None or X[column].dtype.kind not in "iuf":
            continue
        facts = X.attrs.get("columns", {}).get(column, {})
        unit = stated_unit(feature, facts) or age_unit(feature, facts, X[column])
        factor = unit_factor(unit, units[name])
        if factor and (factor != 1 or column_key(feature) not in names):
            declared[column] = {"rename": name, "factor": factor, "unit": units[name]}
            spare.pop(split_unit(feature)[0], None)
    return declared


def same_view(view: str, ours: Collection[str], theirs: Collection[str]) -> str | None:
    """Return their name for one of our omics views, if that is beyond doubt."""
    if view in theirs:
        return view
    spare_ours, spare_theirs = (
        [name for name in a if name not in b and name not in RESERVED]
        for a, b in ((ours, theirs), (theirs, ours))
    )
    if len(spare_ours) == len(spare_theirs) == 1 and UNNAMED in (view, *spare_theirs):
        return spare_theirs[0]
    kind = assay_of(view) or view.lower()
    alike_ours, alike_theirs = (
        [name for name in names if (assay_of(name) or name.lower()) == kind]
        for names in (spare_ours, spare_theirs)
    )
    return alike_theirs[0] if len(alike_ours) == len(alike_theirs) == 1 else None


def _by_view(columns: list[object]) -> dict[str, dict[int, str]]:
    """Return each view's features by their position."""
    views: dict[str, dict[int, str]] = {}
    for at, column in enumerate(columns):
        view, feature = split_name(column)
        views.setdefault(view, {})[at] = feature
    return views


def with_columns(
    X: pd.DataFrame, positions: NDArray[np.intp], names: Iterable[object]
) -> pd.DataFrame:
    """Return some columns under new names, with NaN where the position is -1.

    What is declared of a column, in ``attrs["columns"]``, follows it to its new name.
    """
    found, labels = positions >= 0, pd.Index(names)
    table = X.iloc[:, positions[found]]
    table.columns = labels[found]
    blank = np.full((len(X), (~found).sum()), np.nan, dtype=np.float32)
    if not found.all():  # reindex would make them float64, and with them their whole view
        table = side_by_side([table, pd.DataFrame(blank, X.index, labels[~found], copy=False)])
        table = table.iloc[:, table.columns.get_indexer(labels)]
    facts = X.attrs.get("columns", {})
    table.attrs = X.attrs | {"columns": {}}
    for old, new in zip(X.columns[positions[found]], labels[found], strict=True):
        # Messages must name a clinical column as the user does.
        if old in facts or (old != new and split_name(new)[0] == CLINICAL):
            table.attrs["columns"][new] = {"name": split_name(old)[1]} | facts.get(old, {})
    return table


def match_views(estimator: Any, X: Features) -> Views:
    """Split ``X`` for a fitted estimator, matching columns by name in any order."""
    check_is_fitted(estimator)
    X = check_table(X)
    who = type(estimator).__name__
    fitted, names = fitted_columns(estimator), _labels(X)
    if fitted is not None and names is not None and names.dtype != fitted.dtype:
        # A file's header turns the ID 7157 into '7157'; with nothing in common, X has no names.
        names, fitted = names.astype(str), fitted.astype(str)
        names = names if np.isin(names, fitted).any() else None
    if names is None and hasattr(estimator, "feature_names_in_") and len(estimator.views_) > 1:
        raise ValueError(
            f"{who} was fitted on named columns, but X has none. Pass a DataFrame; an earlier "
            "step may have dropped the column names."
        )
    if fitted is not None and names is not None and not np.array_equal(fitted, names):
        order = match_columns(fitted, names)
        absent, extra = fitted[order < 0], np.delete(names, order[order >= 0])
        if len(absent) or len(extra):
            raise ValueError(
                f"X has other columns than {who} saw in fit. "
                + (f"Missing: {listing(absent)}. " if len(absent) else "")
                + (f"Unseen: {listing(extra)}. " if len(extra) else "")
                + "sksurvomics.align_features(model, X) drops extra columns and marks absent "
                "views as missing; sksurvomics.adapt(model, X) also copes with absent features."
            )
        X = with_columns(X, order, fitted)
    if X.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but {who} is expecting {estimator.n_features_in_} "
            "features as input. Pass the columns that it was fitted on."
        )
    return Views(X, estimator.views_)


def input_names(estimator: Any) -> NDArray[np.object_]:
    """Return the names of a fitted estimator's columns; x0, x1, ... after an array."""
    if hasattr(estimator, "feature_names_in_"):
        return estimator.feature_names_in_
    return np.array([f"x{i}" for i in range(estimator.n_features_in_)], dtype=object)
